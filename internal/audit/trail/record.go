package trail

import (
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt"
)

// Action is the kind of a record.
type Action string

// The actions. The first six are MQTT's own.
const (
	Connect     Action = "connect"
	Disconnect  Action = "disconnect"
	Subscribe   Action = "subscribe"
	Unsubscribe Action = "unsubscribe"
	Publish     Action = "publish"
	Will        Action = "will"
	Delivery    Action = "delivery"    // progress of an earlier message; lists fold it into that message's recipients
	Replay      Action = "replay"      // a retained or stored message going to a new subscription
	SessionEnd  Action = "session_end" // Count messages were lost with a session or a group, or were purged
	Forward     Action = "forward"     // an earlier message going to a peer or dropped on its way; or Count dropped
	HTTP        Action = "http"        // a refused call
	Admin       Action = "admin"
	Note        Action = "trail" // the trail about itself
)

// The kinds of action that do not come from the broker. Discarded is their Count.
const (
	KindHTTP mqtt.ActionKind = iota + 32
	KindAdmin
	KindNote
)

// The reasons of a Note.
const (
	Started  mqtt.Cause = "started"
	Stopped  mqtt.Cause = "stopped"
	Crashed  mqtt.Cause = "crash"    // the records of the moment before it are missing
	Restored mqtt.Cause = "restored" // the records between a backup and this start are missing
	Trimmed  mqtt.Cause = "trimmed"  // Count records were pushed out before their age
)

// Actions lists every action.
func Actions() []Action {
	return []Action{Connect, Disconnect, Subscribe, Unsubscribe, Publish, Will, Delivery, Replay, SessionEnd, Forward, HTTP, Admin, Note}
}

// actionOf is "" for an unknown kind. The numbers are part of the format.
func actionOf(kind mqtt.ActionKind) Action {
	switch {
	case kind >= mqtt.Connect && kind <= mqtt.Forward:
		return Actions()[kind-mqtt.Connect]
	case kind >= KindHTTP && kind <= KindNote:
		return Actions()[kind-KindHTTP+mqtt.Forward]
	}
	return ""
}

// Carries reports whether a record of this action sends a message to its recipients and peers.
func (a Action) Carries() bool { return a == Publish || a == Will || a == Replay || a == Forward }

// Outcome is what became of an action, of a message with one recipient, or of a message with one peer.
type Outcome string

// The outcomes of each of the three.
const (
	Done    Outcome = "done"
	Refused Outcome = "refused"

	Queued       Outcome = "queued"
	Sent         Outcome = "sent"
	Acknowledged Outcome = "acknowledged"
	Dropped      Outcome = "dropped"

	Forwarded Outcome = "forwarded"
	Withheld  Outcome = "withheld"
)

// Record is one thing that a node did or refused.
type Record struct {
	Seq      uint64     `json:"seq"`
	Time     time.Time  `json:"time"`
	Node     string     `json:"node"`
	Action   Action     `json:"action"`
	Outcome  Outcome    `json:"outcome"`
	Reason   mqtt.Cause `json:"reason"`
	Detail   string     `json:"detail,omitempty"`
	Client   string     `json:"client"`
	User     string     `json:"user"`
	Topic    string     `json:"topic"`
	QoS      byte       `json:"qos,omitempty"`
	Listener string     `json:"listener,omitempty"`
	Address  string     `json:"address,omitempty"`
	Count    uint64     `json:"count,omitempty"` // for a refusal: it stands for this many

	Message    string      `json:"message,omitempty"`
	Origin     string      `json:"origin,omitempty"` // MEMBER/NODE, if the message came from a peer
	Retain     bool        `json:"retain,omitempty"`
	Size       uint64      `json:"size,omitempty"`
	Digest     string      `json:"digest,omitempty"`
	Recipients []Recipient `json:"recipients,omitzero"`
	Hops       []Hop       `json:"peers,omitempty"`

	ID mqtt.MessageID `json:"-"`
	// ShortDigest finds a record by its payload. It is also the Digest, unless the topic is one of audit.evidence.
	ShortDigest string `json:"-"`
}

// Recipient is a session that a message matched, or a shared subscription in whose queue it waits.
type Recipient struct {
	Node    string     `json:"node"`
	Client  string     `json:"client"`
	User    string     `json:"user"`
	Group   string     `json:"group,omitempty"`
	QoS     byte       `json:"qos"`
	Outcome Outcome    `json:"outcome"`
	Reason  mqtt.Cause `json:"reason,omitempty"`
	// Sent is true once the message has been written to the client, whatever happened afterwards.
	Sent bool `json:"sent"`
}

// Settled reports whether no more progress can be recorded.
func (r *Recipient) Settled() bool { return r.Outcome != Queued && (r.Outcome != Sent || r.QoS == 0) }

// Hop is a peer that a message was forwarded to, or kept from.
type Hop struct {
	Node    string     `json:"node"`
	Outcome Outcome    `json:"outcome"`
	Reason  mqtt.Cause `json:"reason,omitempty"`
}
