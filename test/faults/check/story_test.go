package check

// This file holds a short History that keeps every promise, and the means to tamper with it.

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/client/op"
)

func second(n int) time.Time { return time.Unix(int64(1_000_000+n), 0) }

// story is a History of the nodes a and b. All is published at a, each message in its own second.
type story struct{ History }

func soundStory() *story {
	s := &story{}
	for _, filter := range []string{"data/open", "$feed/a/f"} {
		s.Exports, s.Imports = append(s.Exports, Rule{filter, "a", "b"}), append(s.Imports, Rule{filter, "a", "b"})
	}
	s.Exports, s.Imports = append(s.Exports, Rule{"data/unwanted", "a", "b"}), append(s.Imports, Rule{"data/secret", "a", "b"})
	for i, m := range []Message{
		{ID: "first", Topic: "data/open"}, {ID: "second", Topic: "data/open"}, {ID: "third", Topic: "data/open"},
		{ID: "often", Topic: "data/open", QoS: 1},
		{ID: "for the south", Topic: "data/open", Fence: "south"}, {ID: "from the south", Topic: "data/open", At: "south"},
		{ID: "secret", Topic: "data/secret"}, {ID: "unwanted", Topic: "data/unwanted"},
		{ID: "old", Topic: "kept", Retain: true}, {ID: "new", Topic: "kept", Retain: true},
		{ID: "record 1", Topic: "$feed/a/f"}, {ID: "record 2", Topic: "$feed/a/f"},
		{ID: "count 1", Topic: "$asset/crate/update"}, {ID: "count 2", Topic: "$asset/crate/update"},
	} {
		m.Publisher, m.Node, m.QoS, m.At = m.Topic, "a", cmp.Or(m.QoS, 2), cmp.Or(m.At, "north")
		m.Sent, m.Acked = second(10*i), second(10*i+1)
		s.Messages = append(s.Messages, m)
	}
	s.Subscribers = []Subscriber{
		{Name: "data", Node: "b", Filter: "data/#", At: "north", Fence: "north"},
		{Name: "feed", Node: "b", Filter: "$feed/a/+/#"},
		{Name: "events", Node: "b", Filter: "$asset/+/events"},
	}
	s.deliver("data", "first", "second", "third", "often")
	s.deliver("feed", "record 1", "record 2")
	s.Nodes = []Node{{Name: "a", Member: "a"}, {Name: "b", Member: "b"}}
	for i := range s.Nodes {
		s.Nodes[i].Retained, s.Nodes[i].Trail = map[string]string{"kept": "new"}, Trail{Anchored: 9}
	}
	s.commit("a/x", create, count(1), count(2), offer)
	s.Answers = []op.Event{s.Nodes[0].Events[3]}
	s.States = []State{{Node: "a", Height: 1, Hash: op.Hash{1}}, {Node: "a", Height: 2, Hash: op.Hash{2}}, {Node: "b", Height: 2, Hash: op.Hash{2}}}
	s.Nodes[1].Receipts = []Receipt{{Proves: s.Nodes[0].Events[0]}}
	return s
}

var (
	create = op.Event{Op: op.Create, Actor: "a/x"}
	offer  = op.Event{Op: op.Offer, Actor: "a/x", OpID: "offer"}
)

func count(n int) op.Event {
	return op.Event{Op: op.Update, Actor: "a/x", Body: fmt.Appendf(nil, `{"message":"count %d"}`, n)}
}

func accept(by op.Actor) op.Event { return op.Event{Op: op.Accept, Actor: by} }

// commit replaces the ledger, on every node and for its subscriber, by events that leave the crate with this holder.
func (s *story) commit(holder op.Actor, events ...op.Event) {
	crate, watcher := op.Asset{Asset: "crate", Holder: holder, Version: uint64(len(events))}, s.subscriber("events")
	if events[len(events)-1].Op == op.Offer {
		crate.Offer = &op.OpenOffer{}
	}
	watcher.Got, s.Answers = nil, nil
	for i := range events {
		e := &events[i]
		e.Asset, e.Seq, e.Version = crate.Asset, uint64(i+1), uint64(i+1)
		watcher.Got = append(watcher.Got, Delivery{Event: new(*e), Time: second(200 + i)})
	}
	for i := range s.Nodes {
		s.Nodes[i].Events, s.Nodes[i].Assets = slices.Clone(events), []op.Asset{crate}
	}
}

func (s *story) subscriber(name string) *Subscriber {
	return &s.Subscribers[slices.IndexFunc(s.Subscribers, func(s Subscriber) bool { return s.Name == name })]
}

func (s *story) message(id string) *Message {
	return &s.Messages[slices.IndexFunc(s.Messages, func(m Message) bool { return m.ID == id })]
}

// deliver replaces what a subscriber got. Each message arrives five seconds after it was sent, or after the one before.
func (s *story) deliver(name string, ids ...string) {
	to, last := s.subscriber(name), time.Time{}
	to.Got = nil
	for _, id := range ids {
		m := s.message(id)
		last = slices.MaxFunc([]time.Time{last, m.Sent}, time.Time.Compare).Add(5 * time.Second)
		d := Delivery{ID: id, Topic: m.Topic, Time: last}
		_, _ = fmt.Sscanf(id, "record %d", &d.Number)
		to.Got = append(to.Got, d)
	}
}

// restore has a node record, at one second, that it is back from a backup of another.
func (s *story) restore(node, backup, at int) {
	s.Nodes[node].Restores = []Restore{{Backup: second(backup), Time: second(at)}}
}
