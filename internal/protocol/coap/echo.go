package coap

// This file verifies addresses with the Echo option (RFC 9175, section 2.4), and bounds what the others are sent.

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"net/netip"
	"time"

	"github.com/plgd-dev/go-coap/v3/message/codes"

	"github.com/waybill-broker/waybill/internal/protocol/coap/wire"
)

const (
	// echoLifetime covers all the retransmissions of the request that returns a value.
	echoLifetime = time.Minute
	// verifiedLifetime is how long an address stays verified after it has returned a value, or answered a notification.
	verifiedLifetime = 10 * time.Minute

	echoFactsSize = 4 + 2 + 4
	echoMACSize   = 8
)

// echoes makes and checks Echo values, and keeps no state. A value is
//
//	seconds since start (4) | id (2) and digest (4) of the challenged request | MAC of those and the address (8)
type echoes struct {
	key   []byte
	start time.Time
}

// challenged names the request that an Echo value was issued for.
type challenged struct {
	id     uint16
	digest uint32
}

func (e echoes) issue(request challenged, to netip.AddrPort, now time.Time) []byte {
	facts := binary.BigEndian.AppendUint32(nil, uint32(now.Sub(e.start)/time.Second))
	facts = binary.BigEndian.AppendUint16(facts, request.id)
	facts = binary.BigEndian.AppendUint32(facts, request.digest)
	return append(facts, e.mac(facts, to)...)
}

func (e echoes) check(value []byte, from netip.AddrPort, now time.Time) (request challenged, valid bool) {
	if len(value) != echoFactsSize+echoMACSize || !hmac.Equal(value[echoFactsSize:], e.mac(value[:echoFactsSize], from)) {
		return request, false
	}
	issued := e.start.Add(time.Duration(binary.BigEndian.Uint32(value)) * time.Second)
	return challenged{binary.BigEndian.Uint16(value[4:]), binary.BigEndian.Uint32(value[6:])}, now.Sub(issued) <= echoLifetime
}

func (e echoes) mac(facts []byte, address netip.AddrPort) []byte {
	mac := hmac.New(sha256.New, e.key)
	mac.Write(facts)
	mac.Write(address.AppendTo(nil))
	return mac.Sum(nil)[:echoMACSize]
}

// challenge asks a client to repeat a request with an Echo value. The request has not been carried out.
func (s *Server) challenge(in *incoming, to netip.AddrPort, why string) *wire.Message {
	s.challenges.Add(1)
	response := failure(codes.Unauthorized, "repeat with Echo (RFC 9175): %s", why)
	response.Echo = s.echo.issue(challenged{in.ID, in.digest}, to, time.Now())
	return response
}

// allowance is the size of the largest answer that the request may get if its address is not verified.
func (in *incoming) allowance() int { return wire.Allowance(in.size) }
