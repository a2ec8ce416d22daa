package mesh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mesh/link"
	"github.com/waybill-broker/waybill/test/harness"
)

func subscribeToMany(t *testing.T, c *harness.Client, prefix string, count int) {
	t.Helper()
	var many paho.Subscribe
	for i := range count {
		many.Subscriptions = append(many.Subscriptions, paho.SubscribeOptions{Topic: fmt.Sprint(prefix, i), QoS: 1})
	}
	_, err := c.Paho.Subscribe(t.Context(), &many)
	assert.NoError(t, err)
}

// Heartbeats would add to the count on a slow machine, so the time that passed is paid for.
func TestAReconnectCarriesNoUnchangedInterest(t *testing.T) {
	a, b, _ := plan(t, "m1", "m2").start()
	subscribeToMany(t, b.dial(harness.Login{ID: "many", Persistent: true}), "sensors/", 10_000)
	a.net.settle()
	for what, reconnect := range map[string]func(){
		"a new link":                func() { cut(a, b); heal(a, b) },
		"a restart of the wanter":   func() { b.restartOn(b.fs) },
		"a restart of the provider": func() { a.restartOn(a.fs) },
	} {
		reconnect()
		a.net.settle()
		c := a.allPeers()["n2"].link.Load()
		sent, received := c.conn.Traffic()
		const heartbeats = 2 * 16
		if allowed := 2000 + heartbeats*uint64(time.Since(c.began)/tickInterval); sent+received > allowed || a.peer(b).Interests != 10_000 {
			t.Errorf("%s cost %d bytes, and left %d interests", what, sent+received, a.peer(b).Interests)
		}
	}
}

func TestAWantLogIsCompactedWithoutAHole(t *testing.T) {
	a, b, _ := plan(t, "m1", "m2").start()
	sub, pub, first := b.subscriber("steady", 1), a.client(), b.allPeers()["n1"].localInterests.Log()
	passing := b.client()
	subscribeToMany(t, passing, strings.Repeat("long", 250), 1200)
	passing.Close()
	sent := 0
	assert.Eventually(t, "the new epoch to be heard", func() bool {
		pub.Publish("steady", fmt.Sprint(sent), 1)
		sub.Expect("steady", fmt.Sprint(sent))
		sent++
		return a.logs.Find(first.ID()) == nil && a.peer(b).Interests == 1
	})
}

func TestOneSideDiallingIsEnough(t *testing.T) {
	for mute := range 2 {
		t.Run(fmt.Sprint(mute), func(t *testing.T) {
			n := plan(t, "m1", "m2")
			n.nodes[mute].options.Listen = ""
			a, b, _ := n.start()
			there, back := b.subscriber("there", 1), a.subscriber("back", 1)
			a.client().Publish("there", "1", 1)
			b.client().Publish("back", "2", 1)
			there.Expect("there", "1")
			back.Expect("back", "2")
		})
	}
}

func TestPortTellsWhereElseANodeIs(t *testing.T) {
	n := plan(t, "m1", "m2")
	n.nodes[1].hidden = true
	a, b, _ := n.start()
	if got := a.allPeers()["n2"].addresses(); !slices.Equal(got, []string{b.Addr().String()}) {
		t.Errorf("the addresses of a node that the directory has none for: %q", got)
	}
	remote := &net.TCPAddr{IP: net.IPv4(192, 0, 2, 7), Port: 50000}
	if got := reachable([]string{"[::]:7883", "127.0.0.1:1", "gate.example:2"}, remote); !slices.Equal(got, []string{"192.0.2.7:7883", "gate.example:2"}) {
		t.Errorf("from afar: %q", got)
	}
}

func TestARemovedNodeLosesItsLinkAndItsLogs(t *testing.T) {
	a, b, _ := plan(t, "m1", "m2").start()
	b.subscriber("t", 1)
	a.client().Publish("t", "x", 1)
	assert.NoError(t, a.SetDirectory(a.net.directory()[:1]))
	if len(a.Peers()) != 0 || len(a.logs.All()) != 0 {
		t.Fatalf("%d logs are left, and %+v", len(a.logs.All()), a.Peers())
	}
	b.awaitLog("left the directory")
	a.awaitLog("only nodes of the directory link")
}

