package test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

const (
	reasonBadPassword   = 0x86
	reasonNotAuthorized = 0x87
)

// setPassword runs `waybill passwd` on the node's password file.
func setPassword(t *testing.T, n *harness.Node, user, password string) {
	t.Helper()
	cmd := harness.Command(t, "passwd", filepath.Join(n.Dir, "passwords"), user)
	cmd.Stdin = strings.NewReader(password + "\r\n")
	harness.Finish(t, cmd).Expect(t, 0, user)
}

func expectLoginRefused(t *testing.T, address string, login harness.Login, reason byte) {
	t.Helper()
	if c, err := harness.TryDial(t, address, login); c.Connack == nil || c.Connack.ReasonCode != reason {
		t.Fatalf("%+v got %+v and %v, want reason %#x", login, c.Connack, err, reason)
	}
}

func TestPasswordsAndACLsHoldForMQTTAndHTTPAcrossReloads(t *testing.T) {
	t.Parallel()
	n := harness.New(t)
	n.WriteFile("waybill.yaml", "auth: {password_file: passwords, acl_file: acl, admins: [ada]}")
	n.WriteFile("acl", "user ada\ntopic #\nuser bob\ntopic read old/#\ntopic read end\n")
	for _, user := range []string{"ada", "bob", "eve"} {
		setPassword(t, n, user, user+"'s")
	}
	n.Start()
	as := func(user string) harness.Login { return harness.Login{ID: user, User: user, Password: user + "'s"} }

	expectLoginRefused(t, n.MQTT, harness.Login{}, reasonNotAuthorized)
	expectLoginRefused(t, n.MQTT, harness.Login{User: "mallory\nforged line", Password: "x"}, reasonBadPassword)
	n.WaitLog(`user="mallory\nforged line"`)
	ada, eve := harness.Dial(t, n.MQTT, as("ada")), harness.Dial(t, n.MQTT, as("eve"))
	bob := harness.Dial(t, n.MQTT, as("bob")).Subscribe("#", 1)
	reason, _ := bob.Send(&paho.Publish{Topic: "old/a", QoS: 1})
	assert.Equal(t, reason, reasonNotAuthorized)
	assert.Equal(t, eve.TrySubscribe("#", 1), reasonNotAuthorized)
	bobGetsOnly := func(topic string) {
		t.Helper()
		for _, topic := range []string{"old/a", "new/a", "end"} {
			ada.Publish(topic, "", 1)
		}
		bob.Expect(topic, "")
		bob.Expect("end", "")
	}
	bobGetsOnly("old/a")

	n.Get("/healthz", nil)
	n.Run("status").Expect(t, 1, "unauthenticated")
	for user, want := range map[string]int{"ada": http.StatusOK, "bob": http.StatusForbidden, "nobody": http.StatusUnauthorized} {
		n.User, n.Password = user, user+"'s"
		if status := n.Do(http.MethodGet, "/v1/clients", "", nil); status != want {
			t.Errorf("%s: status %d, want %d", user, status, want)
		}
	}

	harness.MustRun(t, "passwd", "--delete", filepath.Join(n.Dir, "passwords"), "eve")
	n.WriteFile("acl", "user ada\ntopic #\nuser bob\ntopic raed new/#\n")
	if n.Reload() {
		t.Fatal("the reload accepted an ACL with the access raed, want it refused")
	}
	assert.Contains(t, n.Log(), "acl:4")
	bobGetsOnly("old/a")
	n.User, n.Password = "eve", "eve's"
	n.Run("status").Expect(t, 0, "3 connected")

	n.WriteFile("acl", "user ada\ntopic #\nuser bob\ntopic read new/#\ntopic read end\n")
	if !n.Reload() {
		t.Fatal("the reload failed")
	}
	bobGetsOnly("new/a")
	eve.WaitClosed()
	n.Run("status").Expect(t, 1, "unauthenticated")
}

func TestAnotherUserDoesNotGetASessionsMessages(t *testing.T) {
	t.Parallel()
	n := harness.Start(t)
	harness.Dial(t, n.MQTT, harness.Login{ID: "shared", User: "ada", Persistent: true}).Subscribe("mail", 1).Close()
	harness.Dial(t, n.MQTT, harness.Login{}).Publish("mail", "for ada", 1)
	eve, err := harness.TryDial(t, n.MQTT, harness.Login{ID: "shared", User: "eve", Persistent: true})
	if eve.Connack == nil || eve.Connack.SessionPresent {
		t.Fatalf("another user got %+v and %v", eve.Connack, err)
	}
}

