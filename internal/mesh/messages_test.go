package mesh

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mesh/link"
	"github.com/waybill-broker/waybill/internal/mesh/policy"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestMessagesCrossWithTheirProperties(t *testing.T) {
	for _, transport := range []link.Transport{link.TCP, link.QUIC} {
		t.Run(string(transport), func(t *testing.T) {
			n := plan(t, "m1", "m2", "m3")
			for _, s := range n.nodes {
				s.options.Transport = transport
			}
			a, b, c := n.start()
			sub, pub := b.subscriber("dock/#", 2), a.client()
			for qos := range byte(3) {
				pub.Publish("yard/1", "unwanted", qos)
				_, err := pub.Send(&paho.Publish{Topic: "dock/1", QoS: qos, Payload: []byte("hi"), Properties: &paho.PublishProperties{
					ContentType: "text/plain", CorrelationData: []byte("7"), MessageExpiry: new(uint32(600)),
					User: paho.UserProperties{{Key: "origin", Value: "m9/forged"}, {Key: "k", Value: "v"}},
				}})
				assert.NoError(t, err)
				got := sub.Expect("dock/1", "hi")
				if p := got.Properties; got.QoS != qos || p.ContentType != "text/plain" || string(p.CorrelationData) != "7" ||
					*p.MessageExpiry > 600 || p.User.Get("k") != "v" || !slices.Equal(p.User.GetAll("origin"), []string{"m1/n1"}) {
					t.Fatalf("QoS %d came as %+v", qos, got)
				}
			}
			if toB, toC := a.peer(b), a.peer(c); toB.MessagesSent != 3 || toC.MessagesSent != 0 || toB.Transport != string(transport) {
				t.Fatalf("%+v\n%+v", toB, toC)
			}
		})
	}
}

func TestAWillCrosses(t *testing.T) {
	a, b, _ := plan(t, "m1", "m2").start()
	sub := b.subscriber("gone/#", 1)
	a.dial(harness.Login{Will: &paho.WillMessage{Topic: "gone/robot", Payload: []byte("lost"), QoS: 1}}).Drop()
	sub.Expect("gone/robot", "lost")
}

func TestABacklogOutlastsAPartitionAndPowerCuts(t *testing.T) {
	a, b, _ := plan(t, "m1", "m2").start()
	login := harness.Login{ID: "keeper", Persistent: true}
	b.dial(login).Subscribe("jobs", 1).Close()
	a.net.settle()
	cut(a, b)
	for round := range 3 {
		pub := a.client()
		pub.Publish("jobs", "live only", 0)
		for i := range 20 {
			pub.Publish("jobs", fmt.Sprint(round*20+i), 1)
		}
		a.restartOn(a.fs.CrashClone(vfs.CrashCloneCfg{}))
	}
	if status := a.peer(b); status.Backlog != 60 || status.Connected {
		t.Fatalf("%+v", status)
	}
	heal(a, b)
	b.restartOn(b.fs.CrashClone(vfs.CrashCloneCfg{}))
	a.client().Publish("jobs", "60", 1)
	sub := b.dial(login)
	for i := range 61 {
		sub.Expect("jobs", fmt.Sprint(i))
	}
}

