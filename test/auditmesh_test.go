package test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/audit"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/test/harness"
)

// watched is a subscriber, and all that it has really got.
type watched struct {
	node   *harness.Node
	login  harness.Login
	client *harness.Client // nil while it is away
	past   []*harness.Client
}

func (w *watched) connect(t *testing.T) {
	t.Helper()
	w.client = harness.Dial(t, w.node.MQTT, w.login)
	w.past = append(w.past, w.client)
}

// tallyTrail counts the deliveries that the trails say were made, as "CLIENT TOPIC", and notes each reason for none.
func tallyTrail(nodes []*harness.Node, online, reasons map[string]bool) (sent map[string]int, settled bool) {
	sent, settled = map[string]int{}, true
	for _, n := range nodes {
		for _, r := range trailOf(n, "topic=w/%23&action=publish,replay") {
			reasons[string(r.Reason)], reasons["from "+r.Origin] = true, true
			for _, to := range r.Recipients {
				if reasons[string(to.Reason)] = true; to.Sent {
					sent[to.Client+" "+r.Topic]++
				}
				settled = settled && (to.Settled() || to.Outcome == trail.Queued && !online[to.Client])
			}
		}
	}
	return sent, settled
}

func TestTrailsRecipientsAreWhoReallyGotEachMessage(t *testing.T) {
	t.Parallel()
	a, b := twoMembers(t)
	nodes, random := []*harness.Node{a, b}, rand.New(rand.NewPCG(7, 7))
	for _, n := range nodes {
		n.WriteFile("acl", "user all\ntopic readwrite w/#\nuser some\ntopic readwrite w/0/#\n")
		n.Set("auth.acl_file=acl").Start()
	}
	place := func(i int) paho.UserProperties {
		return paho.UserProperties{{Key: "location", Value: fmt.Sprint(i%3*10, ",0")}}
	}
	filters := []string{"w/#", "$geo/in/circle:10,0,1000/w/#", "w/+/+", "$share/g/w/1/#"}
	var subscribers []*watched
	for i := range 16 {
		w := &watched{node: nodes[i%2], login: harness.Login{ID: fmt.Sprint("s", i), User: "all", Persistent: true, Properties: place(i)}}
		if i%5 == 0 {
			w.login.User = "some"
		}
		w.connect(t)
		w.client.TrySubscribe(filters[i/2%len(filters)], byte(i%3))
		subscribers = append(subscribers, w)
	}
	var publishers []*harness.Client
	for i := range 6 {
		publishers = append(publishers, harness.Dial(t, nodes[i%2].MQTT, harness.Login{ID: fmt.Sprint("p", i), User: []string{"all", "some"}[i/5], Properties: place(i)}))
	}
	got, reasons := map[string]int{}, map[string]bool{}
	agree := func() {
		for _, n := range nodes {
			awaitOnlyPeer(t, n, "a quiet link", func(p mesh.PeerStatus) bool { return p.Connected && p.Interests > 0 && p.Backlog == 0 })
		}
		assert.Eventually(t, "the trails to say what the clients got", func() bool {
			online := map[string]bool{}
			for _, w := range subscribers {
				online[w.login.ID] = w.client != nil
				for _, c := range w.past {
					for len(c.Messages) > 0 {
						got[w.login.ID+" "+plainTopic((<-c.Messages).Topic)]++
					}
				}
			}
			sent, settled := tallyTrail(nodes, online, reasons)
			return settled && maps.Equal(sent, got)
		})
	}
	agree()
	for round := range 4 {
		for i := range 40 {
			name := fmt.Sprintf("w/%d/%d-%d", random.IntN(2), round, i)
			if random.IntN(3) == 0 {
				name = fmt.Sprintf("$geo/in/circle:%d,0,1000/%s", random.IntN(4)*10, name)
			}
			_, err := publishers[random.IntN(len(publishers))].Send(&paho.Publish{Topic: name, QoS: byte(1 + random.IntN(2))})
			assert.NoError(t, err)
		}
		agree()
		for _, w := range subscribers {
			if w.client == nil {
				w.connect(t)
			} else if round < 3 && random.IntN(3) == 0 {
				w.client.Close()
				w.client = nil
				assert.Eventually(t, "a disconnect", func() bool { return len(trailOf(w.node, "action=disconnect&client="+w.login.ID)) == len(w.past) })
			}
		}
	}
	agree()
	for _, want := range []string{"forbidden", "offline", "fence", "from m1/n1", "from m2/n2"} {
		if !reasons[want] || len(got) < 200 {
			t.Errorf("%d deliveries, and no %q among %v", len(got), want, slices.Sorted(maps.Keys(reasons)))
		}
	}
}

// plainTopic drops the prefix that a subscription put before a topic under w/.
func plainTopic(name string) string { return name[strings.LastIndex(name, "w/"):] }

func TestTraceCrossesMembersAndNamesOnlyWithConsent(t *testing.T) {
	t.Parallel()
	a, b := twoMembers(t)
	a.Set("mesh.local=[private]").Start()
	b.Start()
	sub := harness.Dial(t, b.MQTT, harness.Login{ID: "their-robot"}).Subscribe("#", 0)
	awaitOnlyPeer(t, a, "the interest", func(p mesh.PeerStatus) bool { return p.Interests > 0 })
	pub := harness.Dial(t, a.MQTT, harness.Login{ID: "our-scanner"})
	pub.Publish("private", "", 1)
	pub.Publish("dock", "x", 1)
	sub.Expect("dock", "x")
	id := trailOf(a, "topic=dock")[0].Message
	assert.DeepEqual(t, trailOf(b, "topic=dock")[0].Message, id)
	assert.DeepEqual(t, trailOf(a, "topic=private")[0].Hops[0].Outcome, trail.Withheld)
	if result := a.Run("audit", "trace", id).Expect(t, 0, "m2/n2", "1 not named"); strings.Contains(result.Stdout, "their-robot") {
		t.Errorf("the recipient is named: %s", result.Stdout)
	}
	b.Stop()
	var trace audit.Trace
	if a.Get("/v1/audit/messages/"+id, &trace); len(trace.Answers) != 1 || len(trace.Unanswered) != 1 {
		t.Errorf("with the peer down: %+v", trace)
	}
	b.Set("audit.disclose=[m1]").Start()
	assert.Eventually(t, "the peer to name its recipient", func() bool { return strings.Contains(a.Run("audit", "trace", id).Stdout, "their-robot") })
}

func TestTheTrailFollowsARetainedValueToANewPeer(t *testing.T) {
	t.Parallel()
	a, b := twoMembers(t)
	a.Start()
	harness.Dial(t, a.MQTT, harness.Login{}).Retain("dock", "open")
	b.Start()
	harness.Dial(t, b.MQTT, harness.Login{}).Subscribe("dock", 1).Expect("dock", "open")
	id := trailOf(a, "action=publish&topic=dock")[0].Message
	assert.DeepEqual(t, trailOf(a, "action=forward&topic=dock")[0].Message, id)
	a.Run("audit", "who", id).Expect(t, 0, "n2")
	a.Run("audit", "trace", id).Expect(t, 0, "to peer", "m2/n2")
}
