package route

// This file picks the node that takes a message for a shared subscription.

import (
	"slices"

	"github.com/waybill-broker/waybill/internal/mqtt"
)

// group is a shared subscription that nodes of one member have announced.
type group struct {
	name    string
	entries int
	taken   uint // counts the messages given out, so that the nodes take turns

	// These hold for the message in hand, if turn is the Router's.
	turn  uint64
	best  readiness
	nodes []*Peer // those that are as ready as best; nil stands for this node
	local *mqtt.GroupRoute
}

// readiness orders nodes by how soon they could hand a message to a member of a group.
type readiness byte

const (
	away      readiness = iota // a peer with no member connected
	waiting                    // this node with no member connected, or a peer that had one when its link went down
	connected                  // a node that can be reached, with a member connected
)

func (m *member) join(name string) *group {
	if name == "" {
		return nil
	}
	g := m.groups[name]
	if g == nil {
		g = &group{name: name}
		m.groups[name] = g
	}
	g.entries++
	return g
}

func (m *member) leave(g *group) {
	if g == nil {
		return
	}
	g.entries--
	if g.entries == 0 {
		delete(m.groups, g.name)
	}
}

// nominate records a peer that has a member for the message.
func (r *Router) nominate(e *entry) {
	g := e.group
	if g.turn != r.turn {
		g.turn, g.best, g.nodes, g.local = r.turn, away, g.nodes[:0], nil
		r.matched = append(r.matched, g)
	}
	switch {
	case !e.fact.online:
		g.enter(e.peer, away)
	case e.peer.Linked:
		g.enter(e.peer, connected)
	default:
		g.enter(e.peer, waiting)
	}
}

func (g *group) enter(node *Peer, ready readiness) {
	if ready > g.best {
		g.best, g.nodes = ready, g.nodes[:0]
	}
	if ready == g.best && !slices.Contains(g.nodes, node) {
		g.nodes = append(g.nodes, node)
	}
}

// pick gives the message to one node for each group that was nominated.
func (r *Router) pick(local []mqtt.GroupRoute) {
	if own := r.member(r.config.Member); own != nil {
		for i := range local {
			if g := own.groups[local[i].Group]; g != nil && g.turn == r.turn {
				g.local = &local[i]
				if g.local.Online {
					g.enter(nil, connected)
				} else {
					g.enter(nil, waiting)
				}
			}
		}
	}
	for _, g := range r.matched {
		g.taken++
		if p := g.nodes[g.taken%uint(len(g.nodes))]; p != nil {
			r.send(p)
			r.targets[p.target-1].Groups = append(r.targets[p.target-1].Groups, g.name)
			if g.local != nil {
				g.local.Elsewhere = true
			}
		}
		g.local = nil
	}
}
