package load

import (
	"errors"
	"fmt"
	"time"
)

var errStray = errors.New("received a message that was not meant for it")

type subscriber struct {
	first    uint32        // index of its group's first publisher
	sources  []source      // one for each publisher of its group
	composed bool          // stamps are text
	latest   time.Duration // when it had its last counted message, since the generator started
}

// source is what a subscriber has had from one publisher.
type source struct {
	last    uint32
	reached bool
}

func newSubscriber(group Group, first int) *subscriber {
	return &subscriber{first: uint32(first), sources: make([]source, len(group.Publishers)), composed: group.Compose != nil}
}

// handleMessages counts and acknowledges the whole packets in b and returns the rest.
func (g *Generator) handleMessages(c *client, b []byte) ([]byte, error) {
	acks, now := g.out[:0], time.Since(g.started)
	for {
		body, size := split(b)
		if size == 0 {
			return b, g.write(c, acks)
		}
		first := b[0]
		b = b[size:]
		if first&typeMask != publishByte {
			continue
		}
		id, payload, ok := splitPublish(first, body)
		if !ok {
			return nil, errors.New("received a malformed PUBLISH")
		}
		if len(id) > 0 {
			acks = append(acks, pubackByte, 2, id[0], id[1])
		} else if g.spec.QoS > 0 {
			return nil, errors.New("received a QoS 1 message at QoS 0")
		}
		if err := g.count(c.subscriber, payload, now); err != nil {
			return nil, err
		}
	}
}

func (g *Generator) count(s *subscriber, payload []byte, now time.Duration) error {
	mark, ok := readStamp(payload)
	if s.composed {
		mark, ok = findStamp(payload)
	} else if len(payload) != g.spec.Payload {
		return errStray
	}
	place := mark.publisher - s.first
	if !ok || place >= uint32(len(s.sources)) {
		return errStray
	}
	from := &s.sources[place]
	if mark.seq == 0 {
		if !from.reached {
			from.reached = true
			g.unprimed--
		}
		return nil
	}
	if mark.seq != from.last+1 {
		return fmt.Errorf("received message %d after message %d: lost, repeated or out of order", mark.seq, from.last)
	}
	from.last++
	s.latest = now
	g.delivered++
	g.wake(g.publishers[mark.publisher])
	if g.spec.Timed {
		return g.delays.RecordValue(int64(now - mark.sent))
	}
	return nil
}
