package mosqconf

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/node/config"
)

func convert(t *testing.T, main, included string) (*Result, *config.Config) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range map[string]string{"mosquitto.conf": main, "site.conf": included, "old.conf.bak": "plugin x"} {
		if name != "mosquitto.conf" {
			name = filepath.Join("conf.d", name)
		}
		path := filepath.Join(dir, name)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}
	result, err := Import(filepath.Join(dir, "mosquitto.conf"))
	if err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Parse(dir, config.FileName, result.YAML, nil)
	if err != nil {
		t.Fatalf("%v\n%s", err, result.YAML)
	}
	return result, cfg
}

func describe(cfg *config.Config) string {
	var listeners []string
	for _, l := range cfg.Listen.Clients() {
		if l.Kind != config.HTTP {
			listeners = append(listeners, fmt.Sprint(l.Kind, " ", l.Address, " ", *l.AllowAnonymous))
		}
	}
	return strings.Join(listeners, ", ")
}

func TestAWholeSite(t *testing.T) {
	result, cfg := convert(t, "\ufeffpersistence true\r\nlog_dest file /var/log/m.log\r\ninclude_dir conf.d\r\n", `
		password_file	my passwords
		ACL_FILE acl
		message_size_limit 1000000
		max_inflight_messages 0
		max_keepalive 120
		listener 1883 127.0.0.1
		max_connections 10
		listener 8883
		max_connections 20
		cafile ca.pem
		certfile server.pem
		keyfile server.key
		require_certificate true
		use_identity_as_username true
		listener 9001 ::
		max_connections 30
		protocol websockets`)
	if got := describe(cfg); got != "mqtt 127.0.0.1:1883 false, mqtts 0.0.0.0:8883 false, ws [::]:9001 false" {
		t.Error(got)
	}
	want := config.TLS{Cert: cfg.Path("server.pem"), Key: cfg.Path("server.key"), ClientCA: cfg.Path("ca.pem"), RequireClientCert: true}
	if cfg.TLS != want || cfg.Auth.PasswordFile != cfg.Path("my passwords") || cfg.Auth.ACLFile != cfg.Path("acl") {
		t.Errorf("%+v %+v", cfg.TLS, cfg.Auth)
	}
	if l := cfg.Limits; l.MaxPacketSize != 1_004_096 || l.ReceiveMaximum != 65535 || l.MaxKeepAlive != 120 || l.Connections != 60 {
		t.Errorf("%+v", l)
	}
	if len(result.Lost) != 0 || len(result.Unneeded) != 2 {
		t.Errorf("%+v", result)
	}
}

func TestEachLossIsNamedAndNothingOpensUp(t *testing.T) {
	for _, c := range []struct{ conf, listeners, lost string }{
		{"", "mqtt 127.0.0.1:1883 true", ""},
		{"password_file p", "mqtt 127.0.0.1:1883 false", ""},
		{"port 1884\nallow_anonymous true\nlistener 1885", "mqtt 0.0.0.0:1884 true, mqtt 0.0.0.0:1885 true", ""},
		{"connection up\naddress h:1883\nremote_password hunter2\ntopic # both", "mqtt 127.0.0.1:1883 true", "connection address remote_password topic"},
		{"max_qos 1\nmax_queued_messages 5\nfrobnicate\nretain_available true", "mqtt 127.0.0.1:1883 true", "max_qos max_queued_messages frobnicate"},
		{"allow_anonymous true\nlistener 8883\npsk_hint h\nlistener 0 /run/m.sock", "", "psk_hint listener"},
		{"include_dir missing\nmax_keepalive soon", "mqtt 127.0.0.1:1883 true", "include_dir max_keepalive"},
		{
			"per_listener_settings true\nlistener 1\nallow_anonymous true\nlistener 2\npassword_file a\nlistener 3\npassword_file b",
			"mqtt 0.0.0.0:1 true, mqtt 0.0.0.0:2 false, mqtt 0.0.0.0:3 false", "listener password_file",
		},
		{"listener 1\ncertfile c\nkeyfile k\ncafile a\nrequire_certificate true", "mqtts 0.0.0.0:1 false", "require_certificate"},
	} {
		result, cfg := convert(t, c.conf, "")
		var lost []string
		for _, note := range result.Lost {
			lost = append(lost, note.Directive)
		}
		if describe(cfg) != c.listeners || strings.Join(lost, " ") != c.lost || strings.Contains(fmt.Sprint(result), "hunter2") {
			t.Errorf("%q: listeners %q, lost %+v", c.conf, describe(cfg), result.Lost)
		}
	}
}

func TestDollarRulesFollowTheWildcard(t *testing.T) {
	got := DollarRules([]auth.Rule{
		{User: "feeder", Access: auth.Write, Filter: "#"},
		{User: "banned", Access: auth.Deny, Filter: "#"},
		{User: "sensor", Access: auth.ReadWrite, Filter: "a/#"},
	})
	if !slices.Equal(got, []string{"user feeder", "topic write $asset/#", "topic write $feed/#"}) {
		t.Error(got)
	}
}
