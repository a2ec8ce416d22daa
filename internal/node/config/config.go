// Package config reads a node's waybill.yaml and the --set flags that override it.
//
// A key is a field with a yaml tag. The field's comment is the key's description in docs/configuration.md, which
// "go generate ./internal/cli" writes. Its default is in Default, unless the comment says what the zero value stands for.
package config

import (
	"log/slog"
	"path/filepath"
	"time"

	"github.com/waybill-broker/waybill/internal/broker"
	mqttserver "github.com/waybill-broker/waybill/internal/protocol/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// FileName is the config file in a node's directory.
const FileName = "waybill.yaml"

// Config is every setting of a node.
type Config struct {
	// The addresses on which the node listens. "" turns one off, and port 0 picks a free port.
	Listen Listen `yaml:"listen"`
	// The settings of the mqtts, wss and https listeners. Files are in PEM.
	TLS TLS `yaml:"tls"`
	// Authentication and access control.
	Auth Auth `yaml:"auth"`
	// Limits on clients, memory and disk.
	Limits Limits `yaml:"limits"`
	// Locations and geofences. A fence may also be written as `file:PATH`.
	Geo Geo `yaml:"geo"`
	// The connections between nodes, and what members share.
	Mesh Mesh `yaml:"mesh"`
	// The ledger of assets.
	Ledger Ledger `yaml:"ledger"`
	// The audit trail.
	Audit Audit `yaml:"audit"`
	// The NGSI-v2 context broker.
	NGSI NGSI `yaml:"ngsi"`
	// The web console.
	Console Console `yaml:"console"`
	// The log, on standard error.
	Log Log `yaml:"log"`

	// Failover between the replicas of one node.
	Replication Replication `yaml:"replication"`

	// Connections to other MQTT brokers.
	Bridges []Bridge `yaml:"bridges"`
	// URLs to which messages are posted.
	Webhooks []Webhook `yaml:"webhooks"`

	Dir       string            // the node's directory
	positions map[string]string // the FILE:LINE or flag that set each key
}

// Console names the tile server for the console's map. Without one, the console makes no request to any other host.
type Console struct {
	// The URL of a map tile server.
	Tiles string `yaml:"tiles"`
	// The credit for those tiles.
	Attribution string `yaml:"attribution"`
}

// Listen holds the addresses. An empty one is off.
type Listen struct {
	// MQTT over TCP or a Unix socket.
	MQTT Listeners `yaml:"mqtt"`
	// MQTT over TLS, usually on port 8883.
	MQTTS Listeners `yaml:"mqtts"`
	// MQTT over WebSocket, on any path.
	WS Listeners `yaml:"ws"`
	// The same over TLS.
	WSS Listeners `yaml:"wss"`
	// The HTTP API, the console, and MQTT over WebSocket.
	HTTP Listeners `yaml:"http"`
	// The same over TLS.
	HTTPS Listeners `yaml:"https"`
	// NGSI-v2, usually on port 1026.
	NGSI Listeners `yaml:"ngsi"`
	// CoAP over UDP, usually on port 5683.
	CoAP Listeners `yaml:"coap"`
	// CoAP over DTLS, usually on port 5684.
	CoAPS Listeners `yaml:"coaps"`
	// Connections from other nodes, over TCP and UDP.
	Mesh string `yaml:"mesh"`
	// The ledger's consensus.
	Consensus string `yaml:"consensus"`
}

// Auth says who may connect and what they may do. Its paths go through Config.Path.
type Auth struct {
	// Unset, only loopback clients may be anonymous, while there are no passwords, managed users or tokens.
	AllowAnonymous *bool `yaml:"allow_anonymous"`
	// Passwords in Mosquitto's format.
	PasswordFile string `yaml:"password_file"`
	// Pre-shared keys for `listen.coaps`, as `IDENTITY:HEXKEY` lines.
	PSKFile string `yaml:"psk_file"`
	// Topic permissions in Mosquitto's format.
	ACLFile string `yaml:"acl_file"`
	// Users who may administer the node, vote and audit.
	Admins []string `yaml:"admins"`
	// Users who may read the audit trail.
	Auditors []string `yaml:"auditors"`
	// Sites whose pages may call the node (CORS); "*" is all.
	AllowedOrigins []string `yaml:"allowed_origins"`
	// Keep users and roles in the node, and serve Mosquitto's dynamic security API.
	ManagedUsers bool `yaml:"managed_users"`
	// Logins with JSON Web Tokens.
	JWT JWT `yaml:"jwt"`
}

// Limits are those of the broker, those of the MQTT server, those of the mesh, and those of the stores.
type Limits struct {
	// The largest packet from a client, up to 256MiB.
	MaxPacketSize Size `yaml:"max_packet_size"`
	// The longest keep-alive, in seconds. Default: unlimited.
	MaxKeepAlive uint16 `yaml:"max_keepalive"`
	// Unacknowledged messages from one MQTT 5 client.
	ReceiveMaximum uint16 `yaml:"receive_maximum"`
	// Unacknowledged deliveries to one client, up to 1024.
	MaxInflight uint16 `yaml:"max_inflight"`
	// The longest that a disconnected session is kept. Default: unlimited.
	SessionExpiry time.Duration `yaml:"session_expiry"`
	// Topic aliases in each direction of a connection.
	TopicAliasMaximum uint16 `yaml:"topic_alias_maximum"`
	// The queue of one session or shared subscription. A full one causes backpressure.
	SessionQueue Size `yaml:"session_queue"`
	// All retained messages.
	Retained Size `yaml:"retained"`
	// The queue for one peer.
	Outbox Size `yaml:"outbox"`
	// The stored records of one feed.
	Feed Size `yaml:"feed"`
	// The private values and files stored for each other member.
	Private Size `yaml:"private"`
	// Open MQTT connections and CoAP peers.
	Connections int `yaml:"connections"`
	// Sessions, connected or not.
	Sessions int `yaml:"sessions"`
	// The subscriptions of one session.
	Subscriptions int `yaml:"subscriptions"`
	// The memory of all subscriptions.
	SubscriptionBytes Size `yaml:"subscription_bytes"`
	// The ids that `$once` remembers.
	RepeatIDs int `yaml:"repeat_ids"`
	// The time for a TLS handshake, HTTP headers or CONNECT.
	ConnectTimeout time.Duration `yaml:"connect_timeout"`
	// With less free space, new durable work is refused; 0 turns this off.
	DiskReserve Size `yaml:"disk_reserve"`
	// The memory of the broker's and audit trail's stores, from 2MiB. The ledger takes twice this in addition.
	Cache Size `yaml:"cache"`
}

// Ledger bounds the history that this node keeps. An age of 0 keeps all.
type Ledger struct {
	// The age at which blocks are pruned. Default: never.
	KeepBlocks time.Duration `yaml:"keep_blocks"`
	// The same for events and assets' past versions.
	KeepEvents time.Duration `yaml:"keep_events"`
	// Users who act under a pseudonym; "*" is all.
	Aliases []string `yaml:"aliases"`
}

// Audit bounds the audit trail.
type Audit struct {
	// If false, nothing is recorded.
	Enabled bool `yaml:"enabled"`
	// Beyond this, the oldest records are deleted; 0 is unlimited.
	MaxSize Size `yaml:"max_size"`
	// The same for their age.
	MaxAge time.Duration `yaml:"max_age"`
	// Members who may learn who received their messages here; "*" is all.
	Disclose []string `yaml:"disclose"`
	// Topic filters whose payloads a receipt can prove.
	Evidence []string `yaml:"evidence"`
	// How often the trail's hash goes into the ledger. Default: 1m, or 1h in a network of one node.
	AnchorInterval time.Duration `yaml:"anchor_interval"`
}

// Log configures the log, which goes to standard error.
type Log struct {
	// `debug`, `info` (the default), `warn` or `error`.
	Level slog.Level `yaml:"level"`
	// The format of each line.
	Format string `yaml:"format" oneof:"text json"`
}

// Default returns the config of a node in dir that has no file.
func Default(dir string) *Config {
	limits, mqttLimits := broker.DefaultLimits(), mqttserver.DefaultLimits()
	return &Config{
		Dir: dir, positions: map[string]string{},
		Listen: Listen{
			MQTT: Listeners{{Address: "127.0.0.1:1883"}}, HTTP: Listeners{{Address: "127.0.0.1:8183"}},
			Mesh: "127.0.0.1:7883", Consensus: "127.0.0.1:7884",
		},
		Limits: Limits{
			MaxPacketSize:     Size(mqttLimits.MaxPacketSize),
			MaxKeepAlive:      mqttLimits.MaxKeepAlive,
			ReceiveMaximum:    mqttLimits.ReceiveMaximum,
			MaxInflight:       broker.MaxInflight,
			TopicAliasMaximum: mqttLimits.TopicAliasMaximum,
			SessionQueue:      Size(limits.SessionQueue),
			Retained:          Size(limits.Retained),
			Connections:       mqttLimits.Connections,
			Sessions:          limits.Sessions,
			Subscriptions:     limits.Subscriptions,
			SubscriptionBytes: Size(limits.SubscriptionBytes),
			RepeatIDs:         limits.RepeatIDs,
			ConnectTimeout:    mqttLimits.ConnectTimeout,
			Outbox:            1 << 30,
			Feed:              1 << 30,
			Private:           8 << 30,
			DiskReserve:       256 << 20,
			Cache:             store.DefaultMemory,
		},
		Auth:  Auth{JWT: defaultJWT()},
		Mesh:  Mesh{Routing: "auto", Sessions: "node", Transport: "tcp"},
		Audit: Audit{Enabled: true, MaxSize: 2 << 30, MaxAge: 720 * time.Hour},
		NGSI:  NGSI{MaxSize: 4 << 30},
		Log:   Log{Format: "text"},

		Replication: Replication{WillGrace: 10 * time.Second},
	}
}

// Broker returns the broker's limits.
func (l Limits) Broker() broker.Limits {
	return broker.Limits{
		SessionQueue: int64(l.SessionQueue), Retained: int64(l.Retained), Sessions: l.Sessions,
		Subscriptions: l.Subscriptions, SubscriptionBytes: int64(l.SubscriptionBytes), RepeatIDs: l.RepeatIDs,
		SessionExpiry: l.SessionExpiry,
	}
}

// MQTT returns the MQTT server's limits.
func (l Limits) MQTT() mqttserver.Limits {
	return mqttserver.Limits{
		MaxPacketSize: int(l.MaxPacketSize), MaxKeepAlive: l.MaxKeepAlive, ReceiveMaximum: l.ReceiveMaximum,
		TopicAliasMaximum: l.TopicAliasMaximum, Connections: l.Connections, ConnectTimeout: l.ConnectTimeout,
		MaxInflight: l.MaxInflight, SessionExpiry: l.SessionExpiry,
	}
}

// Path resolves a path against the node's directory. An empty one stays empty.
func (c *Config) Path(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(c.Dir, path)
}
