package config

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// Bridge is a connection that this node makes to another MQTT broker. Its paths go through Config.Path.
// A zero or nil field has the default that its comment names.
type Bridge struct {
	Name        string   `yaml:"name"`
	URL         []string `yaml:"url"`          // tried in order
	RoundRobin  bool     `yaml:"round_robin"`  // stay with a later URL, and do not return to the first when that is back
	BindAddress string   `yaml:"bind_address"` // the source IP address; any

	Protocol     string        `yaml:"protocol" oneof:"3.1 3.1.1 5"` // 3.1.1
	ClientID     string        `yaml:"client_id"`                    // at the remote broker; made from Name and the node's key
	User         string        `yaml:"user"`
	PasswordFile string        `yaml:"password_file"` // holds the password alone
	TLS          ClientTLS     `yaml:"tls"`
	CleanStart   bool          `yaml:"clean_start"` // the remote broker keeps nothing while the bridge is down
	KeepAlive    time.Duration `yaml:"keepalive"`   // 60s
	RetryMin     time.Duration `yaml:"retry_min"`   // 1s
	RetryMax     time.Duration `yaml:"retry_max"`   // 30s

	Topics    []BridgeTopic `yaml:"topics"`
	LocalUser string        `yaml:"local_user"` // whose rights it has here; without one, it may use all of its Topics

	State      string `yaml:"state" oneof:"local both off"` // which brokers are told whether it is up; local
	StateTopic string `yaml:"state_topic"`                  // $SYS/broker/connection/CLIENT_ID/state

	// These are for remote brokers that take less than MQTT allows.
	BridgeBit     *bool   `yaml:"bridge_bit"`      // true
	Retain        *bool   `yaml:"retain"`          // true; false clears the flag on what goes out
	MaxQoS        *uint8  `yaml:"max_qos"`         // 2
	MaxRate       float64 `yaml:"max_rate"`        // messages a second; no limit
	MaxInflight   uint16  `yaml:"max_inflight"`    // 1024
	MaxPacketSize Size    `yaml:"max_packet_size"` // no limit
}

// BridgeTopic is a set of topics that cross a bridge. They match LocalPrefix+Filter here, and RemotePrefix+Filter there.
type BridgeTopic struct {
	Filter       string `yaml:"filter"`
	Direction    string `yaml:"direction" oneof:"out in both"` // out
	QoS          *uint8 `yaml:"qos"`                           // 1
	LocalPrefix  string `yaml:"local_prefix"`
	RemotePrefix string `yaml:"remote_prefix"`
}

// ClientTLS is for a connection that this node makes. Its paths go through Config.Path.
type ClientTLS struct {
	CA         string   `yaml:"ca"` // a PEM file, or a directory of them; without it, the system's authorities
	Cert       string   `yaml:"cert"`
	Key        string   `yaml:"key"`
	ALPN       []string `yaml:"alpn"`
	ServerName string   `yaml:"server_name"` // the name that the certificate must have, if that is not the URL's host
	// SkipNameCheck accepts a certificate for any name, as long as the authority has signed it.
	SkipNameCheck bool   `yaml:"skip_name_check"`
	MinVersion    string `yaml:"min_version" oneof:"1.2 1.3"`
}

func (t *ClientTLS) isSet() bool {
	return t.CA != "" || t.Cert != "" || t.Key != "" || len(t.ALPN) > 0 || t.ServerName != "" || t.SkipNameCheck || t.MinVersion != ""
}

// outboundName is the name of a bridge or a webhook, which becomes a level of topics and a part of client ids.
var outboundName = regexp.MustCompile(`^[\pL\pN_.-]{1,64}$`)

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

func (c *Config) checkOutboundName(key, name string, taken map[string]bool) error {
	switch {
	case !outboundName.MatchString(name):
		return c.Errorf(key+".name", "this needs a name of up to 64 letters, digits, dots, dashes and underscores")
	case taken[name]:
		return c.Errorf(key+".name", "%s is the name of an earlier one too: give each its own", name)
	}
	taken[name] = true
	return nil
}

// checkOutboundURLs does not quote a URL, because that may hold a secret.
func (c *Config) checkOutboundURLs(key string, urls []string, tls *ClientTLS, example string, plain, encrypted []string) error {
	if len(urls) == 0 {
		return c.Errorf(key+".url", "this needs a URL, such as %s", example)
	}
	schemes, anyEncrypted := slices.Concat(plain, encrypted), false
	for _, text := range urls {
		u, err := url.Parse(text)
		switch {
		case err != nil || u.Hostname() == "" || !slices.Contains(schemes, u.Scheme):
			return c.Errorf(key+".url", "this is not a URL with one of the schemes %s: write it as %s", strings.Join(schemes, ", "), example)
		case u.User != nil && !strings.HasPrefix(u.Scheme, "http"):
			return c.Errorf(key+".url", "a login does not go in the URL: set user and password_file")
		case u.Port() != "" && checkAddress(u.Host) != nil:
			return c.Errorf(key+".url", "%w", checkAddress(u.Host))
		}
		anyEncrypted = anyEncrypted || slices.Contains(encrypted, u.Scheme)
	}
	switch {
	case tls.isSet() && !anyEncrypted:
		return c.Errorf(key+".tls", "the URL is not encrypted: start it with %s://, or remove tls", encrypted[0])
	case (tls.Cert == "") != (tls.Key == ""):
		return c.Errorf(key+".tls", "a client certificate needs both cert and key")
	}
	return nil
}

func (c *Config) checkRetry(key string, shortest, longest time.Duration) error {
	if longest != 0 && shortest > longest {
		return c.Errorf(key+".retry_min", "this is longer than retry_max: lower it, or raise that")
	}
	return nil
}