func TestARekeyedNodeStillDeliversItsBacklog(t *testing.T) {
	a, b, _ := plan(t, "m1", "m2").start()
	sub := b.subscriber("t", 1)
	cut(a, b)
	a.client().Publish("t", "under the old key", 1)
	a.options.Key = assert.Key(99)
	a.restartOn(a.fs)
	a.client().Publish("t", "under the new key", 1)
	heal(a, b)
	sub.Expect("t", "under the old key")
	sub.Expect("t", "under the new key")
}

func TestARestoredSenderNeitherForksNorRepeats(t *testing.T) {
	a, b, _ := plan(t, "m1", "m2").start()
	sub := b.subscriber("t", 1)
	a.client().Publish("t", "1", 1)
	backup := a.backup()
	a.client().Publish("t", "2", 1)
	a.subscriber("lost", 1)
	cut(a, b)
	a.restartOn(backup)
	back := a.client().Subscribe("back", 1)
	a.client().Publish("t", "3", 1)
	heal(a, b)
	for _, payload := range []string{"1", "2", "3"} {
		sub.Expect("t", payload)
	}
	b.client().Publish("back", "4", 1)
	back.Expect("back", "4")
	if status := b.peer(a); status.Refusals != 0 || status.Interests != 1 {
		t.Fatalf("%+v", status)
	}
}

func TestARestoredReceiverRecordsTheGap(t *testing.T) {
	a, b, _ := plan(t, "m1", "m2").start()
	backup := b.backup()
	a.client().Retain("t", "1")
	assert.Eventually(t, "the outbox to be trimmed", func() bool { return a.allPeers()["n2"].outbox.Oldest().Durable().Base.Seq > 0 })
	b.restartOn(backup)
	b.awaitLog("a gap")
	b.awaitRetained("t=1")
	if missed := b.peer(a).MessagesMissed; missed != 1 {
		t.Fatalf("%d were missed", missed)
	}
}

func TestAsk(t *testing.T) {
	n := plan(t, "m1", "m2")
	n.nodes[1].options.HandleRequest = func(_ context.Context, from Node, request []byte) ([]byte, error) {
		if string(request) == "all" {
			return make([]byte, MaxResponse+1), nil
		}
		return fmt.Appendf(nil, "%s/%s asked %s", from.Member, from.Name, request), nil
	}
	a, b, _ := n.start()
	if got, err := a.Request(t.Context(), "n2", []byte("why")); err != nil || string(got) != "m1/n1 asked why" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := a.Request(t.Context(), "n2", []byte("all")); err == nil || !strings.Contains(err.Error(), "the answer is over") {
		t.Errorf("too long an answer: %v", err)
	}
	cut(a, b)
	if _, err := a.Request(t.Context(), "n2", nil); !errors.Is(err, ErrNotLinked) {
		t.Errorf("without a link: %v", err)
	}
}

func TestASeedAnswersOnlyTheDirectory(t *testing.T) {
	for _, transport := range []link.Transport{link.TCP, link.QUIC} {
		t.Run(string(transport), func(t *testing.T) {
			n := plan(t, "m1", "m2")
			n.nodes[0].options.Seed, n.nodes[1].options.Transport = func() []byte { return []byte("hints") }, transport
			a, b, _ := n.start()
			if got, err := b.QuerySeed(t.Context(), a.Addr().String()); err != nil || string(got) != "hints" {
				t.Fatalf("got %q, %v", got, err)
			}
			assert.NoError(t, a.SetDirectory(nil))
			if got, err := b.QuerySeed(t.Context(), a.Addr().String()); err == nil || got != nil {
				t.Fatalf("a stranger got %q", got)
			}
		})
	}
}
