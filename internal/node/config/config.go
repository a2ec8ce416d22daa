// Package config reads a node's waybill.yaml and the --set flags that override it.
//
// A key is a field with a yaml tag. Adding one takes the field, a default in Default, and a row in the manual.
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
	Listen  Listen  `yaml:"listen"`
	TLS     TLS     `yaml:"tls"`
	Auth    Auth    `yaml:"auth"`
	Limits  Limits  `yaml:"limits"`
	Geo     Geo     `yaml:"geo"`
	Mesh    Mesh    `yaml:"mesh"`
	Ledger  Ledger  `yaml:"ledger"`
	Audit   Audit   `yaml:"audit"`
	NGSI    NGSI    `yaml:"ngsi"`
	Console Console `yaml:"console"`
	Log     Log     `yaml:"log"`

	Replication Replication `yaml:"replication"`

	Bridges  []Bridge  `yaml:"bridges"`
	Webhooks []Webhook `yaml:"webhooks"`

	Dir       string            // the node's directory
	positions map[string]string // the FILE:LINE or flag that set each key
}

// Console names the tile server for the console's map. Without one, the console makes no request to any other host.
type Console struct {
	Tiles       string `yaml:"tiles"`
	Attribution string `yaml:"attribution"`
}

// Listen holds the addresses. An empty one is off.
type Listen struct {
	MQTT      Listeners `yaml:"mqtt"`
	MQTTS     Listeners `yaml:"mqtts"`
	WS        Listeners `yaml:"ws"`
	WSS       Listeners `yaml:"wss"`
	HTTP      Listeners `yaml:"http"`
	HTTPS     Listeners `yaml:"https"`
	NGSI      Listeners `yaml:"ngsi"`
	Mesh      string    `yaml:"mesh"`
	Consensus string    `yaml:"consensus"`
}

// Auth says who may connect and what they may do. Its paths go through Config.Path.
type Auth struct {
	AllowAnonymous *bool    `yaml:"allow_anonymous"`
	PasswordFile   string   `yaml:"password_file"`
	ACLFile        string   `yaml:"acl_file"`
	Admins         []string `yaml:"admins"`
	Auditors       []string `yaml:"auditors"`
	AllowedOrigins []string `yaml:"allowed_origins"`
	ManagedUsers   bool     `yaml:"managed_users"`
	JWT            JWT      `yaml:"jwt"`
}

// Limits are those of the broker, those of the MQTT server, those of the mesh, and those of the stores.
type Limits struct {
	MaxPacketSize     Size          `yaml:"max_packet_size"`
	MaxKeepAlive      uint16        `yaml:"max_keepalive"`
	ReceiveMaximum    uint16        `yaml:"receive_maximum"`
	MaxInflight       uint16        `yaml:"max_inflight"`
	SessionExpiry     time.Duration `yaml:"session_expiry"`
	TopicAliasMaximum uint16        `yaml:"topic_alias_maximum"`
	SessionQueue      Size          `yaml:"session_queue"`
	Retained          Size          `yaml:"retained"`
	Outbox            Size          `yaml:"outbox"`
	Feed              Size          `yaml:"feed"`
	Private           Size          `yaml:"private"`
	Connections       int           `yaml:"connections"`
	Sessions          int           `yaml:"sessions"`
	Subscriptions     int           `yaml:"subscriptions"`
	SubscriptionBytes Size          `yaml:"subscription_bytes"`
	RepeatIDs         int           `yaml:"repeat_ids"`
	ConnectTimeout    time.Duration `yaml:"connect_timeout"`
	DiskReserve       Size          `yaml:"disk_reserve"`
	Cache             Size          `yaml:"cache"`
}

// Ledger bounds the history that this node keeps. An age of 0 keeps all.
type Ledger struct {
	KeepBlocks time.Duration `yaml:"keep_blocks"`
	KeepEvents time.Duration `yaml:"keep_events"`
	Aliases    []string      `yaml:"aliases"` // the users who act under an alias, or "*"
}

// Audit bounds the audit trail.
type Audit struct {
	Enabled  bool          `yaml:"enabled"`
	MaxSize  Size          `yaml:"max_size"`
	MaxAge   time.Duration `yaml:"max_age"`
	Disclose []string      `yaml:"disclose"`
	Evidence []string      `yaml:"evidence"` // filters of the topics whose payloads get a salted digest
	// AnchorInterval is the time between anchors in the ledger, while there are new records. 0 leaves it to the node.
	AnchorInterval time.Duration `yaml:"anchor_interval"`
}

// Log configures the log, which goes to standard error.
type Log struct {
	Level  slog.Level `yaml:"level"`
	Format string     `yaml:"format" oneof:"text json"`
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
		MaxInflight: l.MaxInflight,
	}
}

// Path resolves a path against the node's directory. An empty one stays empty.
func (c *Config) Path(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(c.Dir, path)
}
