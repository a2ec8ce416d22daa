package check

// This file adds every further feature to the story, and breaks the promise of each.

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client/op"
)

// These events follow the four of the crate. Each is of a height and a second that equal its seq.
const (
	pallet   = 5 // is created, exported and moved
	box      = 8 // is created and exported, and stays
	price    = 11
	note     = 12 // is erased by the next
	upgraded = 3
)

func fullStory() *story {
	s := soundStory()
	for i, m := range []Message{
		{ID: "cold", Topic: "entity/room", Entity: true}, {ID: "warm", Topic: "entity/room", Entity: true},
		{ID: "inbound", Topic: "inbound", Bridged: true},
	} {
		m.Publisher, m.Node, m.QoS, m.Sent, m.Acked = m.Topic, "a", 1, second(150+10*i), second(151+10*i)
		s.Messages = append(s.Messages, m)
	}
	for name, kind := range map[string]Kind{"rover": Rover, "bridge": BehindBridge, "webhook": Webhook} {
		s.Subscribers = append(s.Subscribers, Subscriber{Name: name, Node: "b", Filter: "data/#", Kind: kind, At: "north", Fence: "north"})
		passes(name, "first", "second", "third")(s)
	}
	s.subscriber("rover").Moves = []Move{{Began: second(12), Ended: second(13), Linked: true}}
	s.Subscribers = append(s.Subscribers,
		Subscriber{Name: "notified", Node: "a", Filter: "entity/#", Kind: Notifications}, Subscriber{Name: "inbound", Node: "a", Filter: "inbound"})
	s.deliver("notified", "cold", "warm")
	s.deliver("inbound", "inbound")

	value := op.PrivateSet{"v": {Digest: op.Hash{1}}}
	events := append(s.Nodes[a].Events,
		op.Event{Asset: "pallet", Op: op.Create}, op.Event{Asset: "pallet", Op: op.Export}, op.Event{Asset: "pallet", Op: op.Moved},
		op.Event{Asset: "box", Op: op.Create}, op.Event{Asset: "box", Op: op.Export}, op.Event{Asset: "box", Op: op.ExportFailed},
		op.Event{Asset: "price", Op: op.Create, Version: 1, Private: value},
		op.Event{Asset: "note", Op: op.Create, Version: 1, Files: value}, op.Event{Asset: "note", Op: op.Erase, Version: 2})
	for i := range events {
		events[i].Seq, events[i].Height, events[i].Time = uint64(i+1), int64(i+1), op.TimeOf(second(i+1))
	}
	s.Answers, s.Nodes[b].Receipts[0].Proves = nil, events[0]
	s.Subscribers = slices.DeleteFunc(s.Subscribers, func(s Subscriber) bool { return s.Name == "events" })
	for i := range s.Nodes {
		n := &s.Nodes[i]
		n.Events, n.Status = slices.Clone(events), op.LedgerStatus{Network: "home", Rules: op.Rules, RulesSince: upgraded}
		n.Assets = append(n.Assets, op.Asset{Asset: "pallet", Closed: true}, op.Asset{Asset: "box"},
			op.Asset{Asset: "price", Version: 1}, op.Asset{Asset: "note", Version: 2})
		n.Entities, n.Shown, n.Stored = map[string]string{"entity/room": "warm"}, map[string]bool{"1250": true}, map[string]bool{"1250": true}
	}
	s.Upgraded, s.Forgotten = true, []string{"dora"}
	s.Secrets = []Secret{
		{Asset: "price", Text: "1250", Node: "a", Readers: []string{"a", "b"}, Sent: second(price - 1), Acked: second(price)},
		{Asset: "note", Text: "fragile", Node: "a", Readers: []string{"a", "b"}, Sent: second(note - 1), Acked: second(note)},
	}
	s.Abroad = &Node{
		Name:   "far",
		Events: []op.Event{arrival("pallet", pallet+1), {Asset: "pallet@home", Op: op.Accept}, arrival("box", box+1), {Asset: "box@home", Op: op.Decline}},
		Assets: []op.Asset{{Asset: "pallet@home"}, {Asset: "box@home", Closed: true}},
	}
	pruner := &s.Nodes[b]
	pruner.KeepEvents, pruner.Status.PrunedTo, pruner.Events = time.Minute, 2, pruner.Events[2:]
	s.States = append(s.States, State{Node: "b", Height: 3, PrunedTo: 2, Time: second(62)})
	return s
}

