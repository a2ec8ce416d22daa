//go:build interop

package test

// This file replaces a running Mosquitto site with a node, and puts HAProxy in front of one.

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// runSiteBroker starts a Mosquitto, and returns a function that stops it in good order.
func runSiteBroker(t *testing.T, conf string) (stop func()) {
	cmd := harness.Program(t, "mosquitto", "-c", conf)
	startLogged(t, cmd, " running")
	return func() {
		assert.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		assert.NoError(t, cmd.Wait())
	}
}

func TestInteropARunningMosquittoSiteIsReplaced(t *testing.T) {
	t.Parallel()
	site, far, dir := harness.New(t), harness.New(t), filepath.Join(t.TempDir(), "node")
	staff, tenant, farAddress := harness.Loopback(site.Port+4), harness.Loopback(site.Port+5), harness.Loopback(far.Port+4)
	farConf := far.WriteFile("mosquitto.conf",
		fmt.Sprintf("user root\npersistence true\npersistence_location %s/\nlistener %d 127.0.0.1\nallow_anonymous true\n", far.Dir, far.Port+4))
	passwords := site.WriteFile("passwords", "")
	harness.Finish(t, harness.Program(t, "mosquitto_passwd", "-b", passwords, "ada", "secret")).Expect(t, 0)
	assert.NoError(t, os.Mkdir(filepath.Join(site.Dir, "conf.d"), 0o700))
	site.WriteFile("conf.d/listeners.conf", fmt.Sprintf(
		"listener %d 127.0.0.1\npassword_file %s\nlistener %d 127.0.0.1\nallow_anonymous true\nmount_point tenant/\n", site.Port+4, passwords, site.Port+5))
	site.WriteFile("conf.d/bridge.conf", "connection far\naddress "+farAddress+"\ntopic up/# out 1 \"\" site/\ntopic down/# in 1\n")
	conf := site.WriteFile("mosquitto.conf", fmt.Sprintf(
		"user root\nper_listener_settings true\npersistence true\npersistence_location %[1]s/\ninclude_dir %[1]s/conf.d\n", site.Dir))
	ada := harness.Login{User: "ada", Password: "secret"}
	absent, guest := harness.Login{ID: "absent", User: "ada", Password: "secret", Persistent: true}, harness.Login{ID: "guest", Persistent: true}
	partner := harness.Login{ID: "partner", Persistent: true}

	stopFar := runSiteBroker(t, farConf)
	watcher := harness.Dial(t, farAddress, harness.Login{}).Subscribe("$SYS/broker/connection/+/state", 1)
	stopSite := runSiteBroker(t, conf)
	state := watcher.Next()
	for string(state.Payload) != "1" {
		state = watcher.Next()
	}
	harness.Dial(t, farAddress, partner).Subscribe("site/#", 1).Close()
	harness.Dial(t, staff, absent).Subscribe("orders/#", 2).Subscribe("down/#", 1).Close()
	harness.Dial(t, tenant, guest).Subscribe("news", 1).Close()
	publisher := harness.Dial(t, staff, ada).Subscribe(state.Topic, 1)
	publisher.Expect(state.Topic, "1")
	stopFar()
	publisher.Expect(state.Topic, "0")
	publisher.Retain("config/a", "kept")
	publisher.Publish("orders/1", "first", 1)
	publisher.Publish("orders/2", "second", 2)
	publisher.Publish("tenant/news", "for the guest", 1)
	publisher.Publish("up/1", "queued for the bridge", 1)
	stopSite()
	runSiteBroker(t, farConf)
	harness.Dial(t, farAddress, harness.Login{}).Publish("down/1", "queued at the far end", 1)

	database := filepath.Join(site.Dir, "mosquitto.db")
	whole, err := os.ReadFile(database)
	assert.NoError(t, err)
	assert.NoError(t, os.WriteFile(database, whole[:len(whole)-3], 0o600))
	harness.Run(t, "config", "import", conf, "--dir", dir, "--data").Expect(t, 1, "at offset")
	if _, err := os.Stat(dir); err == nil {
		t.Fatal("a refused import has made the node's directory")
	}
	assert.NoError(t, os.WriteFile(database, whole, 0o600))
	harness.Run(t, "config", "import", conf, "--dir", dir, "--data").Expect(t, 0, "1 retained messages, 3 sessions")
	harness.Open(t, dir, site.Args[2:]...).Start() // all but listen.mqtt

	expectLoginRefused(t, staff, harness.Login{}, reasonNotAuthorized)
	back := harness.Dial(t, staff, absent)
	assert.Equal(t, back.Connack.SessionPresent, true)
	back.Expect("orders/1", "first")
	assert.Equal(t, back.Expect("orders/2", "second").QoS, 2)
	harness.Dial(t, tenant, guest).Expect("news", "for the guest")
	publisher = harness.Dial(t, staff, ada).Subscribe("config/#", 1)
	publisher.Expect("config/a", "kept")

	back.Expect("down/1", "queued at the far end")
	publisher.Publish("up/2", "live", 1)
	receiver := harness.Dial(t, farAddress, partner)
	receiver.Expect("site/up/1", "queued for the bridge")
	receiver.Expect("site/up/2", "live")
}