// workload runs one random script, and returns what each subscriber got from each publisher at each QoS, in order.
func workload(t *testing.T, n *network, seed uint64) map[string][]string {
	random := rand.New(rand.NewPCG(seed, 1)) //nolint:gosec // It must be repeatable.
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var subscribers, publishers []*harness.Client
	for i := range 6 {
		subscribers = append(subscribers, n.nodes[i%len(n.nodes)].client().Subscribe("end", 2))
		publishers = append(publishers, n.nodes[(i+1)%len(n.nodes)].client())
	}
	got := map[string][]string{}
	for round := range 4 {
		for _, c := range subscribers {
			filter := pick("a", "b", "+") + pick("", "/x", "/+", "/#")
			if filter == "+" || filter == "+/#" || random.IntN(4) == 0 {
				_, err := c.Paho.Unsubscribe(t.Context(), &paho.Unsubscribe{Topics: []string{pick("a/#", "b/x", "+/x", "+/+")}})
				assert.NoError(t, err)
			} else {
				c.Subscribe(filter, byte(random.IntN(3)))
			}
		}
		n.settle()
		for i := range 60 {
			p, qos, name := random.IntN(len(publishers)), byte(random.IntN(3)), pick("a", "b")+pick("", "/x", "/y", "/x/z")
			retain := random.IntN(5) == 0
			if retain {
				name = fmt.Sprint("a/x/", round, "-", p)
			}
			_, err := publishers[p].Send(&paho.Publish{Topic: name, QoS: qos, Retain: retain, Payload: fmt.Append(nil, p, "/", qos, " ", round, i)})
			assert.NoError(t, err)
		}
		for _, c := range publishers {
			for qos := range byte(3) {
				c.Publish("end", "", qos)
			}
		}
		for i, c := range subscribers {
			collect(c, 3*len(publishers), fmt.Sprint(i), got)
		}
		n.settle()
		for p := range publishers { // A later subscription would get them out of order with the live messages.
			publishers[0].Retain(fmt.Sprint("a/x/", round, "-", p), "")
		}
		n.settle()
	}
	return got
}

func collect(c *harness.Client, ends int, subscriber string, got map[string][]string) {
	for ends > 0 {
		switch m := c.Next(); {
		case m.Topic == "end":
			ends--
		case len(m.Payload) > 0:
			stream, _, _ := strings.Cut(string(m.Payload), " ")
			got[subscriber+" from "+stream] = append(got[subscriber+" from "+stream], fmt.Sprint(m.Topic, " ", m.QoS, " ", string(m.Payload)))
		}
	}
}

func TestThreeNodesDeliverAsOne(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			one, three := plan(t, "m1"), planAnother(t, "m1", "m1", "m2")
			one.start()
			three.start()
			want, got := workload(t, one, seed), workload(t, three, seed)
			if len(want) < 50 || len(got) != len(want) {
				t.Fatalf("%d streams on one node, %d on three", len(want), len(got))
			}
			for stream := range want {
				if !slices.Equal(got[stream], want[stream]) {
					t.Fatalf("%s:\n one: %q\nthree: %q", stream, want[stream], got[stream])
				}
			}
		})
	}
}

func TestASharedSubscriptionSpansTheNodesOfOneMember(t *testing.T) {
	a, b, c := plan(t, "m1", "m1", "m2").start()
	here, there, foreign := a.subscriber("$share/g/jobs", 1), b.subscriber("$share/g/jobs", 1), c.subscriber("$share/g/jobs", 1)
	pub := a.client()
	for i := range 20 {
		pub.Publish("jobs", fmt.Sprint(i), 1)
		foreign.Expect("jobs", fmt.Sprint(i))
	}
	seen := map[string]bool{}
	for range 10 {
		seen[string(here.Next().Payload)], seen[string(there.Next().Payload)] = true, true
	}
	if len(seen) != 20 {
		t.Fatalf("%d of 20 jobs were done", len(seen))
	}
	cut(a, b)
	for range 4 {
		pub.Publish("jobs", "now", 1)
		here.Expect("jobs", "now")
	}
}

func TestRetainedValuesConvergeAfterAPartition(t *testing.T) {
	a, b, c := plan(t, "m1", "m1", "m2").start()
	left, right := a.client(), b.client()
	left.Retain("doomed", "1")
	left.Retain("revived", "1")
	a.net.settle()
	cut(a, b)
	cut(a, c)
	left.Retain("both", "earlier")
	left.Retain("doomed", "2")
	left.Retain("revived", "")
	_, err := left.Send(&paho.Publish{Topic: "quick", Payload: []byte("0"), Retain: true})
	assert.NoError(t, err)
	a.awaitRetained("both=earlier doomed=2 quick=0")
	last := now()
	assert.Eventually(t, "the clock to move", func() bool { return now() > last })
	right.Retain("both", "later")
	right.Retain("doomed", "")
	right.Retain("revived", "3")
	heal(a, b)
	heal(a, c)
	for _, s := range a.net.nodes {
		s.awaitRetained("both=later quick=0 revived=3")
	}
}

