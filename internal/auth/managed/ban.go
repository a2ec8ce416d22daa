package managed

// This file defines bans, and finds the one that applies to a client.

import (
	"net/netip"
	"slices"
	"strings"
	"time"
)

const maxBanReasonSize = 1024

// Ban keeps out one client id, one user, or one address or network. Exactly one of the three is set.
type Ban struct {
	Client  string    `json:"client,omitempty"`
	User    string    `json:"user,omitempty"`
	Address string    `json:"address,omitempty"`
	Until   time.Time `json:"until,omitzero"` // zero if the ban has no end
	Reason  string    `json:"reason,omitempty"`
}

// Subject names what is banned, as in "user ada".
func (b *Ban) Subject() string {
	switch {
	case b.Client != "":
		return "client " + b.Client
	case b.User != "":
		return "user " + b.User
	default:
		return "address " + b.Address
	}
}

// ActiveAt reports whether the ban has not yet ended.
func (b *Ban) ActiveAt(now time.Time) bool { return b.Until.IsZero() || now.Before(b.Until) }

// Normalize checks the ban, and writes its address in the one form under which it is stored.
func (b *Ban) Normalize() error {
	if network, ok := parseNetwork(strings.TrimSpace(b.Address)); ok {
		b.Address = formatNetwork(network)
	}
	return b.check()
}

func (b *Ban) key() string { return b.Subject() }

func (b *Ban) check() error {
	subjects := slices.DeleteFunc([]string{b.Client, b.User, b.Address}, func(subject string) bool { return subject == "" })
	switch {
	case len(subjects) != 1:
		return invalid("a ban names exactly one of client, user and address")
	case len(b.Reason) > maxBanReasonSize:
		return invalid("the reason for a ban is at most %d bytes", maxBanReasonSize)
	case b.Address == "":
		return checkName("banned client or user", subjects[0])
	}
	if _, ok := parseNetwork(b.Address); !ok {
		return invalid("%.100q is neither an IP address nor a network such as 192.0.2.0/24", b.Address)
	}
	return nil
}

func parseNetwork(text string) (network netip.Prefix, ok bool) {
	if addr, err := netip.ParseAddr(text); err == nil {
		addr = addr.Unmap()
		return netip.PrefixFrom(addr, addr.BitLen()), true
	}
	network, err := netip.ParsePrefix(text)
	return network.Masked(), err == nil && !network.Addr().Is4In6()
}

func formatNetwork(network netip.Prefix) string {
	if network.IsSingleIP() {
		return network.Addr().String()
	}
	return network.String()
}

// Ban returns the stored ban with the same subject as the given one, which may have ended, or nil.
func (d *Directory) Ban(subject Ban) *Ban {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.bans[subject.key()]
}

// Bans returns the bans that have not ended, in the order of their subjects.
func (d *Directory) Bans(now time.Time) []*Ban {
	return slices.DeleteFunc(sortedAfter(d, d.bans, ""), func(ban *Ban) bool { return !ban.ActiveAt(now) })
}

// FindBan returns a ban that keeps a client out, or nil. Each argument may be its zero value, which no ban matches.
func (d *Directory) FindBan(clientID, user string, addr netip.Addr) *Ban {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if len(d.bans) == 0 {
		return nil
	}
	subjects := []Ban{{Client: clientID}, {User: user}}
	for bits := range d.bannedPrefixLengths {
		if network, err := addr.Unmap().Prefix(bits); err == nil {
			subjects = append(subjects, Ban{Address: formatNetwork(network)})
		}
	}
	now := time.Now()
	for _, subject := range subjects {
		if ban := d.bans[subject.key()]; ban != nil && ban.ActiveAt(now) {
			return ban
		}
	}
	return nil
}
