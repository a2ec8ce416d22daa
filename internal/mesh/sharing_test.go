package mesh

import (
	"bytes"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mesh/outbox"
	"github.com/waybill-broker/waybill/internal/mesh/policy"
	"github.com/waybill-broker/waybill/internal/mesh/wantlog"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
)

func TestNothingCrossesMembersUnasked(t *testing.T) {
	n := plan(t, "m1", "m2", "m1")
	n.nodes[0].options.Rules = policy.Rules{Export: sharing("dock/#", "yard/#"), Local: []string{"dock/plc"}}
	n.nodes[1].options.Rules = policy.Rules{Import: []policy.Rule{{Topics: []string{"dock/#", "hr/#"}, Members: []string{"m1"}, Prefix: "acme"}}}
	a, b, c := n.start()
	b.subscriber("secret/plans", 1)
	foreign, sibling, pub := b.subscriber("#", 1), c.subscriber("#", 1), a.client()
	for _, name := range []string{"hr/pay", "yard/1", "dock/plc", "$other/1", "dock/1"} {
		pub.Retain(name, "x")
	}
	foreign.Expect("acme/dock/1", "x")
	for _, name := range []string{"hr/pay", "yard/1", "dock/1"} {
		sibling.Expect(name, "x")
	}
	if sent := a.peer(b).MessagesSent; sent != 1 {
		t.Errorf("%d messages left for the other member", sent)
	}
	facts, err := wantlog.Replay(b.allPeers()["n1"].localInterests.Log())
	assert.NoError(t, err)
	for _, f := range facts {
		if strings.Contains(string(f.Append(nil)), "secret") {
			t.Error("an interest crossed that overlaps no import")
		}
	}
}

func TestRulesAreCheckedAgainWhenABacklogIsSent(t *testing.T) {
	a, b, _ := plan(t, "m1", "m2").start()
	sub, pub := b.subscriber("#", 1), a.client()
	cut(a, b)
	for _, name := range []string{"kept/1", "unexported", "unimported", "kept/2"} {
		pub.Publish(name, "the payload of "+name, 1)
	}
	a.SetRules(policy.Rules{Export: sharing("kept/#", "unimported")})
	b.SetRules(policy.Rules{Import: sharing("kept/#", "unexported")})
	heal(a, b)
	sub.Expect("kept/1", "the payload of kept/1")
	sub.Expect("kept/2", "the payload of kept/2")
	a.awaitLog("cause=forbidden messages=1")
	b.awaitLog("not imported from m1")
	if status := b.peer(a); status.MessagesReceived != 3 || status.MessagesMissed != 0 {
		t.Fatalf("%+v", status)
	}
}

func TestWithholdKeepsTheRestInOrder(t *testing.T) {
	list := func(names ...string) (b []byte) {
		for _, name := range names {
			b = record.AppendBytes(b, (&outbox.Envelope{Message: &mqtt.Message{Topic: name}}).Append(nil))
		}
		return b
	}
	c := &peerLink{}
	c.datagrams.add(append([]byte{datagramMessages}, list("a/1", "b", "a/2", "b", "a/2")...), 0)
	want := append([]byte{datagramMessages}, list("a/1", "a/2", "a/2")...)
	forbidden := len(c.removeForbiddenFromDatagrams(policy.Rules{Export: sharing("a/#")}.Terms("m1", "m2")))
	if forbidden != 2 || !bytes.Equal(c.datagrams.queue[0].content, want) || c.datagrams.bytes != datagramOverhead+len(want) {
		t.Fatalf("%d withheld, leaving %+v", forbidden, c.datagrams)
	}
}
