// Package check holds Waybill's promises against the History of a run. It is pure.
//
// It is not told which faults there were. A loss or a repeat is excused only by what a node itself recorded.
package check

import (
	"fmt"
	"slices"
	"time"
)

// Promise is something that a History can break.
type Promise string

// The promises.
const (
	NoLoss       Promise = "no acknowledged message is lost outside a recorded gap"
	NoRepeat     Promise = "no message arrives twice at QoS 2"
	InOrder      Promise = "each publisher's messages arrive in order"
	NoInvention  Promise = "only what was published arrives"
	Fences       Promise = "nothing arrives outside a fence"
	Sharing      Promise = "nothing crosses against a sharing rule"
	Retained     Promise = "retained values converge on the latest"
	Feeds        Promise = "feeds arrive whole and in order"
	OpsKept      Promise = "acknowledged ops take effect, in order"
	OpsOnce      Promise = "no op takes effect twice"
	OneHolder    Promise = "an asset has one holder"
	NoFork       Promise = "all nodes hold the same events"
	EventStreams Promise = "subscribers get every event, in order"
	Evidence     Promise = "a key that signs twice is named, and no other"
	Receipts     Promise = "receipts verify"
	Trails       Promise = "audit trails verify"
	OneActive    Promise = "two replicas never both acknowledge"
	Roaming      Promise = "a session that moves gets each message once, and in order while the nodes are linked"
	Bridges      Promise = "a bridge passes on every message, in order"
	Webhooks     Promise = "a webhook posts every message in order, signed, under an id of its own"
	Notified     Promise = "every acknowledged write of an entity is notified, in order"
	Entities     Promise = "an entity and its mirrors have the last value written"
	Confidential Promise = "private data reaches only its readers"
	Available    Promise = "private data reaches all its readers"
	Erasure      Promise = "what is erased or forgotten leaves every node's files"
	Pruning      Promise = "only events that are old enough are pruned"
	OneNetwork   Promise = "an asset is live in one network at a time"
	Upgrade      Promise = "all nodes change their rules at one height"
)

// Violation is one breach.
type Violation struct {
	Promise Promise
	Detail  string
}

// Report is the verdict on a History, and how much it rests on.
type Report struct {
	Violations []Violation
	Counts     Counts
}

// Counts say what was checked, and what was excused.
type Counts struct {
	Acknowledged, Refused int // messages, records and ops sent by MQTT
	Delivered             int // first deliveries of messages
	KeptOut               int // deliveries that a fence or a rule forbade, and that were not made
	RepeatsAtQoS1         int
	Records               int // first deliveries of feeds' records
	RetainedTopics        int
	Events, Handovers     int
	HeightsCompared       int // at which two nodes showed their hash
	Receipts              int
	AuditRecords          uint64
	DoubleSignings        int
	Probes, Takeovers     int // acknowledged by a replica; changes of the one that acknowledges

	Moves, LinkedMoves         int // of sessions; those during which order was promised
	Roamed                     int // first deliveries to sessions that move
	BridgedOut, BridgedIn      int
	Posts, Notifications       int
	Entities                   int
	SecretsShown, SecretsFound int // by a reader's node; in its files
	SecretsErased, Forgotten   int
	Pruned                     uint64 // events, on all nodes together
	Crossed, NotCrossed        int    // exports that were accepted; that were declined or expired
	EventsBeforeUpgrade        int

	LostInGaps           int // deliveries of messages and records
	OpsLostInGaps        int
	RepeatsAfterRestores int
	RetainedInGaps       int // topics
	OvertakenInMoves     int
	SecretsLostInGaps    int
}

type checker struct {
	*History
	Report
	nodes map[string]*Node
	index map[string]int // of each message, by id
	// reference is the first node that does not prune. All others are held against its events.
	reference *Node
}

// Check judges a History in which the network has come to rest.
func Check(h *History) Report {
	c := &checker{History: h, nodes: map[string]*Node{}, index: map[string]int{}}
	for i := range h.Nodes {
		c.nodes[h.Nodes[i].Name] = &h.Nodes[i]
	}
	c.reference = &h.Nodes[slices.IndexFunc(h.Nodes, func(n Node) bool { return n.KeepEvents == 0 })]
	for i, m := range h.Messages {
		if c.index[m.ID] = i; m.Acked.IsZero() {
			c.Counts.Refused++
		} else {
			c.Counts.Acknowledged++
		}
	}
	c.checkSubscribers()
	c.checkRetained()
	c.checkEntities()
	c.checkLedger()
	c.checkProofs()
	c.checkProbes()
	c.checkSecrets()
	c.checkLink()
	return c.Report
}

func (c *checker) breach(promise Promise, format string, args ...any) {
	c.Violations = append(c.Violations, Violation{promise, fmt.Sprintf(format, args...)})
}

// restored reports whether a node recorded a restore between two times.
func (c *checker) restored(node string, since, until time.Time) bool {
	return slices.ContainsFunc(c.nodes[node].Restores, func(r Restore) bool { return !r.Time.Before(since) && !r.Time.After(until) })
}

// undone reports whether a message's own node took it after a backup that was then restored.
func (c *checker) undone(m *Message) bool { return c.undoneAt(m.Node, m.Sent, m.Acked) }

func (c *checker) undoneAt(node string, sent, acked time.Time) bool {
	return slices.ContainsFunc(c.nodes[node].Restores, func(r Restore) bool {
		return !sent.After(r.Time) && (acked.IsZero() || !acked.Before(r.Backup))
	})
}

func (m *Message) String() string {
	const clock = "15:04:05.000"
	return fmt.Sprintf("%s on %s (sent %s, acknowledged %s)", m.ID, m.Topic, m.Sent.Format(clock), m.Acked.Format(clock))
}