func TestInteropAnImportLoadsDynamicSecurity(t *testing.T) {
	t.Parallel()
	site, dir := harness.New(t), filepath.Join(t.TempDir(), "node")
	users := filepath.Join(site.Dir, "users.json")
	harness.Finish(t, harness.Program(t, "mosquitto_ctrl", "dynsec", "init", users, "ada", "secret")).Expect(t, 0)
	conf := site.WriteFile("mosquitto.conf",
		fmt.Sprintf("plugin mosquitto_dynamic_security.so\nplugin_opt_config_file %s\nlistener %d 127.0.0.1\n", users, site.Port+4))
	harness.Run(t, "config", "import", conf, "--dir", dir).Expect(t, 1, "only with --data")
	harness.Run(t, "config", "import", conf, "--dir", dir, "--data").Expect(t, 0, "1 users")
	n := harness.Open(t, dir, site.Args[2:]...).Start()
	harness.Dial(t, n.MQTT, harness.Login{User: "ada", Password: "secret"})
	expectLoginRefused(t, n.MQTT, harness.Login{}, reasonNotAuthorized)
}

func TestInteropHAProxySuppliesTheClientsAddress(t *testing.T) {
	t.Parallel()
	n, front := harness.New(t).Set("auth.allow_anonymous=true"), harness.New(t)
	proxied, direct := startListeners(n, "mqtt", `[{address: "$A", proxy_protocol: 127.0.0.1}, "$B"]`)
	conf := "defaults\n mode tcp\n timeout connect 1m\n timeout client 1m\n timeout server 1m\n"
	options := []string{"send-proxy", "send-proxy-v2"}
	for i, option := range options {
		conf += fmt.Sprintf("listen %s\n bind %s\n server node %s %[1]s\n", option, harness.Loopback(front.Port+4+i), proxied)
	}
	startLogged(t, harness.Program(t, "haproxy", "-d", "-f", front.WriteFile("haproxy.cfg", conf)), "polling mechanism")

	from := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 9)}}
	for i, option := range options {
		var conn net.Conn
		assert.Eventually(t, "HAProxy to listen", func() bool {
			var err error
			conn, err = from.Dial("tcp", harness.Loopback(front.Port+4+i))
			return err == nil
		})
		subscribeRaw(t, conn, "", option)
		var clients string
		n.Get("/v1/clients", &clients)
		assert.Contains(t, clients, conn.LocalAddr().String())
	}
	assert.Equal(t, n.Do("POST", "/v1/bans", `{"address": "127.0.0.9"}`, nil)/100, 2)
	assert.Eventually(t, "the banned clients to be disconnected", func() bool {
		var clients string
		n.Get("/v1/clients", &clients)
		return !strings.Contains(clients, "127.0.0.9")
	})
	harness.Dial(t, direct, harness.Login{})
}

func TestInteropCertificatesAndRevocationListsOfOpenSSL(t *testing.T) {
	t.Parallel()
	n := harness.New(t).UseTLS(harness.NewAuthority(t, "site"))
	n.WriteFile("index", "")
	n.WriteFile("ca.cnf", "[ca]\ndefault_ca=own\n[own]\ndatabase=index\ncertificate=old.pem\nprivate_key=old.key\ndefault_md=sha256\ndefault_crl_days=1\n")
	run := func(line string) harness.Result {
		words := strings.Fields(line)
		cmd := harness.Program(t, words[0], words[1:]...)
		cmd.Dir = n.Dir
		return harness.Finish(t, cmd)
	}
	const newKey = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "
	run(newKey+"-subj /CN=old -keyout old.key -out old.pem").Expect(t, 0)
	run(newKey+"-subj /CN=device -keyout device.key -out device.pem -CA old.pem -CAkey old.key -set_serial -5").Expect(t, 0)
	run("openssl ca -config ca.cnf -gencrl -out crl.pem").Expect(t, 0) // It is of version 1.
	n.Set("tls.client_ca=old.pem", "tls.require_client_cert=true", "tls.crl=crl.pem", "listen.mqtts="+harness.Loopback(n.Port+4)).Start()
	run(fmt.Sprintf("mosquitto_pub -h 127.0.0.1 -p %d --cafile ca.pem --cert device.pem --key device.key -q 1 -t a -m b", n.Port+4)).Expect(t, 0)
}
