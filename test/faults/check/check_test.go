package check

import (
	"slices"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client/op"
)

const a, b = 0, 1

func TestASoundHistoryPassesAndIsCounted(t *testing.T) {
	want := Counts{Acknowledged: 14, Delivered: 4, KeptOut: 4, Records: 2, RetainedTopics: 1, Events: 4, HeightsCompared: 1, Receipts: 1, AuditRecords: 18}
	if report := Check(&soundStory().History); len(report.Violations) > 0 || report.Counts != want {
		t.Errorf("got %+v, want no breach and %+v", report, want)
	}
}

// gets has the subscriber to data get these messages, and then the one of QoS 1.
func gets(ids ...string) func(*story) {
	return func(s *story) { s.deliver("data", append(ids, "often")...) }
}

func alsoGets(id string) func(*story) {
	return func(s *story) { s.deliver("data", "first", "second", "third", "often", id) }
}

// missedInGap has b restored, and then record a gap of one message.
func missedInGap(peer string, at int, got ...string) func(*story) {
	return func(s *story) {
		gets(got...)(s)
		s.restore(b, 0, 21)
		s.Nodes[b].Gaps = []Gap{{Peer: peer, Messages: 1, Time: second(at)}}
	}
}

func both(f, g func(*story)) func(*story) { return func(s *story) { f(s); g(s) } }

func restores(node, backup, at int) func(*story) {
	return func(s *story) { s.restore(node, backup, at) }
}

func retains(onA, onB string) func(*story) {
	return func(s *story) { s.Nodes[a].Retained["kept"], s.Nodes[b].Retained["kept"] = onA, onB }
}

func commits(holder op.Actor, events ...op.Event) func(*story) {
	return func(s *story) { s.commit(holder, append([]op.Event{create}, events...)...) }
}

func watches(seqs ...int) func(*story) {
	return func(s *story) {
		watcher := s.subscriber("events")
		all := watcher.Got
		watcher.Got = nil
		for i, seq := range seqs {
			watcher.Got = append(watcher.Got, Delivery{Event: all[seq-1].Event, Time: second(200 + 2*i)})
		}
	}
}

func accuses(node string) func(*story) {
	return func(s *story) {
		for i := range s.Nodes {
			s.Nodes[i].Status.Evidence = []op.Evidence{{Node: node}}
		}
	}
}

func twin(s *story) { s.Twin = "a" }

func lacksRecords(s *story) {
	s.Nodes[b].Trail = Trail{Anchored: 9, Incomplete: true, Failure: "missing"}
}

