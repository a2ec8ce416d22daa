package mosqconf

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/node/config"
)

// convert imports a main file, and the files of conf.d, which are given as a name and a text in turn. It does
// so as on a machine without IPv6, so that the results do not depend on the one that runs the tests.
func convert(t *testing.T, main string, included ...string) (*Result, *config.Config) {
	t.Helper()
	return convertOn(t, false, main, included...)
}

func convertOn(t *testing.T, ipv6Loopback bool, main string, included ...string) (*Result, *config.Config) {
	t.Helper()
	dir := t.TempDir()
	assert.NoError(t, os.Mkdir(filepath.Join(dir, "conf.d"), 0o700))
	files := append([]string{"../mosquitto.conf", main, "old.conf.bak", "plugin x"}, included...)
	for file := range slices.Chunk(files, 2) {
		assert.NoError(t, os.WriteFile(filepath.Join(dir, "conf.d", file[0]), []byte(file[1]), 0o600))
	}
	result, err := importFile(filepath.Join(dir, "mosquitto.conf"), ipv6Loopback)
	assert.NoError(t, err)
	cfg, err := config.Parse(dir, config.FileName, result.YAML, nil)
	if err != nil {
		t.Fatalf("%v\n%s", err, result.YAML)
	}
	return result, cfg
}

