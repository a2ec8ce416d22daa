package roaming

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/test/harness"
)

func robot() harness.Login { return harness.Login{ID: "robot", User: "ann", Persistent: true} }

func robotWithWill(id string) harness.Login {
	return harness.Login{ID: id, Persistent: true, Will: &paho.WillMessage{Topic: "state/" + id, Payload: []byte("offline"), QoS: 1, Retain: true}}
}

func TestALongQueueFollowsItsClientAheadOfNewMessages(t *testing.T) {
	a, b, partner := start(plan(t, "m1", "m1", "m2"))
	a.dial(robot()).Subscribe("jobs", 2).Close()
	a.settle()
	pub, padding := partner.client(), strings.Repeat(" ", 20<<10)
	var want []string
	for i := range 150 {
		pub.Publish("jobs", fmt.Sprint(i, padding), 2)
		want = append(want, fmt.Sprint(i))
	}
	c := b.resume(robot())
	for i := 150; i < 200; i++ {
		pub.Publish("jobs", fmt.Sprint(i), 2)
		want = append(want, fmt.Sprint(i))
	}
	assert.DeepEqual(t, payloads(c, len(want)), want)
	a.expectNoMore(c)
	assert.Equal(t, a.broker.Stats().Subscriptions, 0)
	assert.Equal(t, a.Status().MovedOut, 1)
	assert.Equal(t, b.Status().MovedIn, 1)
}

func TestTheOldConnectionIsClosedAsATakeover(t *testing.T) {
	a, b, _ := start(plan(t, "m1", "m1"))
	for _, persistent := range []bool{true, false} {
		login := harness.Login{ID: fmt.Sprint(persistent), Persistent: persistent}
		old := a.dial(login)
		assert.Equal(t, b.dial(login).Connack.SessionPresent, persistent)
		old.WaitClosed()
	}
	a.awaitMoves()
	assert.Equal(t, a.broker.Stats().Sessions, 0)
}

func TestACleanStartEndsTheSessionOnASibling(t *testing.T) {
	a, b, _ := start(plan(t, "m1", "m1"))
	a.dial(robot()).Subscribe("jobs", 1).Close()
	b.dial(harness.Login{ID: "robot", User: "ann"}).Close()
	assert.Equal(t, a.broker.Stats().Sessions, 0)
	assert.Equal(t, a.dial(robot()).Connack.SessionPresent, false)
}

func TestASessionMovesOnlyToItsUserAndUnderTheNewACL(t *testing.T) {
	nodes := plan(t, "m1", "m1")
	nodes[1].forbidden = "secret"
	a, b, _ := start(nodes)
	a.dial(robot()).Subscribe("secret", 1).Subscribe("jobs", 1).Close()
	a.client().Publish("secret", "plans", 1)
	a.client().Publish("jobs", "1", 1)
	expectRefusal := func() {
		c, _ := harness.TryDial(t, b.clients.Addr().String(), harness.Login{ID: "robot", User: "eve"})
		assert.Equal(t, c.Connack.ReasonCode, byte(reason.NotAuthorized))
	}
	expectRefusal()
	a.crash()
	expectRefusal()
	a.start()
	a.settle()
	c := b.resume(robot())
	c.Expect("jobs", "1")
	assert.Equal(t, b.broker.Stats().Subscriptions, 1)
	a.expectNoMore(c)
}

func TestTheLocationAndTheOnceIDsMove(t *testing.T) {
	a, b, _ := start(plan(t, "m1", "m1"))
	c := a.dial(robot()).Subscribe("jobs", 1)
	c.Publish("$geo/location", "10,10", 1)
	c.Publish("$once/7/jobs", "first", 1)
	c.Expect("jobs", "first")
	assert.Eventually(t, "the acknowledgement", func() bool { return a.broker.Stats().Queued == 0 })
	c = b.resume(robot())
	c.Publish("$once/7/jobs", "repeat", 1)
	b.store.Locked(func() {
		lat, _ := b.broker.Session("robot").Place.Degrees()
		assert.Equal(t, fmt.Sprintf("%.3f", lat), "10.000")
	})
	a.expectNoMore(c)
}

