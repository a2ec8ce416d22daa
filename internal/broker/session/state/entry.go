package state

// This file is the stored form of a queued message.

import (
	"cmp"
	"encoding/binary"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
)

// DeliveryOptions are what a session's subscriptions make of one message.
type DeliveryOptions struct {
	QoS             byte
	Retain          bool
	Prefix          string // goes before the topic
	Group           string // the shared subscription, or ""
	SubscriptionIDs []uint32
}

// Entry is a record of a queue. A field in brackets is there if its flag is set.
//
//	flags  1 byte   bits 0-1 QoS, then the flag constants
//	[prefix bytes]  [group bytes]  [count uvarint, then each subscription identifier uvarint]
//	message, as mqtt.Message encodes it
type Entry struct {
	DeliveryOptions
	Message mqtt.Message
}

const (
	entryRetain = 1 << (iota + 2)
	entryPrefix
	entryGroup
	entryIDs
	entryFlagsEnd
)

// KeepShared copies a message of a shared subscription, so that it can be given to another member.
func KeepShared(group string, m *mqtt.Message) *Entry {
	return &Entry{DeliveryOptions: DeliveryOptions{Group: group}, Message: *m.Clone()}
}

// IsReplayedValue reports whether the entry is a retained value for a new subscription. Only such an entry is sent
// with RETAIN although its message is stored without, and only it can have QoS 0.
func (e *Entry) IsReplayedValue() bool { return e.Retain && !e.Message.Retain }

// Append appends the start of an Entry. The encoded message must follow.
func (t *DeliveryOptions) Append(b []byte) []byte {
	at := len(b)
	b = append(b, t.QoS)
	if t.Retain {
		b[at] |= entryRetain
	}
	if t.Prefix != "" {
		b[at] |= entryPrefix
		b = record.AppendBytes(b, t.Prefix)
	}
	if t.Group != "" {
		b[at] |= entryGroup
		b = record.AppendBytes(b, t.Group)
	}
	if len(t.SubscriptionIDs) > 0 {
		b[at] |= entryIDs
		b = binary.AppendUvarint(b, uint64(len(t.SubscriptionIDs)))
		for _, id := range t.SubscriptionIDs {
			b = binary.AppendUvarint(b, uint64(id))
		}
	}
	return b
}

// Decode replaces e with a record. The encoded message is the rest of b or, if many queues share it, is in shared.
// The message's bytes point there, and SubscriptionIDs are overwritten.
func (e *Entry) Decode(b, shared []byte) error {
	r := record.NewReader(b)
	flags := r.Byte()
	e.DeliveryOptions = DeliveryOptions{QoS: flags & 3, Retain: flags&entryRetain != 0, SubscriptionIDs: e.SubscriptionIDs[:0]}
	if flags >= entryFlagsEnd || e.QoS == 3 {
		r.Fail()
	}
	if flags&entryPrefix != 0 {
		e.Prefix = r.Text()
	}
	if flags&entryGroup != 0 {
		e.Group = r.Text()
	}
	if flags&entryIDs != 0 {
		for n := r.Uvarint(); n > 0 && r.Err() == nil; n-- {
			e.SubscriptionIDs = append(e.SubscriptionIDs, uint32(r.Uvarint()))
		}
	}
	if err := r.Err(); err != nil {
		return err
	}
	if shared != nil {
		return cmp.Or(r.End(), e.Message.Decode(shared))
	}
	return e.Message.Decode(r.Rest())
}