func arrival(id string, export int) op.Event {
	return op.Event{Asset: id + "@home", Op: op.Import, Body: fmt.Appendf(nil, `{"seq":%d}`, export)}
}

// passes has a subscriber get these messages, and then the one of QoS 1.
func passes(name string, ids ...string) func(*story) {
	return func(s *story) {
		s.deliver(name, append(ids, "often")...)
		for i, d := range s.subscriber(name).Got {
			s.subscriber(name).Got[i].PostID = "post of " + d.ID
		}
	}
}

func posts(i int, change func(*Delivery)) func(*story) {
	return func(s *story) {
		passes("webhook", "first", "first", "second", "third")(s)
		change(&s.subscriber("webhook").Got[i])
	}
}

// overtakes has the rover's first two messages change places, and a move with a link down last between two seconds.
func overtakes(began, ended int) func(*story) {
	return func(s *story) {
		passes("rover", "second", "first", "third")(s)
		s.subscriber("rover").Moves = []Move{{Began: second(began), Ended: second(ended)}}
	}
}

func rewrites(seq int, name op.Name) func(*story) {
	return func(s *story) { s.Nodes[a].Events[seq-1].Op, s.Nodes[b].Events[seq-3].Op = name, name }
}

func losesPrice(nodes ...int) func(*story) {
	return func(s *story) {
		for _, n := range nodes {
			s.Nodes[n].Shown, s.Nodes[n].Stored = nil, nil
		}
	}
}

func excludesB(s *story) { s.Secrets[0].Readers = []string{"a"} }

func TestAHistoryOfEveryFeaturePassesAndIsCounted(t *testing.T) {
	want := Counts{
		Acknowledged: 17, Delivered: 5, KeptOut: 16, Records: 2, RetainedTopics: 1, Events: 13, HeightsCompared: 1, Receipts: 1, AuditRecords: 18,
		Moves: 1, LinkedMoves: 1, Roamed: 4, BridgedOut: 4, BridgedIn: 1, Posts: 4, Notifications: 2, Entities: 1, SecretsShown: 2, SecretsFound: 2,
		SecretsErased: 1, Forgotten: 1, Pruned: 2, Crossed: 1, NotCrossed: 1, EventsBeforeUpgrade: 2,
	}
	if report := Check(&fullStory().History); len(report.Violations) > 0 || report.Counts != want {
		t.Errorf("got %+v, want no breach and %+v", report, want)
	}
}

