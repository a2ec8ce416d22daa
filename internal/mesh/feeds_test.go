package mesh

import (
	"fmt"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mesh/policy"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/siglog"
	"github.com/waybill-broker/waybill/test/harness"
)

const scale = "$feed/n1/scale"

func weigh(c *harness.Client, first, last int) {
	for i := first; i <= last; i++ {
		c.Publish(scale, fmt.Sprint("kg ", i), 1)
	}
}

func expectWeights(c *harness.Client, prefix string, first, last int) (m *paho.Publish) {
	for i := first; i <= last; i++ {
		m = c.Expect(fmt.Sprint(prefix, scale, "/", i), fmt.Sprint("kg ", i))
	}
	return m
}

func from(s *site, record int) (c *harness.Client, prefix string) {
	prefix = fmt.Sprint("$from/", record, "/")
	return s.client().Subscribe(prefix+scale+"/#", 1), prefix
}

func TestAFeedIsNumberedAndReplayed(t *testing.T) {
	a, _, _ := plan(t, "m1").start()
	live, pub := a.subscriber("$feed/+/+/+", 1), a.client()
	weigh(pub, 1, 5)
	expectWeights(live, "", 1, 5)
	past, pastPrefix := from(a, 3)
	future, futurePrefix := from(a, 8)
	weigh(pub, 6, 9)
	expectWeights(past, pastPrefix, 3, 9)
	expectWeights(future, futurePrefix, 8, 9)

	login := harness.Login{ID: "resumes", Persistent: true}
	resumes := a.dial(login).Subscribe("$from/1/"+scale+"/+", 2)
	expectWeights(resumes, "$from/1/", 1, 9)
	assert.Eventually(t, "the acknowledgements", func() bool { return a.broker.Stats().Queued == 0 })
	resumes.Close()
	a.restartOn(a.backup())
	weigh(a.client(), 10, 11)
	expectWeights(a.dial(login), "$from/1/", 10, 11)
}

func TestBadFeedTopicsAreRefused(t *testing.T) {
	a, _, _ := plan(t, "m1").start()
	c := a.client()
	for name, want := range map[string]reason.Code{
		"$feed/n2/scale": reason.NotAuthorized, "$feed/n1": reason.TopicNameInvalid, scale + "/1": reason.TopicNameInvalid,
		"$feed/n1/": reason.TopicNameInvalid, scale + strings.Repeat("e", 300): reason.TopicNameInvalid,
	} {
		if code, err := c.Send(&paho.Publish{Topic: name, QoS: 1}); err != nil || code != byte(want) {
			t.Errorf("%s: %#x, %v", name, code, err)
		}
	}
	if code := c.TrySubscribe(scale, 1); code != byte(reason.TopicFilterInvalid) {
		t.Errorf("a filter that no record matches: %#x", code)
	}
}

func TestAFeedIsRelayedOnlyToItsReaders(t *testing.T) {
	n := plan(t, "m1", "m2", "m3", "m4")
	producer, relay, reader, outsider := n.nodes[0], n.nodes[1], n.nodes[2], n.nodes[3]
	exportTo := func(members ...string) policy.Rules {
		return policy.Rules{Export: []policy.Rule{{Topics: []string{scale}, Members: members}}}
	}
	producer.options.Rules = exportTo("m2", "m3")
	cut(producer, reader)
	cut(producer, outsider)
	n.start()
	spy, spyPrefix := from(outsider, 1)
	held := relay.subscriber(scale+"/#", 1)
	weigh(producer.client(), 1, 5)
	expectWeights(held, "", 1, 5)
	producer.stop()

	sub, prefix := from(reader, 2)
	if origin := expectWeights(sub, prefix, 2, 5).Properties.User.Get("origin"); origin != "m1/n1" {
		t.Errorf("the origin is %q", origin)
	}
	marker := outsider.subscriber("marker", 1)
	for _, holder := range []*site{relay, reader} {
		holder.client().Publish("marker", "", 1)
		marker.Next()
	}
	if got := outsider.peer(relay).MessagesReceived + outsider.peer(reader).MessagesReceived; got != 2 {
		t.Fatalf("a member that was not named got %d messages", got-2)
	}

	producer.options.Rules = exportTo("m2", "m4")
	producer.start()
	weigh(producer.client(), 6, 6)
	expectWeights(spy, spyPrefix, 1, 6)
	if len(sub.Messages) > 0 {
		t.Fatal("a member that is no longer named got more")
	}
}

func TestAFeedIsTakenFromOnePeerAtATime(t *testing.T) {
	a, b, c := plan(t, "m1", "m1", "m1").start()
	held := b.subscriber(scale+"/#", 1)
	weigh(a.client(), 1, 1)
	sub, prefix := from(c, 1)
	expectWeights(sub, prefix, 1, 1)
	a.net.settle()
	weigh(a.client(), 2, 50)
	expectWeights(held, "", 1, 50)
	expectWeights(sub, prefix, 2, 50)
	if got := c.peer(a).MessagesReceived + c.peer(b).MessagesReceived; got >= 75 {
		t.Errorf("50 records came %d times", got)
	}
	cut(a, c)
	weigh(a.client(), 51, 55)
	expectWeights(sub, prefix, 51, 55)
}

func TestAFeedIsBoundedAndALateReaderSkipsTheGap(t *testing.T) {
	n := plan(t, "m1", "m2")
	n.nodes[0].options.FeedLimit = 2000
	a, b, _ := n.start()
	live := a.subscriber(scale+"/#", 1)
	weigh(a.client(), 1, 40)
	expectWeights(live, "", 1, 40)
	l := a.logs.Epochs(siglog.KeyOf(a.options.Key), scale)[0]
	assert.Eventually(t, "the trim", func() bool { return l.Durable().Bytes() <= 2000 })
	for _, s := range []*site{a, b} {
		sub, prefix := from(s, 1)
		expectWeights(sub, prefix, int(l.Durable().Base.Records)+1, 40)
	}
	b.awaitLog("no peer still holds")
}

func TestARestoredProducerGoesOnInANewEpoch(t *testing.T) {
	a, b, _ := plan(t, "m1", "m2").start()
	sub := b.subscriber(scale+"/#", 1)
	weigh(a.client(), 1, 2)
	backup := a.backup()
	weigh(a.client(), 3, 4)
	expectWeights(sub, "", 1, 4)
	a.restartOn(backup)
	a.awaitLog("more of our own feed")
	weigh(a.client(), 5, 6)
	expectWeights(sub, "", 5, 6)
	all, prefix := from(b, 1)
	expectWeights(all, prefix, 1, 6)
}
