//go:build interop

package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/protocol/outbound"
	"github.com/waybill-broker/waybill/test/harness"
)

// startFarMosquitto runs a Mosquitto whose config ends with a listener on the port, and that listener's settings.
func startFarMosquitto(t *testing.T, port int, settings string) *exec.Cmd {
	conf := filepath.Join(t.TempDir(), "mosquitto.conf")
	text := fmt.Sprintf("user root\nallow_anonymous true\nmax_queued_messages 0\nlistener %d 127.0.0.1\n%s\n", port, settings)
	assert.NoError(t, os.WriteFile(conf, []byte(text), 0o600))
	cmd := harness.Program(t, "mosquitto", "-c", conf)
	startLogged(t, cmd, " running")
	return cmd
}

func TestInteropABridgeToMosquittoSurvivesKillsInEveryDialect(t *testing.T) {
	t.Parallel()
	const count = 1000
	for _, dialect := range []string{"protocol: 3.1", "protocol: 3.1.1", "protocol: 5", "bridge_bit: false"} {
		t.Run(dialect, func(t *testing.T) {
			port := harness.Ports(t)
			far := harness.Loopback(port)
			near := startWithConfig(t, bridgeConfig("mqtt://"+far, dialect+
				", max_rate: 2000, topics: [{filter: up, qos: 2}, {filter: down, direction: in, qos: 2}, {filter: both, direction: both}]"))
			publishNumbers(t, near.MQTT, "up", 2, 0, 10)
			near.Stop()
			mosquitto := startFarMosquitto(t, port, "max_packet_size 1000")
			there := harness.Dial(t, far, harness.Login{}).Subscribe("up", 1)
			awaitIdle(t, near.Start(), "far")
			collector := harness.Login{ID: "collector", Persistent: true}
			harness.Dial(t, near.MQTT, collector).Subscribe("down", 1).Close()

			publishNumbers(t, near.MQTT, "up", 1, 10, count)
			near.Kill()
			publishNumbers(t, far, "down", 1, 0, count)
			awaitConnector(t, near.Start(), "far", "under way", func(s outbound.Status) bool { return s.Received > 0 })
			near.Kill()
			here := harness.Dial(t, near.Start().MQTT, collector)
			expectNumbers(t, count, func() string { return string(there.Next().Payload) })
			expectNumbers(t, count, func() string { return string(here.Next().Payload) })

			// A new Mosquitto has lost the bridge's session. It closes the connection on a packet that is too large.
			awaitIdle(t, near, "far")
			assert.NoError(t, mosquitto.Process.Kill())
			awaitProblem(t, near, "far", "refused")
			startFarMosquitto(t, port, "max_packet_size 1000")
			awaitIdle(t, near, "far")
			here, there = harness.Dial(t, near.MQTT, harness.Login{}).Subscribe("both", 1), harness.Dial(t, far, harness.Login{}).Subscribe("both", 1)
			here.Publish("up", strings.Repeat("x", 1000), 1)
			for i := range 4 {
				[]*harness.Client{here, there}[i%2].Publish("both", fmt.Sprint(i), 1)
				here.Expect("both", fmt.Sprint(i))
				there.Expect("both", fmt.Sprint(i))
			}
			assert.Equal(t, awaitIdle(t, near, "far").Dropped, 1)
		})
	}
}

// recipe returns the config under a heading of the manual.
func recipe(t *testing.T, heading string) string {
	_, section, _ := strings.Cut(string(assert.Must(os.ReadFile("../docs/integrations.md"))), "\n### "+heading+"\n")
	return regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(section)[1]
}

func TestInteropTheManualsRecipesWork(t *testing.T) {
	t.Parallel()
	n, erp, authority := harness.New(t), startReceiver(t, 10), harness.NewAuthority(t, "authority")
	server, device := authority.Issue("server"), authority.Issue("site1")
	n.WriteFile("cloud-ca.pem", authority.CertPEM)
	n.WriteFile("site1.pem", device.CertPEM)
	n.WriteFile("site1.key", device.KeyPEM)
	n.WriteFile("erp.secret", "whsec_"+strings.Repeat("A", 32))
	n.WriteFile("haulier.password", "secret\n")
	n.WriteFile("acl", "topic readwrite #\ntopic readwrite $asset/#\nuser haulier\ntopic read $asset/+/events\ntopic write haulier/#\n")
	setPassword(t, n, "acme", "secret")
	secure := fmt.Sprintf("cafile %s\ncertfile %s\nkeyfile %s\n",
		n.WriteFile("haulier-ca.pem", authority.CertPEM), n.WriteFile("server.pem", server.CertPEM), n.WriteFile("server.key", server.KeyPEM))
	cloud, partner := harness.Loopback(n.Port+4), harness.Loopback(n.Port+5)
	startFarMosquitto(t, n.Port+4, secure+"require_certificate true\nmax_qos 1\nretain_available false")
	startFarMosquitto(t, n.Port+5, secure+"password_file "+filepath.Join(n.Dir, "passwords"))
	config := recipe(t, "A cloud broker") + strings.TrimPrefix(recipe(t, "A partner who has no node"), "bridges:\n") + recipe(t, "An ERP")
	n.WriteFile("waybill.yaml", strings.NewReplacer(
		"ENDPOINT.iot.eu-west-1.amazonaws.com:8883", cloud, "mqtt.haulier.example", partner, "https://erp.example", erp.URL).Replace(config))
	n.Set("auth.acl_file=acl").Start()
	awaitIdle(t, n, "cloud")
	awaitIdle(t, n, "haulier")

	here := harness.Dial(t, n.MQTT, harness.Login{}).Subscribe("commands/#", 1).Subscribe("haulier/#", 1)
	inCloud := harness.Dial(t, cloud, harness.Login{TLS: authority.Trusted(device)}).Subscribe("site1/dock/#", 1)
	atPartner := harness.Dial(t, partner, harness.Login{TLS: authority.Trusted(nil)}).Subscribe("acme/assets/#", 1)
	here.Retain("dock/1", "open")
	inCloud.Expect("site1/dock/1", "open")
	inCloud.Publish("site1/commands/1", "close", 1)
	here.Expect("commands/1", "close")
	atPartner.Publish("to-acme/trucks/7", "late", 1)
	here.Expect("haulier/trucks/7", "late")
	n.Run("asset", "create", "crate").Expect(t, 0)
	assert.Equal(t, atPartner.Next().Topic, "acme/assets/crate/events")
	assert.Equal(t, erp.next().header.Get("Waybill-Topic"), "$asset/crate/events")
}
