package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/internal/mqtt"
)

// Listener is one address on which clients connect.
type Listener struct {
	Address        string `yaml:"address"`
	AllowAnonymous *bool  `yaml:"allow_anonymous"` // nil follows auth.allow_anonymous
}

// Listeners is written as an address, a Listener, or a list of those.
type Listeners []Listener

// Kind is a protocol that clients speak, named as its key under listen.
type Kind string

// The kinds of client listener.
const (
	MQTT  Kind = "mqtt"
	MQTTS Kind = "mqtts"
	WS    Kind = "ws"
	WSS   Kind = "wss"
	HTTP  Kind = "http"
	HTTPS Kind = "https"
	// NGSIv2 is plain HTTP with the API of Orion.
	NGSIv2 Kind = "ngsi"
)

// TLS reports whether the kind is encrypted.
func (k Kind) TLS() bool { return k == MQTTS || k == WSS || k == HTTPS }

// ClientListener is a Listener with its kind and its key in the config.
type ClientListener struct {
	Listener
	Kind Kind
	Key  string
}

// ConnInfo is what the listener knows of every connection.
func (l ClientListener) ConnInfo() mqtt.ConnInfo {
	return mqtt.ConnInfo{Listener: string(l.Kind), Loopback: l.Loopback(), AllowAnonymous: l.AllowAnonymous}
}

// Clients lists the client listeners of every kind.
func (l *Listen) Clients() []ClientListener {
	var all []ClientListener
	add := func(kind Kind, listeners Listeners) {
		for i, listener := range listeners {
			key := "listen." + string(kind)
			if len(listeners) > 1 {
				key = Item(key, i)
			}
			all = append(all, ClientListener{listener, kind, key})
		}
	}
	add(MQTT, l.MQTT)
	add(MQTTS, l.MQTTS)
	add(WS, l.WS)
	add(WSS, l.WSS)
	add(HTTP, l.HTTP)
	add(HTTPS, l.HTTPS)
	add(NGSIv2, l.NGSI)
	return all
}

// Loopback reports whether only this machine can reach the listener. Of host names, only localhost counts.
func (l Listener) Loopback() bool {
	host, _, _ := net.SplitHostPort(l.Address)
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

func checkAddress(address string) error {
	if address == "" {
		return errors.New("it has no address: give one, such as 127.0.0.1:1883")
	}
	if _, err := strconv.ParseUint(address, 10, 16); err == nil {
		return fmt.Errorf("%[1]s is only a port: write 127.0.0.1:%[1]s for this machine, or 0.0.0.0:%[1]s for all", address)
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil || strings.ContainsAny(host, " /") {
		return fmt.Errorf("%q is not an address: write HOST:PORT, such as 127.0.0.1:1883 or \"[::1]:1883\"", address)
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return fmt.Errorf("%q is not a port: ports are 1 to 65535, and 0 picks a free one", port)
	}
	return nil
}