func TestEachFeaturesBrokenPromiseIsFound(t *testing.T) {
	for name, c := range map[string]struct {
		broken Promise
		tamper func(*story)
	}{
		"a move loses a message":             {Roaming, passes("rover", "first", "third")},
		"a move repeats a message":           {Roaming, passes("rover", "first", "second", "second", "third")},
		"a linked move changes the order":    {Roaming, passes("rover", "second", "first", "third")},
		"the order changes before a move":    {Roaming, overtakes(50, 60)},
		"the order changes after a move":     {Roaming, overtakes(-9, -1)},
		"a bridge loses a message":           {Bridges, passes("bridge", "first", "third")},
		"a bridge repeats at QoS 2":          {Bridges, passes("bridge", "first", "first", "second", "third")},
		"a bridge changes the order":         {Bridges, passes("bridge", "second", "first", "third")},
		"a bridge loses an incoming message": {NoLoss, func(s *story) { s.deliver("inbound") }},
		"a post is missing":                  {Webhooks, passes("webhook", "first", "third")},
		"posts change places":                {Webhooks, passes("webhook", "second", "first", "third")},
		"a signature is bad":                 {Webhooks, posts(0, func(d *Delivery) { d.Forged = true })},
		"a retry has another id":             {Webhooks, posts(1, func(d *Delivery) { d.PostID = "other" })},
		"two messages have one id":           {Webhooks, posts(2, func(d *Delivery) { d.PostID = "post of first" })},
		"a notification is missing":          {Notified, func(s *story) { s.deliver("notified", "warm") }},
		"notifications change places":        {Notified, func(s *story) { s.deliver("notified", "warm", "cold") }},
		"a mirror is stale":                  {Entities, func(s *story) { s.Nodes[b].Entities["entity/room"] = "cold" }},
		"an entity is lost everywhere":       {Entities, func(s *story) { s.Nodes[a].Entities, s.Nodes[b].Entities = nil, nil }},
		"a stranger serves a secret":         {Confidential, both(excludesB, func(s *story) { s.Nodes[b].Stored = nil })},
		"a stranger stores a secret":         {Confidential, both(excludesB, func(s *story) { s.Nodes[b].Shown = nil })},
		"a reader lacks a secret":            {Available, losesPrice(b)},
		"all readers lack it":                {Available, losesPrice(a, b)},
		"a restored writer does not fetch":   {Available, both(losesPrice(a), restores(a, price-2, price+1))},
		"an erased secret is served":         {Erasure, func(s *story) { s.Nodes[b].Shown["fragile"] = true }},
		"an erased secret is in a file":      {Erasure, func(s *story) { s.Nodes[b].Stored["fragile"] = true }},
		"a forgotten name is in a file":      {Erasure, func(s *story) { s.Nodes[a].Stored["dora"] = true }},
		"a young event is pruned":            {Pruning, func(s *story) { s.States[3].Time = second(61) }},
		"a node prunes unasked":              {Pruning, func(s *story) { s.States[3].Node = "a" }},
		"more is gone than was pruned":       {NoFork, func(s *story) { s.Nodes[b].Events = s.Nodes[b].Events[1:] }},
		"a digest differs":                   {NoFork, func(s *story) { s.Nodes[b].Events[price-3].Private = op.PrivateSet{"v": {}} }},
		"an accepted export is unlocked":     {OneNetwork, rewrites(pallet+2, op.ExportFailed)},
		"a declined export is closed":        {OneNetwork, rewrites(box+2, op.Moved)},
		"a locked asset is updated":          {OneNetwork, rewrites(box+2, op.Update)},
		"an export never ends": {OneNetwork, func(s *story) {
			s.Abroad.Events = append(s.Abroad.Events, op.Event{Seq: 5, Asset: "pallet@home", Op: op.Export})
		}},
		"an asset is live in both":       {OneNetwork, func(s *story) { s.Abroad.Assets[1].Closed = false }},
		"an asset is live in neither":    {OneNetwork, func(s *story) { s.Abroad.Assets[0].Closed = true }},
		"a node upgrades a block later":  {Upgrade, func(s *story) { s.Nodes[b].Status.RulesSince++ }},
		"the votes change nothing":       {Upgrade, func(s *story) { s.Nodes[a].Status.Rules, s.Nodes[b].Status.Rules = 1, 1 }},
		"a new receipt has other holder": {Receipts, provesHolder(upgraded)},
	} {
		s := fullStory()
		c.tamper(s)
		s.expectOnly(t, name, c.broken)
	}
}

func provesHolder(seq int) func(*story) {
	return func(s *story) {
		proven := s.Nodes[a].Events[seq-1]
		proven.Holder = "b/y"
		s.Nodes[b].Receipts[0].Proves = proven
	}
}

func TestWhatTheFeaturesAllowPasses(t *testing.T) {
	for name, change := range map[string]func(*story){
		"overtaking while a link is down":   overtakes(5, 30),
		"a post that is repeated":           posts(0, func(*Delivery) {}),
		"a secret that a restore has taken": both(losesPrice(a, b), restores(a, price-2, price+1)),
		"what an old receipt leaves open":   provesHolder(upgraded - 1),
		"a value in a reader's event": func(s *story) {
			s.Nodes[b].Events[price-3].Private = op.PrivateSet{"v": {Digest: op.Hash{1}, Value: []byte("1250")}}
		},
	} {
		s := fullStory()
		change(s)
		if found := Check(&s.History).Violations; len(found) > 0 {
			t.Errorf("%s: found %q", name, found)
		}
	}
}
