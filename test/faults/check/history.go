package check

import (
	"time"

	"github.com/waybill-broker/waybill/client/op"
)

// History is what clients did and saw in one run, and what the nodes recorded. All times are from one clock, and at
// least one node does not prune.
type History struct {
	Nodes            []Node
	Exports, Imports []Rule
	Messages         []Message // each publisher's in the order in which it sent them
	Subscribers      []Subscriber
	Answers          []op.Event // the events with which nodes answered ops
	States           []State
	Probes           []Probe
	Secrets          []Secret
	Forgotten        []string // user names
	Upgraded         bool     // enough members have voted for the newest rules
	Abroad           *Node    // the only node of a linked network; may be nil
	// Twin is the node whose key was run twice. It is the one fact that is taken from the faults.
	Twin string
}

// Rule lets the topics that match a filter cross from one node to another.
type Rule struct{ Filter, From, To string }

// Place names one of a few places that lie far apart. As a fence it holds only that place, and "" is no fence.
type Place string

// Message is one publish. An op is a message too, with its ID as the event's message, and so is the write of an entity.
type Message struct {
	ID, Publisher, Node, Topic string
	QoS                        byte
	Retain, Entity, Deletes    bool
	Bridged                    bool // it was published on another broker, and Node has the bridge to that
	At, Fence                  Place
	Sent                       time.Time
	Acked                      time.Time // zero if it was refused or got no answer, so that it may or may not arrive
}

// Subscriber is a persistent session that has subscribed at QoS 2 before the first message.
type Subscriber struct {
	Name, Node, Filter string
	Kind               Kind
	At, Fence          Place
	Moves              []Move
	Got                []Delivery
}

// Kind says how messages reach a Subscriber.
type Kind int

// The kinds. Requests over HTTP may be repeated, as messages at QoS 1 may.
const (
	Device        Kind = iota
	Rover              // it moves between Node and a sibling
	BehindBridge       // it is a client of the broker to which Node has a bridge
	Webhook            // it receives Node's posts
	Notifications      // it receives those of an NGSI subscription
)

// Move is a session's change of node.
type Move struct {
	Began, Ended time.Time // the end is zero if the old node was never seen to let go of the session
	Linked       bool      // it was brief, and all nodes said that their links were up throughout
}

// Delivery is a message as a client's library handed it over.
type Delivery struct {
	ID, Topic string    // for a feed's record, the topic lacks the number
	Number    uint64    // of a feed's record
	Event     *op.Event // on the topic of an asset's events
	Time      time.Time
	PostID    string // a webhook-id
	Forged    bool   // a post's signature does not verify
}

// Secret is a private value or file, the only one of its asset. The ledger says whether it was written and erased.
type Secret struct {
	Asset, Text string
	Node        string   // that was given it
	Readers     []string // members, with the writer's
	Sent, Acked time.Time
}

// Probe is a message that one replica of a node acknowledged.
type Probe struct {
	Replica     string
	Connected   time.Time // when it had accepted the connection, which ends when it stops serving
	Sent, Acked time.Time
}

// State is how a node showed its ledger at some time.
type State struct {
	Node     string
	Height   int64
	Hash     op.Hash
	PrunedTo uint64
	Time     time.Time // when the answer had come
}

// Node is what one node recorded during the run, and what it holds at the end.
type Node struct {
	Name, Member string
	KeepEvents   time.Duration // from its config
	Restores     []Restore
	Gaps         []Gap
	Renumberings []Renumbering

	Retained map[string]string // message ids, by topic
	Entities map[string]string // likewise
	Shown    map[string]bool   // the texts of the secrets that it serves
	Stored   map[string]bool   // the secrets' texts and forgotten names that are in its files
	Status   op.LedgerStatus
	Events   []op.Event // those after Status.PrunedTo, and perhaps some before
	Assets   []op.Asset
	Receipts []Receipt
	Trail    Trail
}

// Restore is a node's record that it has lost what it took between two times.
type Restore struct{ Backup, Time time.Time }

// Gap is a node's record that it has missed messages from a peer.
type Gap struct {
	Peer     string
	Messages int
	Time     time.Time
}

// Renumbering is a node's record that one of its feeds goes on after a number that a peer has shown it.
type Renumbering struct {
	Feed  string
	After uint64
}

// Receipt is the outcome of verifying a receipt against the genesis file.
type Receipt struct {
	Proves  op.Event
	Failure string
}

// Trail is the outcome of verifying a node's audit trail against the genesis file.
type Trail struct {
	Anchored   uint64 // records
	Incomplete bool   // anchored records are missing, and nothing else is wrong
	Failure    string
}
