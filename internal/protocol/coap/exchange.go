package coap

// This file remembers a peer's requests and their answers, so that a retransmission is never carried out (section 4.5).

import (
	"time"

	"github.com/waybill-broker/waybill/internal/protocol/coap/wire"
)

const (
	// exchangeBytes is about the memory of an exchange without its answer.
	exchangeBytes = 160
	// maxExchanges is the number of message ids. A peer that sends more within their lifetime is using ids again.
	maxExchanges = 1 << 16
	// maxUnverifiedExchanges is how many an address may have before it is asked to verify itself.
	maxUnverifiedExchanges = 4096
)

// exchangeKey is a request's message id. One that came inside an acknowledgement has an id of ours, not of the peer's.
type exchangeKey struct {
	id     uint16
	isOurs bool
}

func (in *incoming) key() exchangeKey { return exchangeKey{in.ID, in.Type == wire.Acknowledgement} }

// exchange is one request of a peer.
type exchange struct {
	key exchangeKey
	// digest is that of the datagram, which a retransmission repeats exactly. A device that has restarted may use an
	// id again for another request.
	digest  uint32
	blocked bool   // the request was challenged, and another has taken its place
	answer  []byte // nil while there is none, and for a request that is not confirmable
	expires time.Time
	budget  *budget
	bytes   int // taken from it
}

// exchanges are those of one peer. The zero value is empty.
type exchanges struct {
	byKey    map[exchangeKey]*exchange
	kept     []*exchange // those that are finished, the oldest first
	blocked  int         // how many of them are
	lastRead *exchange   // see keepRead
}

// find returns the exchange of which a request is a retransmission, or nil.
func (e *exchanges) find(in *incoming) *exchange {
	x := e.byKey[in.key()]
	if x == nil || x.digest != in.digest {
		return nil
	}
	return x
}

// begin returns nil if the budget has no room for so many bytes.
func (e *exchanges) begin(key exchangeKey, digest uint32, from *budget, bytes int) *exchange {
	if !from.take(bytes) {
		return nil
	}
	if e.byKey == nil {
		e.byKey = map[exchangeKey]*exchange{}
	}
	x := &exchange{key: key, digest: digest, budget: from, bytes: bytes}
	e.byKey[key] = x
	return x
}

// block has a request that was challenged ignored from now on.
func (e *exchanges) block(request challenged, from *budget) {
	key := exchangeKey{id: request.id}
	if x := e.byKey[key]; x != nil && x.blocked && x.digest == request.digest {
		return
	}
	if x := e.begin(key, request.digest, from, exchangeBytes); x != nil {
		x.blocked = true
		e.blocked++
		e.keep(x, nil)
	}
}

// keep remembers an exchange for as long as its request may come again.
func (e *exchanges) keep(x *exchange, answer []byte) {
	x.finish(answer)
	if len(e.kept) >= maxExchanges {
		e.forgetOldest()
	}
	e.kept = append(e.kept, x)
}

// keepRead remembers an exchange only until the next read. Reads can be repeated, except that of a body's last block.
func (e *exchanges) keepRead(x *exchange, answer []byte) {
	x.finish(answer)
	e.forgetRead()
	e.lastRead = x
}

// finish gives back the memory of the request, which was reckoned to be more than that of any answer.
func (x *exchange) finish(answer []byte) {
	bytes := exchangeBytes + len(answer)
	x.budget.give(x.bytes - bytes)
	x.answer, x.bytes, x.expires = answer, bytes, time.Now().Add(wire.ExchangeLifetime)
}

func (e *exchanges) forget(x *exchange) {
	x.budget.give(x.bytes)
	if x.blocked {
		e.blocked--
	}
	if e.byKey[x.key] == x {
		delete(e.byKey, x.key)
	}
}

func (e *exchanges) forgetOldest() {
	e.forget(e.kept[0])
	e.kept[0], e.kept = nil, e.kept[1:]
}

func (e *exchanges) forgetRead() {
	if e.lastRead != nil {
		e.forget(e.lastRead)
		e.lastRead = nil
	}
}

// remembersAnswers reports whether a request that must not be repeated has been carried out lately.
func (e *exchanges) remembersAnswers() bool { return len(e.kept) > e.blocked }

func (e *exchanges) expire(now time.Time) {
	for len(e.kept) > 0 && now.After(e.kept[0].expires) {
		e.forgetOldest()
	}
	if e.lastRead != nil && now.After(e.lastRead.expires) {
		e.forgetRead()
	}
}

func (e *exchanges) clear() {
	for len(e.kept) > 0 {
		e.forgetOldest()
	}
	e.forgetRead()
}