func TestEachBrokenPromiseIsFound(t *testing.T) {
	for name, c := range map[string]struct {
		broken Promise
		tamper func(*story)
	}{
		"a message is lost":                  {NoLoss, gets("first", "third")},
		"the last is lost":                   {NoLoss, func(s *story) { s.deliver("data", "first", "second", "third") }},
		"more are lost than the gap counts":  {NoLoss, missedInGap("a", 22, "third")},
		"the gap is with another peer":       {NoLoss, missedInGap("c", 22, "first", "third")},
		"the gap is long after the loss":     {NoLoss, missedInGap("a", 99, "first", "third")},
		"the gap follows no restore":         {NoLoss, both(missedInGap("a", 22, "first", "third"), func(s *story) { s.Nodes[b].Restores = nil })},
		"a restored receiver records no gap": {NoLoss, both(gets("first", "third"), restores(b, 0, 21))},
		"the sender's backup held it":        {NoLoss, both(gets("first", "third"), restores(a, 12, 15))},
		"it was sent after the restore":      {NoLoss, both(gets("first", "third"), restores(a, 5, 9))},
		"a repeat at QoS 2":                  {NoRepeat, alsoGets("first")},
		"a repeat after a later restore":     {NoRepeat, both(alsoGets("first"), restores(b, 0, 99))},
		"two change places":                  {InOrder, gets("second", "first", "third")},
		"a payload is altered":               {NoInvention, both(alsoGets("often"), func(s *story) { s.subscriber("data").Got[4].ID = "oftem" })},
		"a topic is altered":                 {NoInvention, both(alsoGets("often"), func(s *story) { s.subscriber("data").Got[4].Topic = "data/x" })},
		"a filter is ignored":                {NoInvention, alsoGets("old")},
		"a retained value is made up":        {NoInvention, func(s *story) { s.Nodes[a].Retained["other"] = "new" }},
		"a message's fence leaks":            {Fences, alsoGets("for the south")},
		"a subscription's fence leaks":       {Fences, alsoGets("from the south")},
		"it crosses without an export":       {Sharing, alsoGets("secret")},
		"it crosses without an import":       {Sharing, alsoGets("unwanted")},
		"retained values differ":             {Retained, retains("new", "old")},
		"all keep the older value":           {Retained, retains("old", "old")},
		"a deleted value comes back":         {Retained, both(retains("old", "old"), func(s *story) { s.message("new").Deletes = true })},
		"all lose the value":                 {Retained, func(s *story) { s.Nodes[a].Retained, s.Nodes[b].Retained = nil, nil }},
		"a record is lost":                   {Feeds, func(s *story) { s.deliver("feed", "record 1") }},
		"a record comes twice":               {Feeds, func(s *story) { s.deliver("feed", "record 1", "record 2", "record 2") }},
		"a feed's numbers jump":              {Feeds, func(s *story) { s.subscriber("feed").Got[1].Number = 3 }},
		"an op is lost":                      {OpsKept, commits("a/x", count(2))},
		"two ops change places":              {OpsKept, commits("a/x", count(2), count(1))},
		"an answer is not in the ledger":     {OpsKept, func(s *story) { s.Answers[0].Seq++ }},
		"an op by MQTT takes effect twice":   {OpsOnce, commits("a/x", count(1), count(2), count(2))},
		"an op_id takes effect twice":        {OpsOnce, commits("a/x", count(1), count(2), offer, offer)},
		"two accept one offer":               {OneHolder, commits("b/z", count(1), count(2), offer, accept("b/y"), accept("b/z"))},
		"a former holder acts":               {OneHolder, commits("b/y", count(1), offer, accept("b/y"), count(2))},
		"a node shows another holder":        {OneHolder, func(s *story) { s.Nodes[b].Assets[0].Holder = "b/y" }},
		"an event differs":                   {NoFork, func(s *story) { s.Nodes[b].Events[1].Actor = "b/y" }},
		"a node lacks the last event":        {NoFork, func(s *story) { s.Nodes[b].Events = s.Nodes[b].Events[:3] }},
		"the states differ":                  {NoFork, func(s *story) { s.States[2].Hash[0]++ }},
		"a subscriber saw another history":   {NoFork, func(s *story) { s.subscriber("events").Got[1].Event.Actor = "b/y" }},
		"an event is skipped":                {EventStreams, watches(1, 3, 4)},
		"an event comes twice":               {EventStreams, watches(1, 2, 2, 3, 4)},
		"the events dry up":                  {EventStreams, watches(1, 2, 3)},
		"a twin goes unseen":                 {Evidence, twin},
		"an honest node signs twice":         {Evidence, both(twin, accuses("b"))},
		"a receipt fails":                    {Receipts, func(s *story) { s.Nodes[b].Receipts[0].Failure = "a bad signature" }},
		"a receipt proves something else":    {Receipts, func(s *story) { s.Nodes[b].Receipts[0].Proves.Actor = "b/y" }},
		"a trail is altered":                 {Trails, both(restores(b, 0, 1), func(s *story) { s.Nodes[b].Trail.Failure = "a bad hash" })},
		"a trail lacks anchored records":     {Trails, lacksRecords},
		"a trail was never anchored":         {Trails, func(s *story) { s.Nodes[b].Trail.Anchored = 0 }},
		"two replicas both acknowledge":      {OneActive, probes(31)},
	} {
		s := soundStory()
		c.tamper(s)
		s.expectOnly(t, name, c.broken)
	}
}

func (s *story) expectOnly(t *testing.T, name string, broken Promise) {
	t.Helper()
	found := Check(&s.History).Violations
	if len(found) == 0 || slices.ContainsFunc(found, func(v Violation) bool { return v.Promise != broken }) {
		t.Errorf("%s: found %q, want only breaches of %q", name, found, broken)
	}
}

func TestWhatThePromisesAllowPasses(t *testing.T) {
	for name, change := range map[string]func(*story){
		"a repeat at QoS 1":                      alsoGets("often"),
		"the loss of a refused message":          both(gets("first", "third"), func(s *story) { s.message("second").Acked = time.Time{} }),
		"a loss in the receiver's gap":           missedInGap("a", 22, "first", "third"),
		"a loss in the sender's gap":             both(gets("first", "third"), restores(a, 5, 15)),
		"a repeat by a restored receiver":        both(alsoGets("third"), restores(b, 21, 36)),
		"events again after a restore":           both(watches(1, 2, 2, 3, 4), restores(b, 0, 203)),
		"either of two concurrent values":        both(retains("old", "old"), func(s *story) { s.message("old").Acked = s.message("new").Acked }),
		"a value that a restore has undone":      both(retains("old", "new"), restores(a, 85, 95)),
		"a handover":                             commits("b/y", count(1), count(2), offer, accept("b/y")),
		"a replica that takes over from another": probes(29),
		"a twin that is named":                   both(twin, accuses("a")),
		"a restored node's shorter trail":        both(lacksRecords, restores(b, 0, 1)),
	} {
		s := soundStory()
		change(s)
		if found := Check(&s.History).Violations; len(found) > 0 {
			t.Errorf("%s: found %q", name, found)
		}
	}
}

// probes has one replica serve from second 30 on, and another acknowledge a message that was sent at this second. That
// answer comes late either way, as from a process that was paused.
func probes(lastSent int) func(*story) {
	return func(s *story) {
		s.Probes = []Probe{
			{Replica: "old", Connected: second(10), Sent: second(lastSent), Acked: second(50)},
			{Replica: "new", Connected: second(30), Sent: second(40), Acked: second(41)},
		}
	}
}
