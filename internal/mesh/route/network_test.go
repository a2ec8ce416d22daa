package route

import (
	"slices"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// network joins routers by queues of encoded changes.
type network struct {
	t     fataler
	nodes []*node
	queue []envelope
	sent  []envelope // all that was ever queued
}

type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

type node struct {
	*Router
	name  string
	peers map[string]*Peer
}

type envelope struct {
	from, to string
	record   []byte
}

// newNetwork names its nodes a, b, c and so on.
func newNetwork(t fataler, configs ...Config) *network {
	n := &network{t: t}
	for i, config := range configs {
		name := string(rune('a' + i))
		config.Announce = func(p *Peer, c Change) {
			l := envelope{name, p.Node, c.Append(nil)}
			n.queue, n.sent = append(n.queue, l), append(n.sent, l)
		}
		n.nodes = append(n.nodes, &node{New(config), name, map[string]*Peer{}})
	}
	for _, from := range n.nodes {
		for _, to := range n.nodes {
			if from != to {
				p := from.AddPeer(to.name, to.config.Member)
				from.peers[to.name], p.Linked = p, true
				from.Sync(p, nil)
			}
		}
	}
	n.settle()
	n.sent = nil
	return n
}

func (n *network) node(name string) *node { return n.nodes[name[0]-'a'] }

func (n *network) decode(l envelope) Change {
	c, err := Decode(l.record)
	if err != nil {
		n.t.Fatalf("%x: %v", l.record, err)
	}
	return c
}

func (n *network) settle() {
	for len(n.queue) > 0 {
		n.deliverNext()
	}
}

func (n *network) deliverNext() {
	e := n.queue[0]
	n.queue = n.queue[1:]
	to := n.node(e.to)
	if err := to.Apply(to.peers[e.from], n.decode(e)); err != nil {
		n.t.Fatalf("%s refused %s: %v", e.to, e.from, err)
	}
	for to.Advance(to.peers[e.from]) {
	}
}

// expect checks the nodes that a message goes to, written as one string of their names.
func (n *network) expect(from string, m *mqtt.Message, want string) {
	n.t.Helper()
	var got []byte
	for _, target := range n.node(from).Choose(m, nil, nil) {
		got = append(got, target.Peer.Node...)
	}
	slices.Sort(got)
	if string(got) != want {
		n.t.Fatalf("%s from %v, fenced by %v, goes to %q, want %q", m.Topic, m.Place, m.Fence, got, want)
	}
}

func at(lat, lon float64) *geo.Place { return assert.Must(geo.At(lat, lon)) }

func circle(lat, lon, km float64) *geo.Fence { return assert.Must(geo.Circle(at(lat, lon), km*1000)) }

func near(km float64) *geo.Fence { return assert.Must(geo.Near(km * 1000)) }

func eachMode(t *testing.T, test func(*testing.T, Mode)) {
	t.Helper()
	for mode := range Auto + 1 {
		t.Run(mode.String(), func(t *testing.T) { test(t, mode) })
	}
}
