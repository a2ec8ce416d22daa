package deliver

// This file decides which addresses clients may make the node dial.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// lookupTimeout bounds the name lookup of Check.
const lookupTimeout = 2 * time.Second

// ErrNotAllowed is the error for an address that the operator has not listed.
var ErrNotAllowed = errors.New("not in ngsi.allowed_targets: ask the node's operator to add it")

var hostName = regexp.MustCompile(`^[a-z0-9_]([a-z0-9_.-]*[a-z0-9_])?$`)

// Target is one entry of the list: a host name or a range of addresses, on one port or on all.
type Target struct {
	name   string
	prefix netip.Prefix
	port   uint16 // 0 is any
}

// ParseTarget reads HOST, HOST:PORT or a CIDR range.
func ParseTarget(text string) (Target, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return Target{prefix: prefix.Masked()}, nil
	}
	var target Target
	host := strings.Trim(text, "[]")
	if name, port, err := net.SplitHostPort(text); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return target, fmt.Errorf("%q is not HOST, HOST:PORT or a range such as 10.0.0.0/8: ports are 1 to 65535", text)
		}
		host, target.port = name, uint16(number)
	}
	if address, err := netip.ParseAddr(host); err == nil {
		address = address.Unmap()
		target.prefix = netip.PrefixFrom(address, address.BitLen())
		return target, nil
	}
	if target.name = canonicalName(host); !hostName.MatchString(target.name) {
		return target, fmt.Errorf("%q is not HOST, HOST:PORT or a range such as 10.0.0.0/8", text)
	}
	return target, nil
}

func canonicalName(host string) string { return strings.TrimSuffix(strings.ToLower(host), ".") }

// Targets is what may be dialled. A listed name may be dialled wherever it points. Any other name may be dialled only at
// a listed address, which is checked as the connection is made, so that it does not matter what the name meant earlier.
type Targets []Target

func (t Target) hasPort(port uint16) bool { return t.port == 0 || t.port == port }

func (targets Targets) hasName(host string, port uint16) bool {
	name := canonicalName(host)
	return name != "" && slices.ContainsFunc(targets, func(t Target) bool { return t.name == name && t.hasPort(port) })
}

func (targets Targets) hasAddress(address netip.Addr, port uint16) bool {
	address = address.Unmap().WithZone("")
	return slices.ContainsFunc(targets, func(t Target) bool { return t.prefix.Contains(address) && t.hasPort(port) })
}

// hasAddresses is false if no address at all is listed for a port. A name need not be looked up then.
func (targets Targets) hasAddresses(port uint16) bool {
	return slices.ContainsFunc(targets, func(t Target) bool { return t.prefix.IsValid() && t.hasPort(port) })
}

// AddressOf returns the HOST:PORT of an http, https or mqtt URL.
func AddressOf(u *url.URL) string {
	port := "80"
	switch u.Scheme {
	case "https":
		port = "443"
	case "mqtt":
		port = "1883"
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
}

func splitAddress(address string) (host string, port uint16, err error) {
	host, portText, err := net.SplitHostPort(address)
	number, portErr := strconv.ParseUint(portText, 10, 16)
	return host, uint16(number), cmp.Or(err, portErr)
}

func notAllowed(address string) error { return fmt.Errorf("%s is %w", address, ErrNotAllowed) }

// Check refuses a HOST:PORT that Dial would refuse now, so that a client learns of it at once. A name that cannot be
// looked up passes, since its host may not have started yet.
func (targets Targets) Check(ctx context.Context, address string) error {
	host, port, err := splitAddress(address)
	if err != nil || targets.hasName(host, port) {
		return err
	}
	if targets.hasAddresses(port) {
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		if len(found) == 0 || slices.ContainsFunc(found, func(a netip.Addr) bool { return targets.hasAddress(a, port) }) {
			return nil
		}
	}
	return notAllowed(address)
}

// Dial connects to a HOST:PORT, if that is allowed.
func (targets Targets) Dial(ctx context.Context, address string) (net.Conn, error) {
	host, port, err := splitAddress(address)
	if err != nil {
		return nil, err
	}
	var dialer net.Dialer
	if !targets.hasName(host, port) {
		if !targets.hasAddresses(port) {
			return nil, notAllowed(address)
		}
		dialer.Control = func(_, dialled string, _ syscall.RawConn) error {
			if to, err := netip.ParseAddrPort(dialled); err != nil || !targets.hasAddress(to.Addr(), to.Port()) {
				return notAllowed(dialled)
			}
			return nil
		}
	}
	return dialer.DialContext(ctx, "tcp", address)
}
