package mesh

import (
	"fmt"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mesh/policy"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// witness is an Observer that writes a line for each action.
type witness struct{ lockedBuffer }

func (w *witness) Observe(a *mqtt.Action) {
	what := fmt.Sprint("count ", a.Discarded)
	if m := a.Message; m != nil {
		what = fmt.Sprintf("%s=%s from %q", a.Topic, m.Payload, m.Origin)
	}
	if a.Kind == mqtt.Forward && a.Time != 0 && (a.Message == nil || !a.Message.ID.IsZero()) {
		_, _ = fmt.Fprintln(w, what, a.Hops)
	}
}

func (s *site) witness() *witness {
	w := &witness{}
	s.options.Observer = w
	return w
}

func (w *witness) await(t *testing.T, line string) {
	t.Helper()
	assert.Eventually(t, "the trail to say "+line, func() bool { return strings.Contains(w.String(), line+"\n") })
}

func TestWhatAnOutboxDropsIsAudited(t *testing.T) {
	n := plan(t, "m1", "m2")
	seen := n.nodes[0].witness()
	a, b, _ := n.start()
	b.subscriber("#", 1)
	pub := a.client()
	cut(a, b)
	pub.Publish("kept", "1", 1)
	pub.Publish("secret", "2", 1)
	a.SetRules(policy.Rules{Export: sharing("kept")})
	heal(a, b)
	seen.await(t, `secret=2 from "" [{n2 forbidden}]`)

	cut(a, b)
	pub.Publish("kept", "3", 1)
	a.update(func(batch *store.Batch) {
		p := a.allPeers()["n2"]
		p.abandonEpoch(batch, p.outbox.Oldest().ID())
	})
	seen.await(t, "count 1 [{n2 restored}]")

	pub.Publish("kept", "4", 1)
	pub.Publish("kept", "5", 1)
	assert.NoError(t, a.SetDirectory(n.directory()[:1]))
	seen.await(t, "count 2 [{n2 peer_removed}]")
	if strings.Contains(seen.String(), "kept") {
		t.Fatalf("a message that was let through is among these:\n%s", seen)
	}
}

func TestAnOutboxForANameThatChangedHandsIsAudited(t *testing.T) {
	n := plan(t, "m1", "m2")
	seen := n.nodes[0].witness()
	a, b, _ := n.start()
	b.subscriber("#", 1)
	cut(a, b)
	a.client().Publish("for m2", "1", 1)
	a.stop()
	b.stop()
	b.options.Member = "m3"
	a.start()
	seen.await(t, "count 1 [{n2 peer_removed}]")
	a.awaitLog("another member or network")
}

func TestARetainedValueThatIsSentLaterIsAudited(t *testing.T) {
	n := plan(t, "m1", "m2")
	n.nodes[0].options.Rules = policy.Rules{}
	seen := n.nodes[0].witness()
	a, b, _ := n.start()
	a.client().Retain("closed", "1")
	a.client().Retain("opened", "2")
	a.SetRules(policy.Rules{Export: sharing("opened")})
	b.awaitRetained("opened=2")
	seen.await(t, `opened=2 from "" [{n2 }]`)
	if strings.Contains(seen.String(), "closed") {
		t.Fatalf("a value that stayed here is among these:\n%s", seen)
	}
}

func TestAFeedsRecordsAreAuditedByProducerAndRelay(t *testing.T) {
	n := plan(t, "m1", "m2", "m3")
	produced, relayed := n.nodes[0].witness(), n.nodes[1].witness()
	cut(n.nodes[0], n.nodes[2])
	producer, relay, reader := n.start()
	relay.subscriber(scale+"/#", 1)
	sub := reader.subscriber(scale+"/#", 1)
	weigh(producer.client(), 1, 2)
	expectWeights(sub, "", 1, 2)
	for _, payload := range []string{"=kg 1", "=kg 2"} {
		produced.await(t, scale+payload+` from "" [{n2 }]`)
		relayed.await(t, scale+payload+` from "m1/n1" [{n3 }]`)
	}
}
