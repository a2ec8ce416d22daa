package check

import (
	"time"

	"github.com/waybill-broker/waybill/client/op"
)

// History is what clients did and saw in one run, and what the nodes recorded. Each node is a member of its own, and
// all times are from one clock.
type History struct {
	Nodes            []Node
	Exports, Imports []Rule
	Messages         []Message // each publisher's in the order in which it sent them
	Subscribers      []Subscriber
	Answers          []op.Event // the events with which nodes answered ops
	States           []State
	Probes           []Probe
	// Twin is the node whose key was run twice. It is the one fact that is taken from the faults.
	Twin string
}

// Rule lets the topics that match a filter cross from one node to another.
type Rule struct{ Filter, From, To string }

// Place names one of a few places that lie far apart. As a fence it holds only that place, and "" is no fence.
type Place string

// Message is one publish. An op is a message too, with its ID as the event's message.
type Message struct {
	ID, Publisher, Node, Topic string
	QoS                        byte
	Retain, Deletes            bool
	At, Fence                  Place
	Sent                       time.Time
	Acked                      time.Time // zero if it was refused or got no answer, so that it may or may not arrive
}

// Subscriber is a persistent session that has subscribed at QoS 2 before the first message.
type Subscriber struct {
	Name, Node, Filter string
	At, Fence          Place
	Got                []Delivery
}

// Delivery is a message as a client's library handed it over.
type Delivery struct {
	ID, Topic string    // for a feed's record, the topic lacks the number
	Number    uint64    // of a feed's record
	Event     *op.Event // on the topic of an asset's events
	Time      time.Time
}

// Probe is a message that one replica of a node acknowledged.
type Probe struct {
	Replica     string
	Connected   time.Time // when it had accepted the connection, which ends when it stops serving
	Sent, Acked time.Time
}

// State is the hash of the ledger that a node showed at a height.
type State struct {
	Node   string
	Height int64
	Hash   op.Hash
}

// Node is what one node recorded during the run, and what it holds at the end.
type Node struct {
	Name         string
	Restores     []Restore
	Gaps         []Gap
	Renumberings []Renumbering

	Retained map[string]string // message ids, by topic
	Status   op.LedgerStatus
	Events   []op.Event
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
