package config

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// Bridge is a connection that this node makes to another MQTT broker. Its paths go through Config.Path.
// A zero or nil field has the default that its comment names.
type Bridge struct {
	// A unique name.
	Name string `yaml:"name"`
	// `mqtt://`, `mqtts://`, `ws://` or `wss://` URLs, tried in order.
	URL []string `yaml:"url"`
	// Stay with a later URL when the first is back.
	RoundRobin bool `yaml:"round_robin"`
	// The source IP address.
	BindAddress string `yaml:"bind_address"`

	// The MQTT version. Default: 3.1.1.
	Protocol string `yaml:"protocol" oneof:"3.1 3.1.1 5"`
	// The client id at the remote broker. Default: the name and a hash of the node's key.
	ClientID string `yaml:"client_id"`
	// The remote user name.
	User string `yaml:"user"`
	// A file with only the password.
	PasswordFile string `yaml:"password_file"`
	// The TLS settings for encrypted URLs.
	TLS ClientTLS `yaml:"tls"`
	// The remote broker keeps nothing while the bridge is down.
	CleanStart bool `yaml:"clean_start"`
	// The MQTT keep-alive. Default: 60s.
	KeepAlive time.Duration `yaml:"keepalive"`
	// The first delay before reconnecting. Default: 1s.
	RetryMin time.Duration `yaml:"retry_min"`
	// The longest such delay. Default: 30s.
	RetryMax time.Duration `yaml:"retry_max"`

	// What crosses the bridge.
	Topics []BridgeTopic `yaml:"topics"`
	// The user whose permissions it has here. Default: all its topics.
	LocalUser string `yaml:"local_user"`

	// Which brokers are told whether it is up. Default: local.
	State string `yaml:"state" oneof:"local both off"`
	// Where that state is retained. Default: `$SYS/broker/connection/CLIENT_ID/state`.
	StateTopic string `yaml:"state_topic"`

	// Before MQTT 5, identify as a bridge. Default: true.
	BridgeBit *bool `yaml:"bridge_bit"`
	// Send the retain flag. Default: true.
	Retain *bool `yaml:"retain"`
	// The highest QoS, both ways. Default: 2.
	MaxQoS *uint8 `yaml:"max_qos"`
	// Outgoing messages a second. Default: unlimited.
	MaxRate float64 `yaml:"max_rate"`
	// Unacknowledged outgoing messages. Default: 1024.
	MaxInflight uint16 `yaml:"max_inflight"`
	// The largest outgoing packet. Default: unlimited.
	MaxPacketSize Size `yaml:"max_packet_size"`
}

// BridgeTopic is a set of topics that cross a bridge. They match LocalPrefix+Filter here, and RemotePrefix+Filter there.
type BridgeTopic struct {
	// A topic filter.
	Filter string `yaml:"filter"`
	// Which way messages travel. Default: out.
	Direction string `yaml:"direction" oneof:"out in both"`
	// The QoS with which they cross. Default: 1.
	QoS *uint8 `yaml:"qos"`
	// The prefix of those topics on this node.
	LocalPrefix string `yaml:"local_prefix"`
	// Their prefix on the remote broker.
	RemotePrefix string `yaml:"remote_prefix"`
}

func (c *Config) checkBridges() error {
	var errs []error
	names := map[string]bool{}
	for i := range c.Bridges {
		b, key := &c.Bridges[i], Item("bridges", i)
		errs = append(errs, c.checkOutboundName(key, b.Name, names), c.checkBridgeConnection(key, b), c.checkRetry(key, b.RetryMin, b.RetryMax))
		if len(b.Topics) == 0 {
			errs = append(errs, c.Errorf(key+".topics", `nothing would cross this bridge: list topics, such as [{filter: "dock/#", direction: out}]`))
		}
		for j, t := range b.Topics {
			if err := t.check(); err != nil {
				errs = append(errs, c.Errorf(Item(key+".topics", j), "%w", err))
			}
		}
	}
	return errors.Join(errs...)
}

func (c *Config) checkBridgeConnection(key string, b *Bridge) error {
	errs := []error{c.checkOutboundURLs(key, b.URL, &b.TLS, "mqtts://broker.example:8883", []string{"mqtt", "ws"}, []string{"mqtts", "wss"})}
	refuseIf := func(wrong bool, name, problem string) {
		if wrong {
			errs = append(errs, c.Errorf(key+"."+name, "%s", problem))
		}
	}
	_, bindErr := netip.ParseAddr(b.BindAddress)
	refuseIf(b.BindAddress != "" && bindErr != nil, "bind_address", "this must be an IP address of this machine, without a port")
	refuseIf(b.PasswordFile != "" && b.User == "" && b.Protocol != "5", "password_file", "before MQTT 5 a password needs a user name: set user")
	refuseIf(len(b.ClientID) > topic.MaxLength || len(b.User) > topic.MaxLength, "client_id", "a client id and a user name have at most 65,535 bytes")
	refuseIf(b.KeepAlive != 0 && (b.KeepAlive < time.Second || b.KeepAlive > 18*time.Hour), "keepalive", "this must be from 1s to 18h")
	refuseIf(b.MaxQoS != nil && *b.MaxQoS > 2, "max_qos", "a QoS is 0, 1 or 2")
	refuseIf(b.MaxRate != 0 && b.MaxRate < 0.001, "max_rate", "this is messages a second, from 0.001 up: leave it out for no limit")
	if err := topic.CheckName(b.StateTopic); b.StateTopic != "" && err != nil {
		errs = append(errs, c.Errorf(key+".state_topic", "%w", err))
	}
	return errors.Join(errs...)
}

func (t *BridgeTopic) check() error {
	switch {
	case t.QoS != nil && *t.QoS > 2:
		return errors.New("a QoS is 0, 1 or 2")
	case t.Filter == "" && (t.LocalPrefix == "" || t.RemotePrefix == ""):
		return errors.New("this needs a filter or, to map one topic to another, both local_prefix and remote_prefix")
	case strings.ContainsAny(t.LocalPrefix+t.RemotePrefix, "+#"):
		return errors.New("a prefix cannot hold the wildcards + and #: put them in the filter")
	}
	for _, filter := range []string{t.LocalPrefix + t.Filter, t.RemotePrefix + t.Filter} {
		if err := errors.Join(topic.CheckFilter(filter), topic.CheckCharacters(filter)); err != nil {
			return fmt.Errorf("%q: %w", filter, err)
		}
	}
	return nil
}
