package state

// This file has the stored forms of a session and of a subscription.

import (
	"bytes"
	"encoding/binary"

	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
)

// NeverExpires is the Session Expiry Interval of a session that is kept until a clean start.
const NeverExpires = 0xFFFFFFFF

// Header is a session without its subscriptions and messages. Numbers are uvarints.
//
//	flags  client-id(bytes)  user(bytes)  queue  expiry  left  [will: delay  ttl  message(bytes)]  [located  place(bytes)]
//	[token: count, then each role(bytes)]  [held  roaming(bytes)]  [listener(bytes)]
type Header struct {
	Client *mqtt.Client
	Queue  uint64      // its durable queue; 0 if only the will outlives the process
	Expiry uint32      // seconds that the session outlives its connection
	Left   mqtt.Millis // when the client left; 0 while it is connected
	Will   *Will

	Place   *geo.Place  // its location, if it has one
	Located mqtt.Millis // when the client last gave that

	Token *mqtt.Token // if the client last logged in with one
	// Listener is the ConnInfo.ListenerID of its last connection, whose ACL holds while the client is away.
	Listener string

	Held    uint64 // the queue of the messages that wait for older ones from another node, or 0
	Roaming []byte // belongs to the broker's Roamer
}

// Will is a message that waits for its client to go.
type Will struct {
	Message mqtt.Message // its topic still has the client's prefixes
	Delay   uint32       // seconds
	TTL     uint32       // seconds from its publication, if HasTTL
	HasTTL  bool
}

const (
	headerWill = 1 << iota
	headerWillTTL
	headerPlace
	headerToken
	headerRoaming
	headerListener
	headerFlagsEnd
)

// Append appends the stored form.
func (h *Header) Append(b []byte) []byte {
	var flags uint64
	if h.Will != nil {
		flags = headerWill
		if h.Will.HasTTL {
			flags |= headerWillTTL
		}
	}
	if h.Place != nil {
		flags |= headerPlace
	}
	if h.Token != nil {
		flags |= headerToken
	}
	if h.Held != 0 || len(h.Roaming) > 0 {
		flags |= headerRoaming
	}
	if h.Listener != "" {
		flags |= headerListener
	}
	b = record.AppendBytes(record.AppendBytes(binary.AppendUvarint(b, flags), h.Client.ID), h.Client.User)
	b = binary.AppendUvarint(b, h.Queue)
	b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(h.Expiry)), uint64(h.Left))
	if w := h.Will; w != nil {
		b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(w.Delay)), uint64(w.TTL))
		b = record.AppendBytes(b, w.Message.Append(nil))
	}
	if h.Place != nil {
		b = record.AppendBytes(binary.AppendUvarint(b, uint64(h.Located)), h.Place.Append(nil))
	}
	if h.Token != nil {
		b = binary.AppendUvarint(b, uint64(len(h.Token.Roles)))
		for _, role := range h.Token.Roles {
			b = record.AppendBytes(b, role)
		}
	}
	if flags&headerRoaming != 0 {
		b = record.AppendBytes(binary.AppendUvarint(b, h.Held), h.Roaming)
	}
	if h.Listener != "" {
		b = record.AppendBytes(b, h.Listener)
	}
	return b
}

// Decode reads what Append wrote, and keeps none of b.
func (h *Header) Decode(b []byte) error {
	r := record.NewReader(b)
	flags := r.Uvarint()
	*h = Header{Client: &mqtt.Client{ID: r.Text(), User: r.Text()}, Queue: r.Uvarint()}
	h.Expiry, h.Left = uint32(r.Uvarint()), mqtt.Millis(r.Uvarint())
	if flags&headerWill != 0 {
		h.Will = &Will{Delay: uint32(r.Uvarint()), TTL: uint32(r.Uvarint()), HasTTL: flags&headerWillTTL != 0}
		if h.Will.Message.Decode(bytes.Clone(r.Bytes())) != nil {
			r.Fail()
		}
	}
	if flags&headerPlace != 0 {
		h.Located = mqtt.Millis(r.Uvarint())
		if h.Place, _ = geo.DecodePlace(r.Bytes()); h.Place == nil {
			r.Fail()
		}
	}
	if flags&headerToken != 0 {
		h.Token = &mqtt.Token{}
		for n := r.Uvarint(); n > 0 && r.Err() == nil; n-- {
			h.Token.Roles = append(h.Token.Roles, r.Text())
		}
	}
	if flags&headerRoaming != 0 {
		h.Held, h.Roaming = r.Uvarint(), append([]byte(nil), r.Bytes()...)
	}
	if flags&headerListener != 0 {
		h.Listener = r.Text()
	}
	if flags >= headerFlagsEnd {
		r.Fail()
	}
	return r.End()
}

// Subscription is what is stored under a subscription's filter. Numbers are uvarints.
//
//	flags  options(1 byte)  identifier  [from]  [cursor(bytes)]  [fence(bytes)]
type Subscription struct {
	Options    mqtt.SubscriptionOptions
	Identifier uint32 // 0 is none
	From       uint64 // if HasFrom
	HasFrom    bool
	// Cursor is how far the replay of retained messages, or a handler's, has got. It is nil once that is over.
	Cursor []byte
	// Fence is the client's own fence as it wrote it, or "". Its names are resolved again at each start.
	Fence string
}

const (
	subscriptionFrom = 1 << iota
	subscriptionCursor
	subscriptionFence
	subscriptionFlagsEnd
)

// Append appends the stored form.
func (s *Subscription) Append(b []byte) []byte {
	var flags uint64
	var optional []byte
	if s.HasFrom {
		flags, optional = flags|subscriptionFrom, binary.AppendUvarint(optional, s.From)
	}
	if s.Cursor != nil {
		flags, optional = flags|subscriptionCursor, record.AppendBytes(optional, s.Cursor)
	}
	if s.Fence != "" {
		flags, optional = flags|subscriptionFence, record.AppendBytes(optional, s.Fence)
	}
	b = append(binary.AppendUvarint(b, flags), byte(s.Options))
	return append(binary.AppendUvarint(b, uint64(s.Identifier)), optional...)
}

// Decode reads what Append wrote, and keeps none of b.
func (s *Subscription) Decode(b []byte) error {
	r := record.NewReader(b)
	flags := r.Uvarint()
	*s = Subscription{Options: mqtt.SubscriptionOptions(r.Byte()), Identifier: uint32(r.Uvarint())}
	if s.HasFrom = flags&subscriptionFrom != 0; s.HasFrom {
		s.From = r.Uvarint()
	}
	if flags&subscriptionCursor != 0 {
		s.Cursor = append([]byte{}, r.Bytes()...)
	}
	if flags&subscriptionFence != 0 {
		s.Fence = r.Text()
	}
	if flags >= subscriptionFlagsEnd || s.Options.QoS() == 3 {
		r.Fail()
	}
	return r.End()
}
