package test

// The ledger through MQTT, on one node.

import (
	"fmt"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

func dialAs(t *testing.T, n *harness.Node, user string) *harness.Client {
	return harness.Dial(t, n.MQTT, harness.Login{ID: user, User: user})
}

func TestOpsByMQTT(t *testing.T) {
	t.Parallel()
	n := harness.Start(t)
	events := dialAs(t, n, "watcher").Subscribe("$asset/+/events", 1)
	ann := dialAs(t, n, "ann").Subscribe("$reply/ann", 1)

	ann.Publish("$asset/a/create", `{"type":"order","data":{"n":12345678901234567890},"op_id":"first"}`, 1)
	created := expectResult(t, ann, "").Event
	assert.DeepEqual(t, []string{string(created.Actor), created.SignedBy, created.OpID}, []string{"local/ann", "node:local", "first"})
	assert.DeepEqual(t, fromJSON[op.Event](t, expectVersion(t, events, "$asset/a/events", "a", 1).Payload), *created)

	state := dialAs(t, n, "late").Subscribe("$asset/a/state", 1)
	now := expectVersion(t, state, "$asset/a/state", "a", 1)
	assert.Equal(t, now.Retain, true)
	assert.Contains(t, string(now.Payload), "12345678901234567890")

	ann.Publish("$asset/a/create", `{"type":"order","data":{"n":12345678901234567890},"op_id":"first"}`, 2)
	assert.DeepEqual(t, expectResult(t, ann, "").Event, created)
	ann.Publish("$asset/a/update", `{"if_version":7,"op_id":"stale"}`, 0)
	assert.Equal(t, expectResult(t, ann, op.VersionConflict).OpID, "stale")
	ann.Publish("$asset/a/close", "", 1)
	expectResult(t, ann, "")
	expectVersion(t, events, "$asset/a/events", "a", 2)
	assert.Equal(t, expectVersion(t, state, "$asset/a/state", "a", 2).Retain, false)

	for _, bad := range []struct {
		message paho.Publish
		code    op.Code
	}{
		{paho.Publish{Topic: "$asset/a/events"}, op.Forbidden},
		{paho.Publish{Topic: "$asset/a/state"}, op.Forbidden},
		{paho.Publish{Topic: "$inbox/local/ann"}, op.Forbidden},
		{paho.Publish{Topic: "$service/local/paint"}, op.Forbidden},
		{paho.Publish{Topic: "$asset"}, op.Invalid},
		{paho.Publish{Topic: "$asset/b/create/more"}, op.Invalid},
		{paho.Publish{Topic: "$asset/ann/revoke"}, op.Invalid},
		{paho.Publish{Topic: "$asset/../create"}, op.Invalid},
		{paho.Publish{Topic: "$asset/b/create", Retain: true}, op.Invalid},
		{paho.Publish{Topic: "$asset/b/create", Payload: []byte(`{"typo":1}`)}, op.Invalid},
		{paho.Publish{Topic: "$asset/b/create", Payload: make([]byte, op.MaxBodyBytes+1)}, op.TooLarge},
		{paho.Publish{Topic: "$asset/b/create", Properties: &paho.PublishProperties{ResponseTopic: "$asset/a/events"}}, op.Invalid},
	} {
		bad.message.QoS = 1
		if reason, err := ann.Send(&bad.message); reason < 0x80 {
			t.Fatalf("%s was acknowledged with %#x, error %v", bad.message.Topic, reason, err)
		}
		expectResult(t, ann, bad.code)
	}
	for _, filter := range []string{"$asset/a/event", "$asset/a", "$inbox/local", "$from/1/$asset/a/state", "$from/1/$inbox/#"} {
		assert.Equal(t, ann.TrySubscribe(filter, 1), 0x8F)
	}
	var metrics string
	n.Get("/metrics", &metrics)
	assert.Contains(t, metrics, "\nwaybill_ledger_events_total 2\n")
	expectSilence(events)
}

func TestAResponseTopicObeysTheACL(t *testing.T) {
	t.Parallel()
	n := harness.New(t).Set("auth.acl_file=acl")
	n.WriteFile("acl", "pattern readwrite silence/#\nuser ann\ntopic write $asset/#\ntopic write shared\ntopic read private\nuser bob\ntopic read #\n")
	n.Start()
	ann, bob := dialAs(t, n, "ann").Subscribe("private", 1).Subscribe("$reply/ann", 1), dialAs(t, n, "bob").Subscribe("+", 1)
	request := func(asset, responseTopic string) byte {
		reason, err := ann.Send(&paho.Publish{Topic: "$asset/" + asset + "/create", QoS: 1, Properties: &paho.PublishProperties{
			ResponseTopic: responseTopic, CorrelationData: []byte(asset),
		}})
		assert.NoError(t, err)
		return reason
	}
	expect := func(c *harness.Client, topic, correlation string) {
		t.Helper()
		m := c.Next()
		assert.DeepEqual(t, []string{m.Topic, string(m.Properties.CorrelationData)}, []string{topic, correlation})
	}
	assert.Equal(t, request("a", "robot"), 0x87)
	expect(ann, "$reply/ann", "a")
	request("b", "private")
	expect(ann, "private", "b")
	request("c", "shared")
	expect(bob, "shared", "c")
	expectSilence(ann)
	assert.Equal(t, ledgerOf(n).Seq, 2)
}

func TestReplaysMeetTheLiveEventsWithoutAGap(t *testing.T) {
	t.Parallel()
	const assets, versions = 300, 4 // more than one step of a replay
	n := harness.Start(t)
	ann := dialAs(t, n, "ann").Subscribe("$reply/ann", 1)
	early := dialAs(t, n, "early").Subscribe("$from/1000/$asset/+/events", 1)
	var all, one, states *harness.Client
	for version := range versions {
		for i := range assets {
			ann.Publish(fmt.Sprintf("$asset/a%d/%s", i, []op.Name{op.Create, op.Update}[min(version, 1)]), "", 0)
		}
		if version == 1 {
			expectResult(t, ann, "")
			all = dialAs(t, n, "all").Subscribe("$from/2/$asset/+/events", 1)
			one = dialAs(t, n, "one").Subscribe("$from/0/$asset/a7/events", 2)
			states = dialAs(t, n, "states").Subscribe("$asset/+/state", 1)
		}
	}
	for c, first := range map[*harness.Client]uint64{all: 2, early: 1000} {
		for seq := first; seq <= assets*versions; seq++ {
			assert.DeepEqual(t, fromJSON[op.Event](t, c.Next().Payload).Seq, seq)
		}
	}
	for version := range uint64(versions) {
		expectVersion(t, one, "$from/0/$asset/a7/events", "a7", version+1)
	}
	for seen, finished := map[string]uint64{}, 0; finished < assets; {
		a := fromJSON[op.Asset](t, states.Next().Payload)
		if last := seen[a.Asset]; last != 0 && a.Version != last+1 {
			t.Fatalf("%s went from version %d to %d", a.Asset, last, a.Version)
		}
		if seen[a.Asset] = a.Version; a.Version == versions {
			finished++
		}
	}
	settled := dialAs(t, n, "settled").Subscribe("$asset/#", 1)
	for range assets {
		m := settled.Next()
		assert.Equal(t, m.Retain, true)
		assert.Equal(t, fromJSON[op.Asset](t, m.Payload).Version, versions)
	}
	for _, c := range []*harness.Client{all, one, early, states, settled} {
		expectSilence(c)
	}
}

func TestInboxesAndServicesReplayWhatIsOpen(t *testing.T) {
	t.Parallel()
	n := harness.Start(t)
	offer := func(asset, to string) {
		commitOp(t, n, "ann", op.Create, asset, `{}`)
		commitOp(t, n, "ann", op.Offer, asset, `{"to":`+to+`}`)
	}
	offer("taken", `"local/bob"`)
	commitOp(t, n, "bob", op.Accept, "taken", `{}`)
	offer("declined", `["local/bob","local/cy"]`)
	commitOp(t, n, "bob", op.Decline, "declined", `{}`)
	offer("anyone", `"local"`)
	offer("twice", `["local/bob","local"]`)
	offer("job", `"service:local/paint"`)

	bob, desk := dialAs(t, n, "bob").Subscribe("$inbox/local/bob", 1), dialAs(t, n, "desk").Subscribe("$inbox/#", 1)
	painter := dialAs(t, n, "painter").Subscribe("$service/+/paint", 1)
	expectVersion(t, bob, "$inbox/local/bob", "anyone", 2)
	expectVersion(t, bob, "$inbox/local/bob", "twice", 2)
	expectVersion(t, desk, "$inbox/local/cy", "declined", 2)
	expectVersion(t, desk, "$inbox/local/*", "anyone", 2)
	expectVersion(t, desk, "$inbox/local/bob", "twice", 2)
	expectVersion(t, desk, "$inbox/local/*", "twice", 2)
	expectVersion(t, painter, "$service/local/paint", "job", 2)

	offer("live", `"local"`)
	expectVersion(t, bob, "$inbox/local/bob", "live", 2)
	expectVersion(t, desk, "$inbox/local/*", "live", 2)
	commitOp(t, n, "bob", op.Update, "taken", `{"state":"done","confirm_by":"service:local/paint"}`)
	expectVersion(t, painter, "$service/local/paint", "taken", 4)
	for _, c := range []*harness.Client{bob, desk, painter} {
		expectSilence(c)
	}
}

func TestALostWorkerIsReplaced(t *testing.T) {
	t.Parallel()
	const work = "$service/local/paint"
	n := harness.Start(t)
	for _, user := range []string{"w1", "w2"} {
		assert.NoError(t, actingAs(n, "").Register(patient(t), user, op.Registration{Services: []string{"paint"}}))
	}
	commitOp(t, n, "ann", op.Create, "early", `{}`)
	commitOp(t, n, "ann", op.Offer, "early", `{"to":"service:local/paint"}`)
	w1 := dialAs(t, n, "w1").Subscribe("$share/line/"+work, 1)
	expectVersion(t, w1, work, "early", 2) // It was open before any worker came.
	commitOp(t, n, "w1", op.Accept, "early", `{}`)
	w2 := dialAs(t, n, "w2").Subscribe("$share/line/"+work, 1)

	// nextOffer returns the worker that is next offered this version of the job.
	nextOffer := func(version uint64) string {
		for {
			var m *paho.Publish
			worker := "w1"
			select {
			case m = <-w1.Messages:
			case m = <-w2.Messages:
				worker = "w2"
			case <-time.After(harness.Patience):
				t.Fatal("the job was not offered")
			}
			if event := fromJSON[op.Event](t, m.Payload); event.Asset == "job" && event.Version == version {
				return worker
			}
		}
	}
	commitOp(t, n, "ann", op.Create, "job", `{}`)
	offered := commitOp(t, n, "ann", op.Offer, "job", `{"to":"service:local/paint","lease":"200ms"}`)
	first, second := nextOffer(2), nextOffer(2)
	for second == first { // Only a stall of a whole turn brings it back to the first.
		second = nextOffer(2)
	}
	if waited := time.Since(offered.Time.Std()); waited < 5*time.Second {
		t.Fatalf("both workers had the offer after %v", waited)
	}
	commitOp(t, n, second, op.Accept, "job", `{}`)
	nextOffer(4) // Its lease ran out.
	job, err := actingAs(n, "").Asset(patient(t), "job")
	assert.NoError(t, err)
	if job.Holder != "local/ann" || job.Offer == nil {
		t.Fatalf("got the holder %s and the offer %+v, want local/ann and an open offer", job.Holder, job.Offer)
	}
}

func TestEventsAndResultsReachASessionOnceAcrossCrashes(t *testing.T) {
	t.Parallel()
	const rounds, each = 3, 100
	n := harness.Start(t)
	login := harness.Login{ID: "ann", User: "ann", Persistent: true}
	harness.Dial(t, n.MQTT, login).Subscribe("$reply/ann", 1).Close()
	watcher := harness.Login{ID: "watcher", Persistent: true}
	harness.Dial(t, n.MQTT, watcher).Subscribe("$asset/+/events", 1).Close()
	for round := range rounds {
		ann := harness.Dial(t, n.MQTT, harness.Login{ID: "sender", User: "ann"})
		for i := range each {
			ann.Publish(fmt.Sprintf("$asset/a%d/create", round*each+i), "", byte((i+1)/each)) // The last one's PUBACK covers all.
		}
		n.Kill()
		n.Start()
	}
	events := harness.Dial(t, n.MQTT, watcher)
	for i := range rounds * each {
		id := fmt.Sprint("a", i)
		expectVersion(t, events, "$asset/"+id+"/events", id, 1)
	}
	expectSilence(events)

	// The will is the one op whose sender is sure to be away when its result comes.
	login.Will = &paho.WillMessage{Topic: "$asset/a0/close", QoS: 1}
	harness.Dial(t, n.MQTT, login).Drop()
	expectVersion(t, events, "$asset/a0/events", "a0", 2)
	n.Kill()
	n.Start()
	login.Will = nil
	ann := harness.Dial(t, n.MQTT, login)
	assert.DeepEqual(t, expectResult(t, ann, "").Event.Op, op.Close)
	ann.Publish("$asset/last/create", "", 1)
	assert.Equal(t, expectResult(t, ann, "").Event.Asset, "last")
}

func TestAnIdleNodeWritesNoBlocksAndThenHasThePresentTime(t *testing.T) {
	t.Parallel()
	n := harness.Start(t, "--set", "audit.enabled=false")
	commitOp(t, n, "ann", op.Create, "a", `{}`)
	_, err := actingAs(n, "").StateReceipt(patient(t), "a") // It waits for the block that follows a change.
	assert.NoError(t, err)
	const idle = 2 * time.Second
	assert.Eventually(t, "a pause in the blocks", func() bool {
		height := ledgerOf(n).Height
		time.Sleep(idle)
		return ledgerOf(n).Height == height
	})
	sent := time.Now()
	if at := commitOp(t, n, "ann", op.Update, "a", `{}`).Time.Std(); at.Before(sent.Add(-idle/2)) || at.After(time.Now()) {
		t.Fatalf("an op sent at %v has the time %v", sent, at)
	}
}
