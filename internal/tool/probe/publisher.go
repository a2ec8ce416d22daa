package probe

// The sender's half of MQTT's QoS (section 4.3), as a device keeps it.

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt/packet"
)

const (
	packetIDs  = 65535
	topicAlias = 1
)

var errNoAliases = errors.New("the broker allows no topic aliases")

type publisher struct {
	*client
	setting  setting
	tally    *tally
	limit    int      // on flights, of our own
	window   int      // the same, or the broker's if lower
	flights  []flight // in the order of publishing
	started  int      // flights so far, which gives each its packet id
	aliasSet bool     // on this connection
}

// flight is a message that the broker has yet to acknowledge.
type flight struct {
	number   int
	id       uint16
	written  bool // so a further PUBLISH is a duplicate
	released bool // PUBREC is in, so PUBREL is what goes again
}

// connected sends again all that is unacknowledged [MQTT-4.4.0-1].
func (p *publisher) connected() error {
	w := p.conn.welcome
	switch size := p.delivery(flight{number: 1}).Size(p.hello.version); {
	case w.maxQoS < p.setting.qos:
		return cappedError(w.maxQoS)
	case int64(size) > int64(w.maxPacket):
		return fmt.Errorf("the broker takes packets of at most %d bytes, and a payload of %d makes one of %d: lower --size", w.maxPacket, p.setting.size, size)
	case p.setting.alias && w.aliases == 0:
		return errNoAliases
	}
	p.window, p.aliasSet = min(p.limit, int(w.receiveMaximum)), false
	p.transmit(p.flights)
	return nil
}

func cappedError(most byte) error {
	return fmt.Errorf("the broker caps QoS at %d: pass --qos %s to measure what it has", most, []string{"0", "0,1"}[most])
}

func (p *publisher) hasRoom() bool { return len(p.flights) < p.window }

// idle reports whether both MQTT and TCP have had all their acknowledgements.
func (p *publisher) idle() bool { return len(p.flights) == 0 && !p.dialer.Meter.Read().Sending }

// publish sends a message. While offline it keeps one of QoS 1 or 2 for later, and loses one of QoS 0.
func (p *publisher) publish(number int) {
	fresh := []flight{{number: number, id: uint16(p.started%packetIDs) + 1}}
	p.started++
	p.transmit(fresh)
	if p.setting.qos > 0 {
		p.flights = append(p.flights, fresh...)
	}
}

// transmit sends the next packet of each flight, in one write.
func (p *publisher) transmit(flights []flight) {
	if p.conn == nil || len(flights) == 0 {
		return
	}
	var out []byte
	sizes := make([]int, len(flights))
	for i, f := range flights {
		start := len(out)
		if f.released {
			out = append(out, p.acknowledgement(packet.TypePubrel, f.id)...)
		} else {
			out, p.aliasSet = p.delivery(f).Append(out, p.hello.version), true
		}
		sizes[i], flights[i].written = len(out)-start, true // Even a failed write may reach the broker.
	}
	if p.send(out) {
		for i, f := range flights {
			p.tally.carried(f.number, sizes[i])
		}
	}
}

func (p *publisher) delivery(f flight) *packet.Delivery {
	s := p.setting
	d := &packet.Delivery{Topic: s.topic, Payload: p.tally.payload(f.number), QoS: s.qos, ID: f.id, Dup: f.written}
	if s.once && f.number != endMark {
		id := f.number
		if s.sameID {
			id = 1
		}
		d.Topic = "$once/" + strconv.FormatInt(int64(id), 36) + "/" + s.topic
	}
	if s.alias {
		if d.TopicAlias = topicAlias; p.aliasSet {
			d.Topic = ""
		}
	}
	return d
}

func (p *publisher) receive(f packet.Frame, size int, at time.Time) error {
	if t := f.Type(); t != packet.TypePuback && t != packet.TypePubrec && t != packet.TypePubcomp {
		return nil
	}
	var ack packet.Ack
	if err := ack.Decode(f, p.hello.version); err != nil {
		return fmt.Errorf("the broker sent a malformed acknowledgement: %w", err)
	}
	i := slices.IndexFunc(p.flights, func(f flight) bool { return f.id == ack.ID })
	if i < 0 {
		return nil
	}
	// A PUBCOMP may say that the id is unknown: the first one was lost with a connection.
	if ack.Reason.Failed() && ack.Type != packet.TypePubcomp {
		return fmt.Errorf("the broker refused a message on %q (%s): choose a --topic that this user may write, or a smaller --size",
			p.setting.topic, decodeVerdict(f.Body[2:]))
	}
	p.tally.carried(p.flights[i].number, size)
	if ack.Type == packet.TypePubrec {
		p.flights[i].released = true
		p.transmit(p.flights[i : i+1])
		return nil
	}
	p.tally.acknowledged(p.flights[i].number, at)
	p.flights = slices.Delete(p.flights, i, i+1)
	return nil
}
