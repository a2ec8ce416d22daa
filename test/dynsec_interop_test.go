//go:build interop

package test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/protocol/dynsec"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/test/harness"
)

// dynsecSetup has a command of mosquitto_ctrl on each line.
const dynsecSetup = `addRoleACL admin publishClientSend # allow
createClient ada -p pw
createClient bob -p pw
createClient eve -p pw
createClient bound -p pw
createClient off -p pw
createClient ada -p other
setClientId bound only
disableClient off
createRole wide
addRoleACL wide publishClientSend a/# allow
addRoleACL wide publishClientSend a/locked deny 5
addRoleACL wide publishClientSend a/# deny
addRoleACL wide subscribePattern a/# allow
addRoleACL wide subscribeLiteral a/+ deny
addRoleACL wide publishClientReceive a/hidden deny
addRoleACL wide unsubscribeLiteral a/x deny
createRole narrow
addRoleACL narrow publishClientSend a/x deny
addRoleACL narrow publishClientSend b/+ allow
addRoleACL narrow subscribeLiteral # allow
addRoleACL narrow subscribePattern a/x deny
createRole gone
addRoleACL gone publishClientSend c allow
createGroup first
createGroup second
addGroupRole first wide
addGroupRole second narrow 3
addGroupRole second gone 4
addGroupClient first ada 1
addGroupClient second ada 2
addGroupClient first bob 9
addGroupClient second bob
addClientRole eve wide 1
addClientRole eve narrow 2
addGroupClient missing ada
deleteRole gone
setAnonymousGroup first
getClient ada
getClient eve
getClient missing
getGroup second
getRole wide
listClients
listClients 2 1
listGroups
listRoles
getAnonymousGroup
getDefaultACLAccess`

// oppositeDefaults is sent as JSON, because Mosquitto 2.0.11 ignores what its own mosquitto_ctrl sends for that.
const oppositeDefaults = `{"commands": [{"command": "setDefaultACLAccess", "acls": [{"acltype": "publishClientSend", "allow": true},
	{"acltype": "publishClientReceive", "allow": false}, {"acltype": "subscribe", "allow": true}]}]}`

const dynsecChanges = `addRoleACL narrow publishClientReceive b/# allow
removeRoleACL wide publishClientSend a/locked
removeRoleACL wide publishClientSend a/locked
removeGroupClient second ada
removeClientRole eve wide
deleteGroup second
enableClient off
deleteClient bound
getClient bob
getDefaultACLAccess`

// runMosquittoCtrl returns all that the commands print.
func runMosquittoCtrl(t *testing.T, address, commands string) (transcript string) {
	host, port, _ := net.SplitHostPort(address)
	for line := range strings.Lines(commands) {
		args := slices.Concat([]string{"-h", host, "-p", port, "-u", "admin", "-P", "pw", "dynsec"}, strings.Fields(line))
		result := harness.Finish(t, harness.Program(t, "mosquitto_ctrl", args...))
		transcript += fmt.Sprintf("%s\n%s%s", strings.TrimSpace(line), result.Stdout, result.Stderr)
	}
	return transcript
}

// observeRights tries what each user may do, and says what came of it.
func observeRights(t *testing.T, address string) (transcript string) {
	topics := []string{"a/x", "a/y", "a/locked", "a/hidden", "b/1", "b/1/2", "c", "$CONTROL/dynamic-security/v1"}
	admin := harness.Dial(t, address, harness.Login{ID: "admin", User: "admin", Password: "pw"})
	defer admin.Close()
	for _, login := range []harness.Login{
		{User: "ada"}, {User: "bob"}, {User: "eve"}, {User: "off"}, {User: "bound"}, {User: "bound", ID: "only"}, {},
	} {
		if login.User != "" {
			login.Password = "pw"
		}
		c, err := harness.TryDial(t, address, login)
		transcript += fmt.Sprintf("%q %q connects: %v\n", login.User, login.ID, err == nil)
		if err != nil {
			continue
		}
		for _, topic := range topics {
			transcript += fmt.Sprintf("  publishes to %s: %v\n", topic, mayPublish(t, c, topic))
		}
		for _, filter := range []string{"#", "a/#", "a/+", "a/x", "a/+/z", "b/#", "+/x"} {
			code := c.TrySubscribe(filter, 0)
			transcript += fmt.Sprintf("  subscribes to %s: %#x, and gets %v", filter, code, received(t, admin, c, topics[:7]))
			if answer, _ := c.Paho.Unsubscribe(t.Context(), &paho.Unsubscribe{Topics: []string{filter}}); answer != nil && code == 0 {
				transcript += fmt.Sprintf("; unsubscribing is refused: %v", answer.Reasons[0] == reasonNotAuthorized)
			}
			transcript += "\n"
			c.Close()
			c = harness.Dial(t, address, login)
		}
		c.Close()
	}
	return transcript
}

