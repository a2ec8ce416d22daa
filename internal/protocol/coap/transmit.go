package coap

// This file sends the messages that the server begins, and takes the peer's answers to them.

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/protocol/coap/wire"
)

const (
	// maxRecent is how many notifications back a reset is understood. It covers all since the last confirmable one.
	maxRecent = confirmEvery
	// Message ids are reused in ranges of this many.
	idsInRange = 1 << 12
)

var (
	errReset         = errors.New("the peer rejected the message")
	errNotAcceptable = errors.New("the peer does not accept the message's format")
	errUnanswered    = errors.New("the peer did not answer")
)

// messageIDs gives out the ids of a peer's messages, and none twice within wire.ExchangeLifetime (section 4.4). That
// holds a peer to about 250 messages a second in the long run.
type messageIDs struct {
	first  uint16
	issued uint16
	freeAt []time.Time // for each range that has been used, when it may be used again
	// reserved, unless it is nil, is the last id that was chosen at random. It is passed over.
	reserved *uint16
}

// next returns an id, or else how long to wait for one.
func (m *messageIDs) next(now time.Time) (id uint16, wait time.Duration) {
	index := int(m.issued / idsInRange)
	if index == len(m.freeAt) {
		m.freeAt = append(m.freeAt, time.Time{})
	}
	if m.issued%idsInRange == 0 && now.Before(m.freeAt[index]) {
		return 0, m.freeAt[index].Sub(now)
	}
	m.freeAt[index] = now.Add(wire.ExchangeLifetime)
	m.issued++
	if id = m.first + m.issued; m.reserved != nil && id == *m.reserved {
		return m.next(now)
	}
	return id, 0
}

func (m *messageIDs) tryNext() (id uint16, ok bool) {
	id, wait := m.next(time.Now())
	return id, wait == 0
}

// sentNotification lets a reset end the observation that it is meant for.
type sentNotification struct {
	id          uint16
	observation *observation
}

func (p *peer) awaitID(ctx context.Context) (uint16, error) {
	for {
		p.mu.Lock()
		id, wait := p.ids.next(time.Now())
		p.mu.Unlock()
		if wait == 0 {
			return id, nil
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// sendOnce sends a notification that is not confirmable. encode is called with the lock.
func (p *peer) sendOnce(o *observation, encode func(id uint16) []byte) error {
	id, err := p.awaitID(o.ctx)
	if err != nil {
		return err
	}
	p.mu.Lock()
	p.recent = append(p.recent[max(0, len(p.recent)+1-maxRecent):], sentNotification{id, o})
	datagram := encode(id)
	p.mu.Unlock()
	p.write(datagram)
	return nil
}

// sendConfirmed sends a confirmable message until it is answered (section 4.2). encode is called with the lock, for
// each attempt.
func (p *peer) sendConfirmed(ctx context.Context, encode func(id uint16) []byte) error {
	id, err := p.awaitID(ctx)
	if err != nil {
		return err
	}
	return p.sendConfirmedAs(ctx, id, encode)
}

func (p *peer) sendConfirmedAs(ctx context.Context, id uint16, encode func(id uint16) []byte) error {
	answered := make(chan bool, 1)
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.awaited, id)
	}()
	timeout := p.server.Timing.Ack + rand.N(p.server.Timing.Ack/2)
	for attempt := range 1 + wire.MaxRetransmit {
		if attempt > 0 {
			p.server.retransmissions.Add(1)
		}
		p.mu.Lock()
		p.awaited[id] = answered
		datagram := encode(id)
		p.mu.Unlock()
		p.write(datagram)
		select {
		case acknowledged := <-answered:
			if !acknowledged {
				return errReset
			}
			return nil
		case <-time.After(timeout << attempt):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return errUnanswered
}

// receiveAnswer takes an acknowledgement or a reset.
func (p *peer) receiveAnswer(m *wire.Message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if answered, found := p.awaited[m.ID]; found {
		p.verifiedUntil = time.Now().Add(verifiedLifetime)
		select {
		case answered <- m.Type == wire.Acknowledgement:
		default: // It has been answered before.
		}
		return
	}
	i := slices.IndexFunc(p.recent, func(sent sentNotification) bool { return sent.id == m.ID })
	if i < 0 {
		p.countStrayAnswer()
	}
	if m.Type != wire.Reset || i < 0 {
		return
	}
	if o := p.recent[i].observation; o.ctx.Err() == nil && p.ctx.Err() == nil {
		o.cancel()
		p.requests.Go(o.stop)
	}
}