func TestTheDevicesBehindASessionMove(t *testing.T) {
	a, b, _ := start(plan(t, "m1", "m1"))
	c := a.dial(robot())
	c.Publish("owntracks/ann/phone", `{"_type":"location","lat":48,"lon":2}`, 1)
	c.Publish("owntracks/bob/phone", `{"_type":"location","lat":52,"lon":13}`, 1)
	want := a.broker.Places().Clients
	assert.Equal(t, len(want), 2)
	b.resume(robot())
	a.awaitMoves()
	assert.Equal(t, len(a.broker.Places().Clients), 0)
	assert.DeepEqual(t, b.broker.Places().Clients, want)
}

func TestTheOldQueueFollowsAClientThatHadToStartAfresh(t *testing.T) {
	a, b, c := start(plan(t, "m1", "m1", "m1"))
	a.dial(robot()).Subscribe("jobs", 2).Close()
	a.settle()
	pub := c.client()
	pub.Publish("jobs", "1 queued on the old node", 2)
	a.crash()
	pub.Publish("jobs", "2 in the outbox for it", 2)
	client := b.dial(robot())
	assert.Equal(t, client.Connack.SessionPresent, false)
	assert.Equal(t, b.Status().StartedAfresh, 1)
	pub.Publish("jobs", "3 before the new subscription", 2)
	client.Subscribe("jobs", 2)
	assert.Eventually(t, "the cut", func() (done bool) {
		b.store.Locked(func() { done = b.live[digestOf("robot")].Cuts[c.name] == nil })
		return done
	})
	pub.Publish("jobs", "4 for both nodes", 2)
	client.Expect("jobs", "4 for both nodes")
	a.start()
	assert.DeepEqual(t, payloads(client, 3), []string{"1 queued on the old node", "2 in the outbox for it", "3 before the new subscription"})
	a.expectNoMore(client)
}

func TestWhatAPartnerThatIsDownHoldsForTheFirstNodeFollowsTheClient(t *testing.T) {
	nodes := plan(t, "m1", "m1", "m1", "m2")
	a, b, partner := start(nodes)
	a.dial(robot()).Subscribe("jobs", 2).Close()
	a.crash()
	partner.client().Publish("jobs", "late", 2)
	partner.crash()
	a.start()
	a.settle()
	var c *harness.Client
	for _, n := range []*node{b, nodes[2], a, b, nodes[2]} {
		c = n.resume(robot())
	}
	assert.Eventually(t, "all remainders but the first to end", func() bool {
		return a.Status().Leaving == 1 && b.Status().Leaving == 0 && nodes[2].Status().Leaving == 0
	})
	partner.start()
	c.Expect("jobs", "late")
	partner.expectNoMore(c)
}

func TestTheBacklogOfAGroupFollowsItsOnlyMember(t *testing.T) {
	a, b, _ := start(plan(t, "m1", "m1"))
	a.dial(robot()).Subscribe("$share/g/jobs", 1).Close()
	assert.Eventually(t, "the client to be gone", func() bool { return a.broker.Stats().Clients == 0 })
	a.client().Publish("jobs", "waiting", 1)
	c := b.resume(robot())
	c.Expect("jobs", "waiting")
	a.expectNoMore(c)
}

func TestAPersistentSessionIsRedirected(t *testing.T) {
	nodes := plan(t, "m1", "m1")
	for i, area := range []string{"circle:10,10,50000", "circle:20,20,50000"} {
		nodes[i].area = assert.Must(new(geo.Atlas).Fence(area))
	}
	a, b, _ := start(nodes)
	c := a.dial(robot()).Subscribe("jobs", 1)
	c.Publish("$geo/location", "20,20", 0)
	c.WaitClosed()
	login := robot()
	login.Properties.Add("location", "20,20")
	c, _ = harness.TryDial(t, a.clients.Addr().String(), login)
	assert.Equal(t, c.Connack.Properties.ServerReference, b.clients.Addr().String())
	a.expectNoMore(b.resume(login))
}

