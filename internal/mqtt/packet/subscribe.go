package packet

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

// Filter is one entry of a SUBSCRIBE or UNSUBSCRIBE. Its text is not yet known to be a valid topic filter.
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
	if len(r.b) == 0 {
		r.fail(ProtocolError, "the packet names no topic filter") // [MQTT-3.8.3-2, MQTT-3.10.3-2]
	}
	for len(r.b) > 0 {
		filter := Filter{Text: string(r.text())}
		if subscribing {
			filter.Options = r.options(v)
		}
		s.Filters = append(s.Filters, filter)
	}
	return r.end()
}

func (r *reader) options(v Version) Options {
	o := Options(r.byte())
	switch {
	case o>>6 != 0, v != V5 && o > 2:
		r.fail(MalformedPacket, "reserved bits are set in a subscription's options") // [MQTT-3.8.3-5]
	case o.QoS() == 3 || o>>4 == 3:
		r.fail(ProtocolError, "a subscription's QoS and Retain Handling must be 0, 1 or 2")
	}
	return o
}

// Suback is a SUBACK or UNSUBACK packet (sections 3.9 and 3.11).
type Suback struct {
	Type    Type
	ID      uint16
	Reasons []Reason // for a subscription that was granted, its QoS
	Detail  string
}

// Append encodes the packet. Before MQTT 5 there is one code for every failure, and UNSUBACK has none.
func (s *Suback) Append(b []byte, peer Peer) []byte {
	id := []byte{byte(s.ID >> 8), byte(s.ID)}
	codes := make([]byte, len(s.Reasons))
	for i, reason := range s.Reasons {
		if peer.Version != V5 {
			reason = min(reason, UnspecifiedError)
		}
		codes[i] = byte(reason)
	}
	switch {
	case peer.Version == V5:
		return peer.appendExplained(b, s.Type, id, nil, s.Detail, codes)
	case s.Type == TypeUnsuback:
		return appendFrame(b, s.Type, id)
	}
	return appendFrame(b, s.Type, append(id, codes...))
}
