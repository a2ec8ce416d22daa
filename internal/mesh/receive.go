package mesh

// This file checks the messages that a peer sends, and passes them to the broker.

import (
	"errors"

	"github.com/waybill-broker/waybill/internal/mesh/outbox"
	"github.com/waybill-broker/waybill/internal/mesh/policy"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// errLiveQoS keeps a peer from filling sessions' queues by a way that a low disk does not stop.
var errLiveQoS = errors.New("it sent a message above QoS 0 outside its outbox")

// receiving is scratch space, so that a message allocates nothing.
type receiving struct {
	envelope outbox.Envelope
	message  mqtt.Message

	// The last topic that was let in, under which terms, and its name here.
	terms          *policy.Terms
	theirs, called string
}

// receive delivers envelopes, each behind its length. One that may not enter is refused by itself, since the rules may
// have changed while it was on its way. An error means that they cannot be read.
func (p *peer) receive(batch *store.Batch, envelopes []byte, live bool) error {
	in, broker := &p.mesh.receiving, p.mesh.broker
	envelope, m := &in.envelope, &in.message
	envelope.Message = m
	var count uint64
	defer func() { p.received.Add(count) }()
	for r, n := record.NewReader(envelopes), 0; r.Len() > 0; n++ {
		if n == maxRecords {
			return errTooManyRecords
		}
		m.Topic = in.theirs
		if err := envelope.Decode(r.Bytes()); err != nil {
			return err
		}
		if live && m.QoS > 0 {
			return errLiveQoS
		}
		if !live || !m.Retain { // A live copy of a retained message is counted with the one in the outbox.
			count++
		}
		m.Origin, m.Audience.OnlyGroups, m.Audience.Groups = p.origin, true, envelope.Groups
		switch refusal := p.admit(m); {
		case refusal != nil:
			broker.RefuseInjection(batch, m, refusal)
		case p.mesh.isSupersededWill(m):
		case !m.Retain || p.mesh.acceptsRetained(envelope, live):
			broker.Inject(batch, m)
		}
	}
	return nil
}

// admit checks a message from the peer, and gives it its name here.
func (p *peer) admit(m *mqtt.Message) *mqtt.Refusal {
	in, terms := &p.mesh.receiving, p.terms.Load()
	if in.terms != terms || in.theirs != m.Topic {
		called, refusal := p.localName(terms, m.Topic)
		if refusal != nil {
			return refusal
		}
		in.terms, in.theirs, in.called = terms, m.Topic, called
	}
	m.Topic = in.called
	if len(m.Props) == 0 {
		return nil
	}
	if err := m.Props.Check(); err != nil {
		m.Props = nil
		return mqtt.Refuse(reason.MalformedPacket, mqtt.CauseInvalid, "the peer %s sent bad properties: %v", p.Name, err)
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