// received publishes to each topic, and lists those that reach the subscriber before a last one that every role lets through.
func received(t *testing.T, publisher, subscriber *harness.Client, topics []string) (got []string) {
	if subscriber.TrySubscribe("end", 0) != 0 {
		t.Fatal("the subscription to the marker is refused")
	}
	for _, topic := range append(slices.Clone(topics), "end") {
		publisher.Publish(topic, "", 1)
	}
	for m := subscriber.Next(); m.Topic != "end"; m = subscriber.Next() {
		got = append(got, m.Topic)
	}
	return got
}

// markerRole lets everyone receive the topic "end".
const markerRole = `createRole marker
addRoleACL marker subscribeLiteral end allow
addRoleACL marker publishClientReceive end allow
addGroupRole first marker
addClientRole eve marker
addClientRole off marker
addClientRole bound marker`

func expectSameLines(t *testing.T, waybill, mosquitto string) {
	t.Helper()
	got, want := strings.Split(waybill, "\n"), strings.Split(mosquitto, "\n")
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Errorf("Waybill:   %s\nMosquitto: %s\nafter:\n%s", got[i], want[i], strings.Join(want[max(0, i-4):i], "\n"))
		}
	}
	assert.Equal(t, len(got), len(want))
}

func startImported(t *testing.T, path string) *harness.Node {
	n := harness.New(t).Set("auth.managed_users=true", "auth.allow_anonymous=true")
	st := assert.Must(store.Open(filepath.Join(n.Dir, node.BrokerStore), store.Options{}))
	imported, err := dynsec.Import(st, string(assert.Must(os.ReadFile(path))))
	assert.NoError(t, err)
	assert.NoError(t, st.Close())
	assert.Contains(t, imported.Notes[0], `"admin" has the role admin`)
	return n.Start()
}

func TestInteropDynamicSecurityHoldsAsOnMosquitto(t *testing.T) {
	t.Parallel()
	dir, port := t.TempDir(), harness.Ports(t)
	path, config, mosquitto := filepath.Join(dir, "dynsec.json"), filepath.Join(dir, "mosquitto.conf"), harness.Loopback(port)
	harness.Finish(t, harness.Program(t, "mosquitto_ctrl", "dynsec", "init", path, "admin", "pw")).Expect(t, 0)
	n := startImported(t, path)
	plugin := assert.Must(filepath.Glob("/usr/lib/*/mosquitto_dynamic_security.so"))[0]
	assert.NoError(t, os.WriteFile(config, fmt.Appendf(nil,
		"user root\nlistener %d 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\nplugin %s\nplugin_opt_config_file %s\n", port, plugin, path), 0o600))
	startLogged(t, harness.Program(t, "mosquitto", "-c", config), " running")

	compareAfter := func(commands string) {
		expectSameLines(t, runMosquittoCtrl(t, n.MQTT, commands), runMosquittoCtrl(t, mosquitto, commands))
		want := observeRights(t, mosquitto)
		assert.Contains(t, want, "publishes to a/y: true", "b/1/2", "connects: false")
		expectSameLines(t, observeRights(t, n.MQTT), want)
		expectSameLines(t, observeRights(t, startImported(t, path).MQTT), want)
	}
	compareAfter(dynsecSetup + "\n" + markerRole)
	for _, address := range []string{n.MQTT, mosquitto} {
		admin := harness.Dial(t, address, harness.Login{User: "admin", Password: "pw"}).Subscribe(dynsec.ResponseTopic, 1)
		admin.Publish(dynsec.CommandTopic, oppositeDefaults, 1)
		admin.Expect(dynsec.ResponseTopic, `{"responses":[{"command":"setDefaultACLAccess"}]}`)
	}
	compareAfter(dynsecChanges)
	assert.Contains(t, runMosquittoCtrl(t, n.MQTT, "setDefaultACLAccess publishClientReceive allow\ngetDefaultACLAccess"), "publishClientReceive : allow")
}
