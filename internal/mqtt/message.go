// Package mqtt holds the values that pass between the broker and the parts plugged into it. It is pure.
package mqtt

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// Millis is a time, in milliseconds since 1970 UTC.
type Millis int64

// MillisOf converts a time.
func MillisOf(t time.Time) Millis { return Millis(t.UnixMilli()) }

// Time converts back, in UTC.
func (m Millis) Time() time.Time { return time.UnixMilli(int64(m)).UTC() }

// Add returns the time d later.
func (m Millis) Add(d time.Duration) Millis { return m + Millis(d.Milliseconds()) }

// MessageID names one message on every node that it reaches.
type MessageID struct {
	Run uint64 // random, for each start of the node that took the message; never 0
	N   uint64 // counts that run's messages from 1
}

// IsZero reports whether the message has no id yet.
func (id MessageID) IsZero() bool { return id.Run == 0 }

// String is 32 hexadecimal digits.
func (id MessageID) String() string { return fmt.Sprintf("%016x%016x", id.Run, id.N) }

// ParseMessageID reads what String wrote.
func ParseMessageID(s string) (MessageID, error) {
	b, err := hex.DecodeString(s)
	if err != nil || len(b) != 16 {
		return MessageID{}, fmt.Errorf("%q is not a message id: those are 32 hexadecimal digits", s)
	}
	return MessageID{binary.BigEndian.Uint64(b), binary.BigEndian.Uint64(b[8:])}, nil
}

// Properties are those that travel with a message from its publisher to its subscribers, as MQTT 5 encodes them.
type Properties = packet.Carried

// OriginProperty is the user property that shows a subscriber a message's Origin.
const OriginProperty = packet.OriginProperty

// Message is one application message.
//
// A *Message passed to a function is on loan: the struct is reused, and its byte slices point into a read buffer.
// Encode or Clone it to keep it. Its strings may be kept.
type Message struct {
	ID      MessageID
	Topic   string // plain, without the publisher's prefixes
	Payload []byte
	Props   Properties
	QoS     byte
	Retain  bool
	Expires Millis // 0 is never
	Origin  string // MEMBER/NODE, if it came from another node; subscribers see it as the user property "origin"
	Stamp   uint64 // the hybrid timestamp by which retained values and late wills are ordered between nodes; 0 is none

	Place *geo.Place // where it was sent from, if that is known
	Fence *geo.Fence // it reaches only subscribers inside

	// The fields below hold on this node only, and are not encoded.

	From     *Client // the publisher, if it is a client of this node
	Audience Audience
	Replaces bool // it supersedes its topic's value, whose Stamp is not to be believed
}

// Audience narrows which of the matching subscriptions get a message. The zero value is all of them.
type Audience struct {
	Client     *Client  // if set, only the session with this id and user
	SharedOnly bool     // no ordinary subscription
	OnlyGroups bool     // of the shared subscriptions, only those in Groups
	Groups     []string // see Interest.Group
	Number     uint64   // if set, the message is this record of a feed: no subscription that starts after it
	// Turn, unless it is 0, picks the member of a shared subscription in place of the group's own order. The same
	// message with the next number goes to the next member that is ready.
	Turn uint64
}

// HasClient reports whether a client's subscriptions that are not shared get the message.
func (a *Audience) HasClient(client *Client) bool {
	return !a.SharedOnly && (a.Client == nil || *a.Client == *client)
}

// HasGroup reports whether a shared subscription gets the message.
func (a *Audience) HasGroup(name string) bool {
	return a.Client == nil && (!a.OnlyGroups || slices.Contains(a.Groups, name))
}

// Size is about the number of bytes that the message takes in a queue.
func (m *Message) Size() int { return len(m.Topic) + len(m.Props) + len(m.Payload) }

// Expired reports whether the message may no longer be delivered.
func (m *Message) Expired(now Millis) bool { return m.Expires != 0 && now >= m.Expires }

// CheckCharacters says why the topic or the properties must not be sent to a client (MQTT 5, section 5.4.9).
func (m *Message) CheckCharacters() error {
	if err := topic.CheckCharacters(m.Topic); err != nil {
		return fmt.Errorf("bad topic: %w", err)
	}
	return m.Props.CheckCharacters()
}

// StampAt is the lowest Stamp of a millisecond. The 16 bits below the time are a counter.
func StampAt(t Millis) uint64 { return uint64(max(t, 0)) << 16 }

// Supersedes reports whether m is a later value of a retained topic than old, which may be nil.
// The ids settle equal stamps, so that every node decides alike.
func (m *Message) Supersedes(old *Message) bool {
	return old == nil || m.Replaces || cmp.Or(cmp.Compare(m.Stamp, old.Stamp), cmp.Compare(m.ID.Run, old.ID.Run), cmp.Compare(m.ID.N, old.ID.N)) > 0
}

// Clone returns a copy that shares no bytes with m.
func (m *Message) Clone() *Message {
	c := *m
	c.Payload, c.Props = bytes.Clone(m.Payload), bytes.Clone(m.Props)
	return &c
}
