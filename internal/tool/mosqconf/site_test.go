package mosqconf

import (
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/node/config"
)

func TestABridge(t *testing.T) {
	result, cfg := convert(t, `
connection to cloud
addresses a.example:8883 ::1:8884 b.example
clientid 007
username ada
password two words
bridge_capath certs
bridge_alpn x-amzn-mqtt-ca
bridge_protocol_version mqttv50
try_private false
notifications_local_only true
restart_timeout 2 20
topic #
topic "" in 1 here there
topic a/+ both 2 "" site/`)
	assert.Equal(t, len(result.Lost), 0)
	assert.DeepEqual(t, cfg.Bridges, []config.Bridge{{
		Name: "to-cloud", URL: []string{"mqtts://a.example:8883", "mqtts://[::1]:8884", "mqtts://b.example:1883"},
		Protocol: "5", ClientID: "007", User: "ada", PasswordFile: "bridge-to-cloud.password",
		TLS:      config.ClientTLS{CA: cfg.Path("certs"), ALPN: []string{"x-amzn-mqtt-ca"}},
		RetryMin: 2 * time.Second, RetryMax: 20 * time.Second, State: "local", BridgeBit: new(false), Retain: new(true),
		Topics: []config.BridgeTopic{
			{Filter: "#", Direction: "out", QoS: new(uint8(0))},
			{Direction: "in", QoS: new(uint8(1)), LocalPrefix: "here", RemotePrefix: "there"},
			{Filter: "a/+", Direction: "both", QoS: new(uint8(2)), RemotePrefix: "site/"},
		},
	}})
	assert.Equal(t, string(result.Secrets["bridge-to-cloud.password"]), "two words\n")
	assert.NotContains(t, result.YAML, "two words")
	assert.Equal(t, result.BridgeSessions["local.007"], mqtt.Client{ID: "$bridge/to-cloud", User: "$bridge/to-cloud"})
}

func TestListenersKeepTheirOwnSettings(t *testing.T) {
	result, cfg := convert(t, `
per_listener_settings true
user mosquitto
persistent_client_expiration 2w
max_inflight_messages 1
listener 1 0.0.0.0
password_file a
mount_point site/
listener 2
password_file b
acl_file rules
enable_proxy_protocol 2
listener 3
password_file b
certfile c
keyfile k
tls_version tlsv1.3
require_certificate true
capath authorities`)
	assert.Equal(t, len(result.Lost), 0)
	assert.DeepEqual(t, cfg.Listen.MQTT, config.Listeners{
		{Address: "0.0.0.0:1", AllowAnonymous: new(false), IPVersion: "4", PasswordFile: cfg.Path("a"), MountPoint: "site/"},
		{
			Address: "0.0.0.0:2", AllowAnonymous: new(false), PasswordFile: cfg.Path("b"), ACLFile: cfg.Path("rules"),
			ProxyProtocol: []config.Network{"0.0.0.0/0", "::/0"},
		},
	})
	assert.Equal(t, cfg.TLS, config.TLS{
		Cert: cfg.Path("c"), Key: cfg.Path("k"), ClientCA: cfg.Path("authorities"), RequireClientCert: true, UserFrom: "password", MinVersion: "1.3",
	})
	assert.Equal(t, cfg.Auth.PasswordFile, "")
	assert.DeepEqual(t, cfg.Auth.AllowAnonymous, new(false))
	assert.Equal(t, cfg.Limits.SessionExpiry, 14*24*time.Hour)
	assert.Equal(t, cfg.Limits.MaxInflight, 1)
}

func TestWithoutAListenerBothLoopbackAddressesAreServed(t *testing.T) {
	result, cfg := convertOn(t, true, "")
	assert.Equal(t, describe(cfg), "mqtt 127.0.0.1:1883 true, mqtt [::1]:1883 true")
	assert.Equal(t, len(result.Lost), 0)
}

func TestDynamicSecurityMustDecideAlone(t *testing.T) {
	const plugin = "plugin mosquitto_dynamic_security.so\nplugin_opt_config_file users.json\nlistener 1\n"
	assert.Equal(t, expectImport(t, "mqtt 0.0.0.0:1 false", "", plugin).Auth.ManagedUsers, true)
	assert.Equal(t, expectImport(t, "", "plugin_opt_config_file", plugin+"acl_file a").Auth.ManagedUsers, false)
}

func TestABridgeKeepsItsTopicsBesideAnACLFile(t *testing.T) {
	result, cfg := convert(t, "acl_file a\nconnection c\naddress a.example:8883\ntopic #\nlocal_username ada\nbridge_tls_use_os_certs true\n")
	assert.Equal(t, len(result.Lost), 0)
	assert.Equal(t, cfg.Bridges[0].LocalUser, "")
	assert.DeepEqual(t, cfg.Bridges[0].URL, []string{"mqtts://a.example:8883"})
}

func TestTheImportSaysWhatAWebSocketListenerBehindAProxyNeeds(t *testing.T) {
	result, _ := convert(t, "listener 9001 127.0.0.1\nprotocol websockets\n")
	assert.Contains(t, strings.Join(result.Advice, "\n"), "auth.allowed_origins", "Paho Python")
}
