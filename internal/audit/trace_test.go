package audit

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// peers is a network in which each node asks as from.
type peers struct {
	from     *rig
	nodes    map[string]*rig
	disclose []string
	tamper   func([]byte) []byte
}

func (r *rig) peer() Peer {
	return Peer{r.opt.Node, r.opt.Member, ed25519.PublicKey(r.opt.Key[ed25519.SeedSize:])}
}

func (p *peers) Peers() []Peer {
	all := []Peer{{Name: "down", Member: "m9"}}
	for _, r := range p.nodes {
		all = append(all, r.peer())
	}
	return all
}

func (p *peers) Ask(ctx context.Context, node string, question []byte) ([]byte, error) {
	if p.nodes[node] == nil {
		return nil, errors.New("not linked")
	}
	answer, err := p.nodes[node].Answer(ctx, p.from.peer(), p.disclose, question)
	if p.tamper != nil {
		answer = p.tamper(answer)
	}
	return answer, err
}

func TestTraceTellsEachMemberOnlyWhatItMayHear(t *testing.T) {
	net, id := &peers{nodes: map[string]*rig{}}, mqtt.MessageID{Run: 5, N: 1}
	for i, member := range []string{"m1", "m1", "m2"} {
		name := fmt.Sprint("n", i+1)
		r := newRig(t, func(o *Options) { o.Node, o.Member, o.Key = name, member, assert.Key(byte(i+1)) })
		a := mqtt.Action{Kind: mqtt.Publish, Topic: "t", Message: &mqtt.Message{ID: id, Origin: "m1/n1"}}
		if a.Recipients = []mqtt.Recipient{{Client: &mqtt.Client{ID: "hidden"}, Outcome: mqtt.Sent}}; i == 0 {
			a.Message.Origin, a.Hops = "", []mqtt.Hop{{Node: "n2"}, {Node: "n3"}, {Node: "down"}, {Node: "kept", Cause: "local"}}
		}
		r.see(a)
		net.nodes[name] = r
	}
	traced := func(from string) (got string) {
		net.from = net.nodes[from]
		trace, err := net.from.Trace(t.Context(), net, id)
		assert.NoError(t, err)
		for _, a := range trace.Answers {
			got += fmt.Sprintf("%s:%d:%v ", a.Node, a.Count, bytes.Contains(a.Signed, []byte("hidden")))
		}
		return fmt.Sprint(got, len(trace.Unanswered))
	}
	expect := func(got, want string) {
		t.Helper()
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	expect(traced("n1"), "n1:1:true n2:1:true n3:1:false 1")
	expect(traced("n2"), "n2:1:true n1:1:true n3:1:false 1")
	net.disclose = []string{"m1", "m2"}
	expect(traced("n1"), "n1:1:true n2:1:true n3:1:true 1")
	expect(traced("n3"), "n3:1:true 0")
	for _, node := range []string{"n1", "n2"} { // The message is not m2's.
		answer, err := net.from.ask(t.Context(), net, net.Peers(), node, question{Version: traceVersion, Message: id.String()})
		if err != nil || answer.Known || answer.Count != 0 {
			t.Errorf("%s told m2 %+v: %v", node, answer.Statement, err)
		}
	}
	net.tamper = func(b []byte) []byte { return bytes.Replace(b, []byte(`"signed":"ey`), []byte(`"signed":"ez`), 1) }
	expect(traced("n1"), "n1:1:true 3")
}

// A peer chooses its messages' ids, so it can give one to any number of them.
func TestAnAnswerHoldsBoundedRecords(t *testing.T) {
	r, id := newRig(t), mqtt.MessageID{Run: 5, N: 1}
	const copies = 100
	for range copies {
		r.see(mqtt.Action{
			Kind: mqtt.Publish, Topic: "t", Message: &mqtt.Message{ID: id, Origin: "m2/n2"},
			Recipients: []mqtt.Recipient{{Client: &mqtt.Client{ID: "c"}, Outcome: mqtt.Sent}},
		})
	}
	s, err := r.state(t.Context(), Peer{Name: "n2", Member: "m2"}, id, "", 1000)
	if err != nil || s.Disclosed || len(s.Records) != 0 || s.Count != copies {
		t.Errorf("%+v: %v", s, err)
	}
}
