package mesh

// This file checks the messages that a peer sends, and passes them to the broker.

import (
	"errors"
	"fmt"

	"github.com/waybill-broker/waybill/internal/mesh/outbox"
	"github.com/waybill-broker/waybill/internal/mesh/policy"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// errDatagramQoS keeps a peer from filling sessions' queues through datagrams, which are taken even when the disk is low.
var errDatagramQoS = errors.New("it sent a message above QoS 0 outside its outbox")

var errTooManyFences = fmt.Errorf("an oversized frame: its fences hold over %d bytes", outbox.MaxFenceBytes)

// maxIdleMessages is the most messages for which a decoder keeps room between frames.
const maxIdleMessages = 8192

// inbound is one message from the peer, decoded and checked.
type inbound struct {
	message     mqtt.Message // under its topic here, unless it is refused
	remoteTopic string
	groups      []string
	isValue     bool             // see outbox.Envelope
	refusal     *mqtt.Refusal    // why it may not enter, or nil
	fragment    *outbox.Fragment // if it is set, there is no message
}

// frameDecoder decodes and checks the messages of one frame without the store's lock, so that a peer's input does not
// delay local clients. It belongs to one goroutine, and reuses its memory from frame to frame.
type frameDecoder struct {
	peer     *peer
	terms    *policy.Terms // by which the messages were checked
	messages []inbound
	err      error // why the rest of the frame cannot be read

	// These cache the last topic that the terms let in, under the peer's name and under ours.
	remoteTopic, localTopic string
}

// process decodes length-prefixed envelopes, and then runs stage under the store's lock. If the rules have changed in
// between, it decodes them again first.
func (d *frameDecoder) process(envelopes []byte, inDatagram bool, stage func(*store.Batch)) {
	for staged := false; !staged; {
		if terms := d.peer.terms.Load(); terms != d.terms {
			d.terms, d.remoteTopic = terms, ""
		}
		d.err = d.decode(envelopes, inDatagram)
		d.peer.mesh.update(func(batch *store.Batch) {
			staged = d.terms == d.peer.terms.Load()
			if staged {
				stage(batch)
			}
		})
		clear(d.messages) // They point into the frame.
		d.messages = d.messages[:0]
	}
	if cap(d.messages) > maxIdleMessages {
		d.messages = nil
	}
}

// decode fills d.messages, up to the first envelope that cannot be read. A message that may not enter is refused by
// itself, since the rules may have changed while it was on its way, and its fence is not parsed.
func (d *frameDecoder) decode(envelopes []byte, inDatagram bool) error {
	var m mqtt.Message
	fenceBytes := 0
	for r := record.NewReader(envelopes); r.Len() > 0; {
		if len(d.messages) == maxRecords {
			return errTooManyRecords
		}
		encoded := r.Bytes()
		if fragment := outbox.DecodeFragment(encoded); fragment != nil && !inDatagram {
			d.messages = append(d.messages, inbound{fragment: fragment})
			continue
		}
		m.Topic = d.remoteTopic // An equal topic is then not allocated again.
		envelope := outbox.Envelope{Message: &m}
		fence, err := envelope.DecodeWithoutFence(encoded)
		if err != nil {
			return err
		}
		if inDatagram && m.QoS > 0 {
			return errDatagramQoS
		}
		remoteTopic := m.Topic
		refusal := d.admit(&m)
		if refusal == nil && len(fence) > 0 {
			fenceBytes += len(fence)
			if fenceBytes > outbox.MaxFenceBytes {
				return errTooManyFences
			}
			if err := m.DecodeFence(fence); err != nil {
				return err
			}
		}
		d.messages = append(d.messages, inbound{m, remoteTopic, envelope.Groups, envelope.Value, refusal, nil})
	}
	return nil
}

// deliver passes the decoded messages to the broker, and returns the error at which decoding stopped.
func (d *frameDecoder) deliver(batch *store.Batch, inDatagram bool) error {
	p, mesh := d.peer, d.peer.mesh
	var count uint64
	for i := range d.messages {
		in := &d.messages[i]
		m := &in.message
		if !inDatagram || !m.Retain { // A retained message in a datagram is counted with its copy in the outbox.
			count++
		}
		if in.fragment != nil {
			if err := p.receiveFragment(batch, in.fragment); err != nil {
				return err
			}
			continue
		}
		relayed := in.isValue && m.Retain && m.Origin != "" && p.isSibling()
		if !relayed {
			m.Origin = p.origin
		}
		m.Audience.OnlyGroups, m.Audience.Groups = true, in.groups
		if in.refusal != nil {
			mesh.broker.RefuseInjection(batch, m, in.refusal)
			continue
		}
		if len(in.groups) == 0 && !relayed {
			mesh.router.Received(p.route, in.remoteTopic, m)
		}
		var accepted bool
		switch {
		case relayed:
			accepted = mesh.acceptsRelayed(m)
		case m.Retain:
			accepted = mesh.acceptsRetained(m, in.isValue, inDatagram)
		default:
			accepted = !mesh.isSupersededWill(m)
		}
		if accepted && m.Retain {
			mesh.trackForRelay(p, m)
		}
		if accepted {
			mesh.broker.Inject(batch, m)
		}
	}
	p.received.Add(count)
	return d.err
}

// admit checks a message against the import rules, and gives it its local topic.
func (d *frameDecoder) admit(m *mqtt.Message) *mqtt.Refusal {
	if d.remoteTopic == "" || d.remoteTopic != m.Topic {
		localTopic, refusal := d.peer.localName(d.terms, m.Topic)
		if refusal != nil {
			return refusal
		}
		d.remoteTopic, d.localTopic = m.Topic, localTopic
	}
	m.Topic = d.localTopic
	if len(m.Props) == 0 {
		return nil
	}
	if err := m.Props.Check(); err != nil {
		m.Props = nil
		return mqtt.Refuse(reason.MalformedPacket, mqtt.CauseInvalid, "the peer %s sent bad properties: %v", d.peer.Name, err)
	}
	m.Props = m.Props.WithoutUser(packet.OriginProperty)
	return nil
}

func (p *peer) localName(terms *policy.Terms, name string) (string, *mqtt.Refusal) {
	if err := topic.CheckName(name); err != nil {
		return "", mqtt.Refuse(reason.TopicNameInvalid, mqtt.CauseInvalid, "the peer %s sent a bad topic: %v", p.Name, err)
	}
	if topic.Reserved(name) {
		return "", mqtt.Refuse(reason.NotAuthorized, mqtt.CauseForbidden, "the peer %s sent a $ topic, and none crosses but feeds", p.Name)
	}
	prefix, imported := terms.Accepts(name)
	switch {
	case !imported:
		return "", mqtt.Refuse(reason.NotAuthorized, mqtt.CauseForbidden,
			"the peer %s sent a topic that is not imported from %s; to take it, add it to mesh.import", p.Name, p.Member)
	case len(prefix)+len(name) > topic.MaxLength:
		return "", mqtt.Refuse(reason.TopicNameInvalid, mqtt.CauseTooLarge, "the peer %s sent a topic that is too long for its prefix", p.Name)
	}
	return prefix + name, nil
}
