package dtlsmux

// This file bounds what is sent to a connection's new address. A record with a connection id proves who wrote it, but
// not where it came from, and Pion answers to wherever that was (RFC 9146, section 6).

import (
	"net"
	"net/netip"
	"sync"

	"github.com/waybill-broker/waybill/internal/protocol/coap/wire"
)

// Conn is a connection whose handshake is complete. What is written after its client has moved is dropped, beyond
// wire.Allowance for what has come from the new address, until that is verified.
type Conn struct {
	net.Conn
	address *address
}

// HasMoved reports whether the last write was for an address that is not verified.
func (c *Conn) HasMoved() bool {
	a := c.address
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.destination != a.verified
}

// VerifyAddress calls challenge, which writes something that cannot be guessed and reports whether that came back. If
// so, and the client has not moved again meanwhile, its address is verified.
func (c *Conn) VerifyAddress(challenge func() (answered bool)) {
	a := c.address
	a.mu.Lock()
	moves := a.moves
	a.mu.Unlock()
	if !challenge() {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.moves == moves {
		a.verified = a.destination
	}
}

// address follows where one client is.
type address struct {
	mu          sync.Mutex
	verified    netip.AddrPort
	destination netip.AddrPort // of the last write
	moves       int            // how often that has changed
	source      netip.AddrPort // of the last datagram that was not from the verified address
	credit      int            // the bytes that source may still be sent, with their headers
}

func (a *address) noteReceived(from netip.AddrPort, size int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if from == a.verified {
		return
	}
	if from != a.source {
		a.source, a.credit = from, 0
	}
	a.credit += wire.Allowance(size) + wire.UDPHeaders
}

// noteWrite reports whether the datagram may be sent.
func (a *address) noteWrite(to netip.AddrPort, size int) (allowed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if to != a.destination {
		a.destination = to
		a.moves++
	}
	if to == a.verified {
		return true
	}
	if to != a.source || size+wire.UDPHeaders > a.credit {
		return false
	}
	a.credit -= size + wire.UDPHeaders
	return true
}
