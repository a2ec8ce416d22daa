package load

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"
)

// burstsPerWindow sets the smallest write: a publisher waits until that share of its window is free.
const burstsPerWindow = 4

type publisher struct {
	client   *client
	index    uint32 // among all the generator's publishers
	place    int    // in its group
	audience []*subscriber
	qos      byte

	packets [][]byte // one prebuilt PUBLISH for each topic
	payload int      // their payload's size
	compose func(publisher int, n uint64, stamp string) (topic, payload string)

	written      uint64 // messages, with those that tested the path
	acknowledged uint64 // likewise
	seq          uint32 // of the last counted message
	limit        uint32 // the seq at which it stops
	woken        bool
}

func (g *Generator) addPublisher(c *client, group Group, place int, audience []*subscriber) *publisher {
	p := &publisher{
		client: c, index: uint32(len(g.publishers)), place: place, audience: audience,
		qos: g.spec.QoS, payload: g.spec.Payload, compose: group.Compose, limit: math.MaxUint32,
	}
	for _, topic := range group.Publishers[place].Topics {
		p.packets = append(p.packets, appendPublish(nil, topic, p.qos, make([]byte, p.payload)))
	}
	g.publishers = append(g.publishers, p)
	return p
}

func (g *Generator) wake(p *publisher) {
	if !p.woken {
		p.woken = true
		g.woken = append(g.woken, p)
	}
}

// publish fills the window of each woken publisher with one write.
func (g *Generator) publish() error {
	burst := max(1, g.spec.Window/burstsPerWindow)
	for _, p := range g.woken {
		p.woken = false
		room, left := int64(g.spec.Window-p.ahead()), int64(p.limit-p.seq)
		if g.spec.Lockstep {
			left = min(left, 1-int64(p.written-p.acknowledged))
		}
		if room < min(int64(burst), left) {
			continue
		}
		out, now := g.out[:0], time.Since(g.started)
		for range min(room, left) {
			p.seq++
			out = p.appendMessage(out, stamp{publisher: p.index, seq: p.seq, sent: now})
		}
		if err := g.write(p.client, out); err != nil {
			return fmt.Errorf("client %s at %s: %w", p.client.id, p.client.end.Address, err)
		}
	}
	g.woken = g.woken[:0]
	return nil
}

// ahead is how many messages are still to be acknowledged or to reach the slowest subscriber.
func (p *publisher) ahead() int {
	slowest := p.seq
	for _, s := range p.audience {
		slowest = min(slowest, s.sources[p.place].last)
	}
	if p.qos == 0 {
		return int(p.seq - slowest)
	}
	return max(int(p.seq-slowest), int(p.written-p.acknowledged))
}

func (p *publisher) reachedAll() bool {
	for _, s := range p.audience {
		if !s.sources[p.place].reached {
			return false
		}
	}
	return true
}

func (p *publisher) appendMessage(out []byte, s stamp) []byte {
	var payloadAt int
	if p.compose != nil {
		topic, payload := p.compose(p.place, p.written, s.text())
		out = appendPublish(out, topic, p.qos, []byte(payload))
		payloadAt = len(out) - len(payload)
	} else {
		out = append(out, p.packets[p.written%uint64(len(p.packets))]...)
		payloadAt = len(out) - p.payload
		s.put(out[payloadAt:])
	}
	if p.qos > 0 {
		binary.BigEndian.PutUint16(out[payloadAt-2:], uint16(p.written%MaxWindow)+1)
	}
	p.written++
	return out
}

// handleAcknowledgements consumes the whole packets in b and returns the rest.
func (g *Generator) handleAcknowledgements(p *publisher, b []byte) []byte {
	g.wake(p)
	for {
		_, size := split(b)
		if size == 0 {
			return b
		}
		if b[0] == pubackByte {
			p.acknowledged++
		}
		b = b[size:]
	}
}
