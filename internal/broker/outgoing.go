package broker

import (
	"bytes"

	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/store"
)

// sharedPayload is the size from which the recipients of a message share one copy of its payload.
const sharedPayload = 4 << 10

// outgoing is a message on its way to one or more clients, with the work that they can share.
type outgoing struct {
	message *mqtt.Message
	copies  int
	payload []byte // a copy that connections may keep; nil until one needs it

	// These are set for each recipient.
	qos    byte
	retain bool

	// wire is the whole packet for QoS 0 with no flag, prefix, identifier or alias: before MQTT 5, and in it.
	wire [2][]byte
}

func (o *outgoing) reset(m *mqtt.Message, copies int) {
	o.message, o.copies, o.payload = m, copies, nil
	o.wire[0], o.wire[1] = o.wire[0][:0], o.wire[1][:0]
}

// send encodes a PUBLISH into the client's output. It reports false if that is too large for the client, which then
// counts as delivered [MQTT-3.1.2-25].
func (c *client) send(tx *store.Tx, terms *session.Terms, out *outgoing, id uint16, dup bool) bool {
	m, version := out.message, c.peer.Version
	var wire *[]byte
	if out.copies > 1 && out.qos == 0 && !out.retain && len(m.Payload) < sharedPayload &&
		terms.Prefix == "" && len(terms.SubscriptionIDs) == 0 && c.aliases.MaxOut == 0 {
		if wire = &out.wire[version/packet.V5]; len(*wire) > 0 && len(*wire) <= c.peer.MaxSize {
			c.write(tx, *wire)
			c.broker.counters.MessagesSent++
			return true
		}
	}

	d := packet.Delivery{Prefix: terms.Prefix, Topic: m.Topic, Payload: m.Payload, ID: id, QoS: out.qos, Retain: out.retain, Dup: dup}
	if len(d.Prefix)+len(d.Topic) > topic.MaxLength {
		return false
	}
	if version == packet.V5 {
		c.addProperties(&d, terms, m)
	}
	size := d.Size(version)
	if size > c.peer.MaxSize {
		return false
	}
	c.broker.counters.MessagesSent++
	if out.copies > 1 && len(m.Payload) >= sharedPayload {
		if out.payload == nil {
			out.payload = bytes.Clone(m.Payload)
		}
		c.reserve(tx, size-len(m.Payload))
		c.conn.Out = d.AppendHeader(c.conn.Out, version)
		c.conn.Share(out.payload, out.copies)
		return true
	}
	c.reserve(tx, size)
	c.conn.Out = d.Append(c.conn.Out, version)
	if wire != nil {
		*wire = append(*wire, c.conn.Out[len(c.conn.Out)-size:]...)
	}
	return true
}

func (c *client) addProperties(d *packet.Delivery, terms *session.Terms, m *mqtt.Message) {
	d.Carried, d.Origin, d.SubscriptionIDs = m.Props, m.Origin, terms.SubscriptionIDs
	if m.Expires != 0 { // What is left of it [MQTT-3.3.2-6], rounded up.
		d.MessageExpiry = uint32(min(max(0, (m.Expires-c.broker.now+999)/1000), session.NeverExpires))
		d.Expired = d.MessageExpiry == 0
	}
	if c.aliases.MaxOut == 0 {
		return
	}
	var known bool
	d.Prefix, d.Topic = "", d.Prefix+d.Topic
	switch d.TopicAlias, known = c.aliases.Outgoing(d.Topic); {
	case d.TopicAlias == 0:
	case d.Size(packet.V5) > c.peer.MaxSize:
		d.TopicAlias = 0 // It may fit without.
	case known:
		d.Topic = ""
	default:
		c.aliases.Learned(d.Topic, d.TopicAlias)
	}
}