func TestOneSiblingPublishesTheWillsOfASilentNodeOnce(t *testing.T) {
	nodes := plan(t, "m1", "m1", "m1")
	nodes[1].silence, nodes[2].silence = relinkTimeout+time.Second, relinkTimeout+time.Second
	a, b, c := start(nodes)
	watcher := c.client().Subscribe("state/#", 1).Subscribe("jobs", 2)
	a.dial(robotWithWill("dead"))
	a.dial(robotWithWill("moved"))
	a.dial(robotWithWill("polite")).Close()
	assert.Eventually(t, "the client to be gone", func() bool { return a.broker.Stats().Clients == 2 })
	a.crash()
	c.dial(harness.Login{ID: "moved"})
	watcher.Expect("state/dead", "offline")
	assert.Equal(t, b.Status().WillsPublished, 1)

	a.start()
	assert.Eventually(t, "the stored wills to be dropped", func() (done bool) {
		a.store.Locked(func() { done = len(a.heldWills) == 0 })
		return done
	})
	a.expectNoMore(watcher)
}

func TestANodeThatIsSoonBackPublishesItsOwnWills(t *testing.T) {
	a, b, _ := start(plan(t, "m1", "m1"))
	watcher := b.client().Subscribe("state/#", 1)
	a.dial(robotWithWill("dead"))
	a.crash()
	a.start()
	watcher.Expect("state/dead", "offline")
	a.settle()
	b.store.Locked(func() { assert.Equal(t, len(b.owners[digestOf("dead")].Will), 0) })
}

func TestAGroupOnTwoNodesGetsEachRecordOfAFeedOnce(t *testing.T) {
	a, b, partner := start(plan(t, "m1", "m1", "m2"))
	const filter = "$share/g/$feed/n3/scale/#"
	second := b.client().Subscribe(filter, 1).Subscribe("jobs", 2)
	pub := partner.client()
	pub.Publish("$feed/n3/scale", "0", 1)
	second.Expect("$feed/n3/scale/1", "0")
	a.settle()
	first := a.client().Subscribe(filter, 1).Subscribe("jobs", 2) // Its node fetches the feed from the start.
	a.settle()
	for i := 1; i <= 6; i++ {
		pub.Publish("$feed/n3/scale", fmt.Sprint(i), 1)
	}
	got := append(payloads(first, 3), payloads(second, 3)...)
	slices.Sort(got)
	assert.DeepEqual(t, got, []string{"1", "2", "3", "4", "5", "6"})
	a.expectNoMore(first)
	second.Expect("jobs", "end")
}

func TestAFeedGoesOnFromWhereTheOldNodeWas(t *testing.T) {
	a, b, partner := start(plan(t, "m1", "m1", "m2"))
	c := a.dial(robot()).Subscribe("$feed/n3/scale/#", 1)
	pub := partner.client()
	pub.Publish("$feed/n3/scale", "old", 1)
	c.Expect("$feed/n3/scale/1", "old")
	assert.Eventually(t, "the acknowledgement", func() bool { return a.broker.Stats().Queued == 0 })
	c = b.resume(robot())
	pub.Publish("$feed/n3/scale", "new", 1)
	c.Expect("$feed/n3/scale/2", "new")
}

func TestAParcelsBytesDoNotChange(t *testing.T) {
	const golden = "\x2d" + `{"queue":{"id":"robot","user":"a","epoch":7}}` + "body"
	assert.Equal(t, string((&parcel{Queue: &address{"robot", "a", 7}}).encode([]byte("body"))), golden)
	assert.Equal(t, digestOf("abc"), "ungWv48Bz-pBQUDe")
}

func FuzzParcel(f *testing.F) {
	f.Add((&parcel{Markers: []marker{{Client: "c", Epoch: 1, Filters: []digest{"f"}}}}).encode([]byte("body")))
	f.Fuzz(func(t *testing.T, content []byte) {
		var p, again parcel
		body, err := p.decode(content)
		if err != nil {
			return
		}
		bodyAgain, err := again.decode(p.encode(body))
		assert.NoError(t, err)
		assert.Equal(t, string(again.encode(bodyAgain)), string(p.encode(body)))
	})
}