func TestANewPeerOrRuleGetsTheRetainedValues(t *testing.T) {
	n := plan(t, "m1", "m2")
	a, b := n.nodes[0], n.nodes[1]
	a.options.Rules.Export, b.options.Rules.Import = sharing("a", "b"), sharing("a", "c")
	a.start()
	for _, name := range []string{"a", "b", "c"} {
		a.client().Retain(name, "1")
	}
	b.start()
	b.awaitRetained("a=1")
	b.SetRules(policy.Rules{Import: sharing("#")})
	b.awaitRetained("a=1 b=1")
	sub := b.subscriber("+", 1)
	a.SetRules(policy.Rules{Export: sharing("#")})
	for _, name := range []string{"a", "b", "c"} { // Those that it had are not delivered again.
		sub.Expect(name, "1")
	}
	b.restartOn(vfs.NewCrashableMem())
	b.SetRules(policy.Rules{Import: sharing("#")})
	b.awaitRetained("a=1 b=1 c=1")
}

func TestAStampFarAheadMovesNoClockAndYieldsToALocalPublish(t *testing.T) {
	a, b, _ := plan(t, "m1", "m1").start()
	a.store.Locked(func() { a.stamps = hybridClock(mqtt.StampAt(now().Add(2 * maxAhead))) })
	a.client().Retain("t", "from the future")
	b.awaitRetained("t=from the future")
	b.client().Retain("t", "now")
	a.awaitRetained("t=now")
	b.store.Locked(func() {
		if uint64(b.stamps) > mqtt.StampAt(now()+1) {
			t.Error("the clock has followed")
		}
	})
}

func TestAFullOutboxSlowsAndThenSheds(t *testing.T) {
	n := plan(t, "m1", "m2")
	n.nodes[0].options.OutboxLimit = 1000
	a, b, _ := n.start()
	sub, pub := b.subscriber("t", 1), a.client()
	cut(a, b)
	began := now()
	pub.Publish("t", strings.Repeat("x", 1000), 1)
	if waited := now() - began; waited < mqtt.Millis(mqtt.BackpressureTimeout.Milliseconds()) {
		t.Fatalf("the publisher was held for %d ms", waited)
	}
	pub.Retain("t", "shed")
	a.awaitLog("cause=queue_full messages=1")
	if status := a.peer(b); status.Backlog != 1 || status.MessagesDropped != 1 || status.LagSeconds < 4 {
		t.Fatalf("%+v", status)
	}
	heal(a, b)
	sub.Expect("t", strings.Repeat("x", 1000))
	sub.Expect("t", "shed") // A retained value is made up for.
}

func TestALowDiskRefusesNewWorkAndLosesNone(t *testing.T) {
	a, b, _ := plan(t, "m1", "m2").start()
	sub, pub := b.subscriber("t", 1), a.client()
	b.fillDisk(true)
	pub.Publish("t", "waits", 1)
	a.fillDisk(true)
	if reason, err := pub.Send(&paho.Publish{Topic: "t", QoS: 1}); err != nil || reason != 0x97 {
		t.Fatalf("%#x, %v", reason, err)
	}
	pub.Publish("t", "live", 0)
	sub.Expect("t", "live")
	b.fillDisk(false)
	sub.Expect("t", "waits")
}

func TestAnUnwantedMessageWritesNothing(t *testing.T) {
	a, b, _ := plan(t, "m1", "m2").start()
	b.subscriber("wanted", 0)
	m, route := &mqtt.Message{Topic: "unwanted/by/all", QoS: 1}, &mqtt.Route{}
	a.update(func(batch *store.Batch) {
		before := batch.Size()
		refusal := a.Admit(m, route)
		a.Stage(batch, m, route)
		if refusal != nil || batch.Size() != before || route.Stored || len(route.Hops) > 0 {
			t.Errorf("a message that no peer wants got the refusal %v, the route %+v and %d bytes", refusal, route, batch.Size()-before)
		}
	})
}