func TestClientCertificatesAndTheirReload(t *testing.T) {
	t.Parallel()
	old, next := harness.NewAuthority(t, "old"), harness.NewAuthority(t, "next")
	n := harness.New(t).UseTLS(old)
	mqtts, https := harness.Loopback(n.Port+4), harness.Loopback(n.Port+5)
	n.WriteFile("acl", "pattern home/%u/#\n")
	n.Set("listen.mqtts="+mqtts, "listen.https="+https, "tls.client_ca=ca.pem", "tls.require_client_cert=true",
		"auth.acl_file=acl", "auth.allow_anonymous=false").Start()

	certificate := old.Issue("robot")
	robot := harness.Dial(t, mqtts, harness.Login{User: "someone else", TLS: old.Trusted(certificate)}).Subscribe("home/+/a", 1)
	robot.Publish("home/robot/a", "mine", 1)
	robot.Expect("home/robot/a", "mine")
	for _, shown := range []*harness.Certificate{nil, next.Issue("robot")} {
		if _, err := harness.TryDial(t, mqtts, harness.Login{TLS: old.Trusted(shown)}); err == nil {
			t.Error("a client got in without a certificate of the authority")
		}
	}
	n.WaitLog("refused a TLS connection")
	harness.Run(t, "status", "--url", "https://"+https).Expect(t, 1, "--cacert")
	harness.Run(t, "status", "--url", "https://"+https, "--cacert", filepath.Join(n.Dir, "ca.pem"),
		"--cert", n.WriteFile("robot.pem", certificate.CertPEM), "--cert-key", n.WriteFile("robot.key", certificate.KeyPEM),
	).Expect(t, 0, mqtts)

	n.WriteFile("server.key", next.KeyPEM)
	if n.Reload() {
		t.Fatal("a key that does not fit the certificate was taken")
	}
	harness.Dial(t, mqtts, harness.Login{TLS: old.Trusted(certificate)})

	n.UseTLS(next).WriteFile("ca.pem", old.CertPEM+next.CertPEM)
	n.Reload()
	newcomer := harness.Dial(t, mqtts, harness.Login{TLS: next.Trusted(next.Issue("new"))})
	robot.Publish("home/robot/a", "still here", 1)

	n.WriteFile("ca.pem", next.CertPEM)
	n.Reload()
	robot.WaitClosed()
	newcomer.Publish("home/new/a", "still here", 1)
}

func TestAnImportKeepsTheAddressesForOtherNodes(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "node")
	conf := harness.New(t).WriteFile("mosquitto.conf", "listener 1999 127.0.0.1\nallow_anonymous true\n")
	harness.MustRun(t, "init", "--dir", dir, "--member", "acme", "--node", "hub", "--advertise", "192.0.2.1:9100")
	harness.Run(t, "config", "import", conf, "--dir", dir, "--force").Expect(t, 0, "listen.mesh", "listen.consensus")
	harness.Run(t, "config", "check", "--dir", dir).Expect(t, 0, "127.0.0.1:1999", ":9100", ":9101")
	harness.MustRun(t, "config", "import", conf, "--dir", dir) // It changes nothing, so it needs no --force.
}

func TestAMosquittoSiteMovesIn(t *testing.T) {
	t.Parallel()
	site, dir := harness.New(t), filepath.Join(t.TempDir(), "node")
	setPassword(t, site, "ada", "secret")
	site.WriteFile("acl", "user ada\ntopic #\n")
	text := fmt.Sprintf("persistence true\nlistener %d 127.0.0.1\npassword_file passwords\nacl_file acl\n", site.Port+4)
	conf := site.WriteFile("mosquitto.conf", text)
	harness.Run(t, "config", "import", conf, "--dir", dir).Expect(t, 0, "user ada\n", "topic readwrite $asset/#")
	harness.Run(t, "config", "check", "--dir", dir).Expect(t, 0, "login needed")

	n := harness.Open(t, dir, site.Args[2:]...).Start() // all but listen.mqtt
	expectLoginRefused(t, harness.Loopback(site.Port+4), harness.Login{}, reasonNotAuthorized)
	ada := harness.Dial(t, n.MQTT, harness.Login{User: "ada", Password: "secret"})
	ada.Publish("a", "b", 1)
	assert.Equal(t, ada.TrySubscribe("$SYS/#", 0), reasonNotAuthorized)

	site.WriteFile("mosquitto.conf", text+"max_keepalive 60\nconnection cloud\n")
	harness.Run(t, "config", "import", conf, "--dir", dir).Expect(t, 1, "--force")
	harness.Run(t, "config", "import", conf, "--dir", dir, "--force").Expect(t, 1, "mosquitto.conf:6: connection", "left out")
	if written, _ := os.ReadFile(filepath.Join(dir, "waybill.yaml")); !strings.Contains(string(written), "max_keepalive: 60") {
		t.Errorf("the config is\n%s", written)
	}
}