// expectImport checks the listeners, and the names of the directives that were not carried over.
func expectImport(t *testing.T, listeners, lost, main string, included ...string) *config.Config {
	t.Helper()
	result, cfg := convert(t, main, included...)
	var names []string
	for _, note := range result.Lost {
		names = append(names, note.Directive)
	}
	if describe(cfg) != listeners || strings.Join(names, " ") != lost || strings.Contains(fmt.Sprint(result), "hunter2") {
		t.Errorf("%q %q:\ngot listeners %q and losses %+v\nwant %q and %q", main, included, describe(cfg), result.Lost, listeners, lost)
	}
	return cfg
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
	result, cfg := convert(t, "\ufeffpersistence true\r\nlog_dest file /var/log/m.log\r\ninclude_dir conf.d\r\n", "site.conf", `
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
	if l := cfg.Limits; l.MaxPacketSize != 1_004_096 || l.ReceiveMaximum != 65535 || l.MaxKeepAlive != 120 || l.MaxInflight != 1024 || cfg.Listen.MQTTS[0].MaxConnections != 20 {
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
		{"connection up\naddress h:1883\nbridge_psk hunter2\ntopic # both", "mqtt 127.0.0.1:1883 true", "bridge_psk"},
		{"max_qos 1\nmax_queued_messages 5\nretain_available true", "mqtt 127.0.0.1:1883 true", "max_qos max_queued_messages"},
		{"allow_anonymous true\nlistener 8883\npsk_hint h\nlistener 0 /run/m.sock", "mqtt unix:/run/m.sock true", "psk_hint"},
		{"max_keepalive soon", "mqtt 127.0.0.1:1883 true", "max_keepalive"},
		{"allow_anonymous yes", "mqtt 127.0.0.1:1883 false", "allow_anonymous"},
		{
			"per_listener_settings true\nlistener 1\nallow_anonymous true\nlistener 2\npassword_file a\nlistener 3\npassword_file b",
			"mqtt 0.0.0.0:1 true, mqtt 0.0.0.0:2 false, mqtt 0.0.0.0:3 false", "",
		},
		{"per_listener_settings true\nlistener 1\nlistener 2\npassword_file a", "mqtt 0.0.0.0:2 false", "listener"},
		{
			"per_listener_settings true\nlistener 1\nallow_anonymous true\nacl_file a\nlistener 2\nallow_anonymous true\nacl_file b",
			"mqtt 0.0.0.0:1 true, mqtt 0.0.0.0:2 true", "",
		},
		{"per_listener_settings true\nlistener 1\nport 2\nallow_anonymous true", "", "allow_anonymous allow_anonymous"},
	} {
		expectImport(t, c.listeners, c.lost, c.conf)
	}
}

func TestARestrictionThatWaybillLacksLeavesItsListenerOut(t *testing.T) {
	const start = "allow_anonymous true\nlistener 1\nlistener 2\ncertfile c\nkeyfile k\n"
	for _, line := range []string{
		"mount_point a", "bind_interface eth0", "psk_hint h", "socket_domain ipx", "accept_protocol_versions 4, 5",
		"use_username_as_clientid true", "use_username_as_clientid yes", "proxy_protocol_v2_require_tls true",
		"tls_version tlsv2", "ciphers HIGH", "ciphers_tls1.3 TLS_AES_256_GCM_SHA384", "tls_engine e", "tls_keyform engine",
		"tls_engine_kpass_sha1 hunter2", "require_certificate true", "require_certificate yes", "protocol http_api", "frobnicate 1",
	} {
		expectImport(t, "mqtt 0.0.0.0:1 true", strings.Fields(line)[0], start+line)
	}
	for _, line := range []string{
		"accept_protocol_versions 3,4,5", "use_username_as_clientid false", "tls_version tlsv1.2", "tls_keyform pem",
		"require_certificate false", "crlfile crl", "capath certs", "use_subject_as_username true", "dhparamfile dh",
	} {
		expectImport(t, "mqtt 0.0.0.0:1 true, mqtts 0.0.0.0:2 true", "", start+line)
	}
}

func TestAGlobalRestrictionThatWaybillLacksLeavesEveryListenerOut(t *testing.T) {
	for _, line := range []string{
		"clientid_prefixes secure-", "plugin /usr/lib/mosquitto_dynamic_security.so", "auth_plugin go-auth.so", "global_plugin x.so",
		"plugin mosquitto_acl_file.so", "plugin_opt_acl_file acl", "plugin_use missing", "listener_allow_anonymous false",
		"acl_file", "pasword_file p", "include_dir missing", "per_listener_settings yes", "per_listener_settings true",
	} {
		cfg := expectImport(t, "", strings.Fields(line)[0], "allow_anonymous true\n"+line+"\nlistener 1")
		assert.DeepEqual(t, cfg.Auth.AllowAnonymous, new(false)) // The HTTP listener is closed too.
	}
	expectImport(t, "", "per_listener_settings", "per_listener_settings true\nlistener 1\nallow_anonymous true\nper_listener_settings false")
	expectImport(t, "", "include_dir", "include_dir conf.d\nlistener 1\nallow_anonymous true", "binary.conf", "\x00")
}

func TestClientCertificates(t *testing.T) {
	const (
		secure   = "\ncertfile c\nkeyfile k\n"
		required = secure + "cafile a\nrequire_certificate true\n"
		identity = required + "use_identity_as_username true\n"
	)
	for _, c := range []struct{ conf, listeners, lost string }{
		{"allow_anonymous true\nlistener 1" + identity, "mqtts 0.0.0.0:1 false", ""},
		{"allow_anonymous true\nlistener 1" + required, "mqtts 0.0.0.0:1 true", ""},
		{"listener 1" + required, "mqtts 0.0.0.0:1 false", ""},
		{"password_file p\nlistener 1" + required, "mqtts 0.0.0.0:1 false", ""},
		{"password_file p\nacl_file a\nallow_anonymous true\nlistener 1" + required, "mqtts 0.0.0.0:1 true", ""},
		{"allow_anonymous true\nlistener 1" + required + "use_subject_as_username true", "", "use_subject_as_username"},
		{"listener 1" + identity + "crlfile revoked", "mqtts 0.0.0.0:1 false", ""},
		{"listener 1" + identity + "listener 2" + identity + "cafile other", "mqtts 0.0.0.0:1 false, mqtts 0.0.0.0:2 false", ""},
		{"password_file p\nlistener 1" + secure + "listener 2" + identity, "mqtts 0.0.0.0:1 false, mqtts 0.0.0.0:2 false", ""},
		{"per_listener_settings true\nlistener 1" + identity + "listener 2\npassword_file p", "mqtt 0.0.0.0:2 false, mqtts 0.0.0.0:1 false", ""},
	} {
		cfg := expectImport(t, c.listeners, c.lost, c.conf)
		if secure := cfg.Listen.MQTTS; len(secure) > 0 {
			last := cfg.TLSOf(secure[len(secure)-1])
			assert.Equal(t, last.RequireClientCert, true)
			assert.Equal(t, last.UserFrom == "password", !strings.Contains(c.conf, identity))
			assert.Equal(t, last.CRL != "", strings.Contains(c.conf, "crlfile"))
		}
	}
}

// The expected results are those of Mosquitto 2.0.11.
func TestEachFileHasItsOwnCurrentListener(t *testing.T) {
	const main, listener, open = "per_listener_settings true\n", "listener 1 127.0.0.1\n", "allow_anonymous true\n"
	const include, closed = "include_dir conf.d\n", "mqtt 127.0.0.1:1 false"
	expectImport(t, closed, "allow_anonymous", main+include, "a.conf", listener, "b.conf", open)
	expectImport(t, closed, "allow_anonymous", main+include+open, "a.conf", listener)
	expectImport(t, closed, "allow_anonymous", main+listener+include, "a.conf", open)
	expectImport(t, closed+", mqtt 127.0.0.1:2 false", "allow_anonymous", main+listener+include+open, "a.conf", "listener 2 127.0.0.1")
	expectImport(t, "mqtt 127.0.0.1:1 true", "", main+"port 1\nbind_address 127.0.0.1\n"+include, "a.conf", open)
	expectImport(t, "mqtt 127.0.0.1:1 true", "", include, "a.conf", listener, "b.conf", open)
	expectImport(t, closed, "", listener+include, "ab.conf", open, "a_.conf", "allow_anonymous false")
}

func TestMosquitto21(t *testing.T) {
	const plugins = `
		allow_anonymous true
		plugin_load users /usr/lib/mosquitto_password_file.so
		plugin_opt_password_file passwords
		plugin_load rules C:\Program Files\mosquitto\mosquitto_acl_file.dll
		plugin_opt_acl_file acl
		listener 1
		listener_allow_anonymous false
		plugin_use users
		plugin_use rules
	`
	const global = `
		global_plugin /usr/lib/mosquitto_password_file.so
		plugin_opt_password_file passwords
		plugin /usr/lib/mosquitto_acl_file.so
		plugin_opt_acl_file acl
		listener 1
	`
	for _, conf := range []string{plugins, global} {
		cfg := expectImport(t, "mqtt 0.0.0.0:1 false", "", conf)
		assert.Equal(t, cfg.Auth.PasswordFile, cfg.Path("passwords"))
		assert.Equal(t, cfg.Auth.ACLFile, cfg.Path("acl"))
	}
	expectImport(t, "mqtt 0.0.0.0:1 false, mqtt 0.0.0.0:2 true", "", global+"listener 2\nlistener_allow_anonymous true")
	expectImport(t, "mqtt 0.0.0.0:1 false", "plugin_load", plugins+"plugin_load other ldap.so\nlistener 2\nplugin_use other")
	expectImport(t, "mqtt 0.0.0.0:1 false", "plugin", plugins+"plugin mosquitto_persist_sqlite.so\nplugin_opt_db_file db")
	expectImport(t, "", "plugin_opt_acl_file", plugins+"acl_file second")

	cfg := expectImport(t, "mqtt 127.0.0.1:1883 true", "", "global_max_connections 7\nglobal_max_clients 9")
	assert.Equal(t, [2]int{cfg.Limits.Connections, cfg.Limits.Sessions}, [2]int{7, 9})
}

func TestMergeReplacesOnlyWhatMosquittoDecides(t *testing.T) {
	result, cfg := convert(t, "listener 1\npassword_file new\nmax_keepalive 5")
	assert.NoError(t, result.MergeExisting("old", `
listen: {mqtt: "127.0.0.1:9", ws: "0.0.0.0:8", https: "127.0.0.1:7", mesh: "0.0.0.0:7883"}
tls: {cert: c, key: k}
auth: {allow_anonymous: true, acl_file: old, admins: [ada]}
limits: {max_keepalive: 60, retained: 1MiB}
mesh: {local: ["private/#"]}`))
	assert.Equal(t, strings.Join(result.Kept, " "), "listen.https listen.mesh tls.cert tls.key auth.admins limits.retained mesh.local")
	merged, err := config.Parse(cfg.Dir, config.FileName, result.YAML, nil)
	assert.NoError(t, err)
	assert.DeepEqual(t, merged.Auth, config.Auth{PasswordFile: cfg.Path("new"), Admins: []string{"ada"}, JWT: cfg.Auth.JWT})
	assert.DeepEqual(t, merged.Listen.MQTT, cfg.Listen.MQTT)
	assert.Equal(t, merged.Limits.MaxKeepAlive, 5)
}

func FuzzImport(f *testing.F) {
	f.Add("per_listener_settings true\nplugin_load a mosquitto_acl_file.so\nplugin_opt_acl_file x\nlistener 1\nplugin_use a\nport 2\ncertfile c")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToLower(text), "include_dir") {
			t.Skip("it would read other files")
		}
		path := filepath.Join(t.TempDir(), "mosquitto.conf")
		assert.NoError(t, os.WriteFile(path, []byte("clientid_prefixes a\n"+text), 0o600))
		if result, err := Import(path); err == nil {
			assert.Contains(t, result.YAML, "listen:\n  mqtt: []\n")
		}
	})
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
