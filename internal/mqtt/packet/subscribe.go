package packet

// This file has the packets that subscribe and unsubscribe, and their answers.

import (
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// Options are a subscription's options, as the byte of section 3.8.3.1.
type Options byte

// The options that a bridge needs, so that its messages do not come back and retained ones stay so.
const (
	OptionNoLocal           Options = 0x04
	OptionRetainAsPublished Options = 0x08
)

// QoS is the highest QoS at which to deliver.
func (o Options) QoS() byte { return byte(o & 3) }

// NoLocal reports whether the client's own messages are kept from it.
func (o Options) NoLocal() bool { return o&OptionNoLocal != 0 }

// RetainAsPublished reports whether live messages keep their RETAIN flag.
func (o Options) RetainAsPublished() bool { return o&OptionRetainAsPublished != 0 }

// WantsRetained reports whether retained messages are sent, given whether the subscription existed before.
func (o Options) WantsRetained(existed bool) bool { return o>>4 == 0 || o>>4 == 1 && !existed }

// Filter is one entry of a SUBSCRIBE or UNSUBSCRIBE. In MQTT 5, which can refuse a single filter as invalid, its
// text is not yet known to be well formed.
type Filter struct {
	Text    string
	Options Options
}

// Subscribe is a SUBSCRIBE or UNSUBSCRIBE packet (sections 3.8 and 3.10).
type Subscribe struct {
	ID      uint16
	Props   Properties
	Filters []Filter
}

// Decode reads either of the two.
func (s *Subscribe) Decode(f Frame, v Version) error {
	r := f.open(v)
	*s = Subscribe{ID: r.packetID()}
	subscribing, allowed := f.Type() == TypeSubscribe, unsubscribeProperties
	if subscribing {
		allowed = subscribeProperties
	}
	if v == V5 {
		r.properties(&s.Props, allowed, nil)
	}
	if len(r.b) == 0 && v != V31 {
		r.fail(reason.ProtocolError, "the packet names no topic filter") // [MQTT-3.8.3-2, MQTT-3.10.3-2]
	}
	for len(r.b) > 0 {
		filter := Filter{Text: string(r.text())}
		if v != V5 {
			r.checkFilter(filter.Text)
		}
		if subscribing {
			filter.Options = r.options(v)
		}
		s.Filters = append(s.Filters, filter)
	}
	return r.end()
}

// checkFilter treats a filter that is not well formed as a protocol violation, on which MQTT 3.1.1 closes the
// connection (its sections 4.7 and 4.8).
func (r *reader) checkFilter(filter string) {
	if err := topic.CheckFilter(filter); err != nil {
		r.fail(reason.ProtocolError, "bad topic filter %.200q: %v", filter, err)
	}
}

func (r *reader) options(v Version) Options {
	o := Options(r.byte())
	if v == V31 {
		o &= 3 // The other bits are unused, and need not be 0.
	}
	switch {
	case o>>6 != 0, v != V5 && o > 2:
		r.fail(reason.MalformedPacket, "reserved bits are set in a subscription's options") // [MQTT-3.8.3-5]
	case o.QoS() == 3 || o>>4 == 3:
		r.fail(reason.ProtocolError, "a subscription's QoS and Retain Handling must be 0, 1 or 2")
	}
	return o
}

// Suback is a SUBACK or UNSUBACK packet (sections 3.9 and 3.11).
type Suback struct {
	Type    Type
	ID      uint16
	Reasons []reason.Code // for a subscription that was granted, its QoS
	Detail  string
}

// Fits reports whether the packet is within the client's Maximum Packet Size.
func (s *Suback) Fits(peer Peer) bool { return peer.fits(2+len(s.Reasons), nil) }

// Append encodes the packet. Before MQTT 5 there is one code for every failure, and UNSUBACK has none.
func (s *Suback) Append(b []byte, peer Peer) []byte {
	id := []byte{byte(s.ID >> 8), byte(s.ID)}
	codes := make([]byte, len(s.Reasons))
	for i, code := range s.Reasons {
		if peer.Version != V5 {
			code = min(code, reason.UnspecifiedError)
		}
		codes[i] = byte(code)
	}
	switch {
	case peer.Version == V5:
		return peer.appendExplained(b, s.Type, id, nil, s.Detail, codes)
	case s.Type == TypeUnsuback:
		return appendFrame(b, s.Type, id)
	}
	return appendFrame(b, s.Type, append(id, codes...))
}
