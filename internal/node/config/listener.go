package config

// This file has the settings of the client listeners, and their checks.

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// Listener is one address on which clients connect.
type Listener struct {
	// `HOST:PORT` or `unix:PATH`. A listener may be written as just its address.
	Address string `yaml:"address"`
	// Overrides `auth.allow_anonymous`.
	AllowAnonymous *bool `yaml:"allow_anonymous"`

	// Unset, a wildcard address accepts both.
	IPVersion string `yaml:"ip_version" oneof:"4 6"`
	// The addresses or ranges of proxies, which must send a PROXY header.
	ProxyProtocol []Network `yaml:"proxy_protocol"`
	// Replaces the node's TLS settings; the certificate may be left out. It makes an `ngsi` listener HTTPS.
	TLS *TLS `yaml:"tls"`

	// Replaces the node's passwords, managed users and tokens. MQTT and CoAP only.
	PasswordFile string `yaml:"password_file"`
	// Replaces `auth.acl_file`. MQTT and CoAP only.
	ACLFile string `yaml:"acl_file"`
	// A prefix for its clients' topics. MQTT only.
	MountPoint string `yaml:"mount_point"`
	// The most open connections. MQTT and CoAP only.
	MaxConnections uint32 `yaml:"max_connections"`
}

// Network is a range of IP addresses, written as 10.0.0.0/8 or as one address.
type Network string

// Prefix parses the range.
func (n Network) Prefix() (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(string(n)); err == nil {
		return addr.Prefix(addr.BitLen())
	}
	return netip.ParsePrefix(string(n))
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
	// NGSIv2 is the API of Orion, over HTTPS if the listener has TLS settings of its own.
	NGSIv2 Kind = "ngsi"
	CoAP   Kind = "coap"
	CoAPS  Kind = "coaps"
)

// TLS reports whether the kind is encrypted.
func (k Kind) TLS() bool { return k == MQTTS || k == WSS || k == HTTPS || k == CoAPS }

// UDP reports whether the kind takes datagrams.
func (k Kind) UDP() bool { return k == CoAP || k == CoAPS }

// ClientListener is a Listener with its kind and its key in the config.
type ClientListener struct {
	Listener
	Kind Kind
	Key  string
}

// Encrypted reports whether the listener's clients speak TLS.
func (l ClientListener) Encrypted() bool { return l.Kind.TLS() || l.Kind == NGSIv2 && l.TLS != nil }

// ConnInfo is what the listener knows of every connection.
func (l ClientListener) ConnInfo() mqtt.ConnInfo {
	return mqtt.ConnInfo{
		Listener: string(l.Kind), Loopback: l.Loopback(), AllowAnonymous: l.AllowAnonymous,
		ListenerID: l.ID(), MountPoint: l.MountPoint, MaxConnections: int(l.MaxConnections),
	}
}

// ID names a listener that has settings of its own, and is "" for any other. Sessions store it, so it is the address,
// which stays the same when listeners are added or reordered.
func (l ClientListener) ID() string {
	switch {
	case l.TLS == nil && l.PasswordFile == "" && l.ACLFile == "" && l.MaxConnections == 0:
		return ""
	case strings.HasSuffix(l.Address, ":0"): // Several may have this address.
		return l.Key
	default:
		return l.socketName()
	}
}

// socketName tells a UDP address from the same one for TCP, which another listener may have.
func (l ClientListener) socketName() string {
	if l.Kind.UDP() {
		return "udp:" + l.Address
	}
	return l.Address
}

// UnixPath returns the path of an address that is written as unix:PATH.
func (l Listener) UnixPath() (path string, isUnix bool) { return strings.CutPrefix(l.Address, "unix:") }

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
	add(CoAP, l.CoAP)
	add(CoAPS, l.CoAPS)
	return all
}

// Loopback reports whether only this machine can reach the listener. Of host names, only localhost counts.
// A proxy brings clients from anywhere.
func (l Listener) Loopback() bool {
	if len(l.ProxyProtocol) > 0 {
		return false
	}
	if _, isUnix := l.UnixPath(); isUnix {
		return true
	}
	host, _, _ := net.SplitHostPort(l.Address)
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

func (c *Config) checkListenerSettings(l ClientListener) error {
	var errs []error
	refuseIf := func(wrong bool, name, problem string) {
		if wrong {
			errs = append(errs, c.Errorf(l.Key+"."+name, "%s", problem))
		}
	}
	const onlyMQTT = "this is only for mqtt, mqtts, ws and wss listeners"
	const onlyMQTTOrCoAP = "this is only for mqtt, mqtts, ws, wss, coap and coaps listeners"
	servesMQTT := l.Kind == MQTT || l.Kind == MQTTS || l.Kind == WS || l.Kind == WSS
	servesHTTP := !servesMQTT && !l.Kind.UDP()
	path, isUnix := l.UnixPath()
	refuseIf(!servesMQTT && isUnix, "address", onlyMQTT)
	refuseIf(servesHTTP && l.PasswordFile != "", "password_file", onlyMQTTOrCoAP)
	refuseIf(servesHTTP && l.ACLFile != "", "acl_file", onlyMQTTOrCoAP)
	refuseIf(!servesMQTT && l.MountPoint != "", "mount_point", onlyMQTT)
	refuseIf(servesHTTP && l.MaxConnections != 0, "max_connections", onlyMQTTOrCoAP)
	refuseIf(l.Kind.UDP() && len(l.ProxyProtocol) > 0, "proxy_protocol", "this is only for TCP: have the balancer keep each datagram's source address")
	refuseIf(isUnix && path == "", "address", "this needs a path, as in unix:/run/waybill/mqtt.sock")
	refuseIf(isUnix && len(l.ProxyProtocol) > 0, "proxy_protocol", "proxies are known by their IP addresses: give this listener a TCP address")
	refuseIf(l.TLS != nil && !l.Encrypted(), "tls", "this listener is not encrypted: move it to listen.mqtts, wss, https or coaps")
	refuseIf(l.MountPoint != "" && !IsMountPoint(l.MountPoint), "mount_point", "write it as site/a/, with a slash at the end, no wildcard, and no $ in front")
	refuseIf(!l.hasIPVersion(), "ip_version", "the address is not of this IP version: write 0.0.0.0:PORT for 4, or \"[::]:PORT\" for 6")
	for _, network := range l.ProxyProtocol {
		_, err := network.Prefix()
		refuseIf(err != nil, "proxy_protocol", fmt.Sprintf("%q is not a proxy's address: write it as 10.0.0.7 or 10.0.0.0/24", network))
	}
	return errors.Join(errs...)
}

// hasIPVersion reports whether the address can be bound with IPVersion.
func (l Listener) hasIPVersion() bool {
	address, err := netip.ParseAddrPort(l.Address)
	return err != nil || l.IPVersion == "" || address.Addr().Unmap().Is4() == (l.IPVersion == "4")
}

// IsMountPoint reports whether a text can stand before every topic and filter.
func IsMountPoint(text string) bool {
	return topic.CheckName(text) == nil && strings.HasSuffix(text, "/") && !strings.HasPrefix(text, "$")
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
