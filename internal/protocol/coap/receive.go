package coap

// This file takes a peer's messages, has its requests handled in order, and sends their answers.

import (
	"math/rand/v2"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/plgd-dev/go-coap/v3/message/codes"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/protocol/coap/wire"
)

const (
	// maxUnanswered is how many requests of one peer may wait for their turn or for the disk. Further ones are dropped,
	// so a confirmable one is sent again.
	maxUnanswered = 1024
	// requestBytes is about the memory of a request beside its datagram, with a goroutine that waits for the disk.
	requestBytes = 8 << 10
)

// incoming is a message from a peer.
type incoming struct {
	*wire.Message
	size   int
	digest uint32

	// These are set for a request once it is accepted.
	exchange *exchange
	verified bool
}

func newIncoming(m *wire.Message, datagram []byte) *incoming {
	return &incoming{Message: m, size: len(datagram), digest: uint32(xxhash.Sum64(datagram))}
}

// memory says for how long a reply is kept, to answer retransmissions with.
type memory byte

const (
	keepAlways memory = iota
	keepUntilNextRead
	keepNever // nothing was carried out
)

// reply is the outcome of a request.
type reply struct {
	response *wire.Message
	memory   memory
	// after is what the response must wait for, as a PUBACK would. If that fails, the response is not sent.
	after broker.Result
	// then, unless it is nil, is called when the response has left.
	then func()
}

func (p *peer) receive(in *incoming) {
	if in.Type == wire.Acknowledgement || in.Type == wire.Reset {
		p.receiveAnswer(in.Message)
	}
	if !in.IsRequest() {
		return
	}
	answer, refusal := p.accept(in)
	if answer != nil {
		p.write(answer)
	} else if refusal != nil {
		in.answerWithoutState(p.write, refusal)
	}
}

// accept puts a new request in the inbox. Otherwise it may return the earlier answer, or a refusal.
func (p *peer) accept(in *incoming) (answer []byte, refusal *wire.Message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.server
	in.verified = p.isVerified()
	if earlier := p.exchanges.find(in); earlier != nil {
		s.duplicates.Add(1)
		if !in.verified && len(earlier.answer) > in.allowance() {
			return nil, s.challenge(in, p.info.Remote, "the answer is large")
		}
		return earlier.answer, nil
	}
	if p.ctx.Err() != nil || s.closing.Load() || p.unanswered >= maxUnanswered {
		s.dropped.Add(1)
		return nil, nil
	}
	switch {
	case in.verified:
		in.exchange = p.exchanges.begin(in.key(), in.digest, &s.verified, requestBytes+in.size)
	case len(p.exchanges.kept)+p.unanswered < maxUnverifiedExchanges:
		in.exchange = p.exchanges.begin(in.key(), in.digest, &s.unverified, requestBytes+in.size)
	}
	if in.exchange == nil && in.verified {
		s.dropped.Add(1)
		return nil, unavailable("too many CoAP requests have come lately; try again shortly")
	}
	if in.exchange == nil {
		return nil, s.challenge(in, p.info.Remote, "too many requests")
	}
	p.unanswered++
	s.unanswered.Add(1)
	p.inbox = append(p.inbox, in)
	if !p.working {
		p.working = true
		p.requests.Go(p.work)
	}
	return nil, nil
}

// work handles the requests of the inbox. It does not wait for the disk, so that a peer's messages share commits.
func (p *peer) work() {
	for in := p.nextRequest(); in != nil; in = p.nextRequest() {
		if p.ctx.Err() != nil {
			p.answer(in, reply{memory: keepNever})
			continue
		}
		r := p.handle(in)
		if r.then == nil && (r.after.Commit != 0 || len(r.after.Full) > 0) {
			p.requests.Go(func() { p.answerWhenDue(in, r) })
		} else {
			p.answerWhenDue(in, r)
		}
	}
}

func (p *peer) nextRequest() (in *incoming) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.inbox) == 0 {
		p.inbox, p.working = nil, false
		return nil
	}
	in, p.inbox[0], p.inbox = p.inbox[0], nil, p.inbox[1:]
	return in
}

// answerWhenDue sends no empty acknowledgement ahead of the response, since a client would take that for the promise.
func (p *peer) answerWhenDue(in *incoming, r reply) {
	if p.server.Broker.Wait(p.ctx, r.after) != nil {
		r.response = nil
	}
	p.answer(in, r)
	if r.then != nil {
		r.then()
	}
}

func (p *peer) answer(in *incoming, r reply) {
	p.mu.Lock()
	var datagram []byte
	if r.response != nil {
		datagram = in.encodeAnswer(r.response, p.ids.tryNext)
	}
	remembered := datagram
	if in.Type != wire.Confirmable {
		remembered = nil
	}
	switch r.memory {
	case keepAlways:
		p.exchanges.keep(in.exchange, remembered)
	case keepUntilNextRead:
		p.exchanges.keepRead(in.exchange, remembered)
	case keepNever:
		p.exchanges.forget(in.exchange)
	}
	p.unanswered--
	p.mu.Unlock()
	if datagram != nil {
		p.write(datagram)
	}
	p.server.unanswered.Add(-1)
}

func (in *incoming) answerWithoutState(write output, response *wire.Message) {
	if datagram := in.encodeAnswer(response, func() (uint16, bool) { return uint16(rand.Uint32()), true }); datagram != nil {
		write(datagram)
	}
}

// encodeAnswer returns nil if nothing is to be sent. It is the one place where a response is encoded, and holds the
// bound for unverified addresses by shortening the text of an error. A larger success never gets this far.
func (in *incoming) encodeAnswer(response *wire.Message, newID func() (id uint16, ok bool)) []byte {
	unwanted := in.NoResponse != nil && *in.NoResponse&(1<<(response.Class()-1)) != 0
	response.Token = in.Token
	switch {
	case in.Type == wire.Confirmable && unwanted:
		return wire.Empty(wire.Acknowledgement, in.ID)
	case in.Type == wire.Confirmable:
		response.Type, response.ID = wire.Acknowledgement, in.ID
	case unwanted:
		return nil
	default:
		id, ok := newID()
		if !ok {
			return nil
		}
		response.Type, response.ID = wire.NonConfirmable, id
	}
	datagram := response.Encode()
	excess := len(datagram) - in.allowance()
	switch {
	case in.verified || excess <= 0:
		return datagram
	case response.Code < codes.BadRequest || excess > len(response.Payload):
		return nil
	}
	response.Payload = []byte(strings.ToValidUTF8(string(response.Payload[:len(response.Payload)-excess]), ""))
	return response.Encode()
}
