package sim

// This file has the paper's other strategies. All but flooding pass messages through third parties, so no node runs them.

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/waybill-broker/waybill/internal/tool/sim/world"
)

// flood sends every subscription to every broker.
type flood struct{ brokers int }

func (f flood) lodge(_, _ int32) lodging { return lodging{messages: f.brokers - 1} }

func (flood) carry(t *trip, _ *world.Step, wanted []int32) {
	for _, to := range wanted {
		t.send(origin, to)
	}
}

// hashRing gives each topic to one broker, by consistent hashing. That broker does all its matching.
type hashRing struct{ owners []int32 }

func hash(text string) uint64 {
	sum := sha256.Sum256([]byte(text))
	return binary.BigEndian.Uint64(sum[:])
}

func newHashRing(w *world.World) (r hashRing) {
	const virtualNodes = 10
	type point struct {
		at     uint64
		broker int32
	}
	var ring []point
	for i, b := range w.Brokers {
		for v := range virtualNodes {
			ring = append(ring, point{hash(fmt.Sprint(b.Name, "#", v)), int32(i)})
		}
	}
	byHash := func(a, b point) int { return cmp.Compare(a.at, b.at) }
	slices.SortFunc(ring, byHash)
	for _, topic := range w.Topics {
		i, _ := slices.BinarySearchFunc(ring, point{at: hash(topic)}, byHash)
		r.owners = append(r.owners, ring[i%len(ring)].broker)
	}
	return r
}

func (r hashRing) lodge(broker, topic int32) lodging {
	if r.owners[topic] == broker {
		return lodging{place: broker}
	}
	return lodging{place: r.owners[topic], messages: 1}
}

func (r hashRing) carry(t *trip, step *world.Step, wanted []int32) {
	owner := t.send(origin, r.owners[step.Topic])
	t.stops[origin].delivers = owner == origin
	for _, to := range wanted {
		t.send(owner, to)
	}
}

// quorums lays the brokers out in a square, with no regard to geography. Subscriptions and events go along their
// broker's row and column, and so meet. The last row may be short.
type quorums struct{ brokers, width int32 }

func newQuorums(w *world.World) quorums {
	return quorums{int32(len(w.Brokers)), int32(math.Ceil(math.Sqrt(float64(len(w.Brokers)))))}
}

func (q quorums) sameRow(a, b int32) bool    { return a/q.width == b/q.width }
func (q quorums) sameColumn(a, b int32) bool { return a%q.width == b%q.width }

func (q quorums) lodge(broker, _ int32) lodging {
	row := min(q.width, q.brokers-broker/q.width*q.width)
	column := (q.brokers - broker%q.width + q.width - 1) / q.width
	return lodging{messages: int(row + column - 2)}
}

func (q quorums) carry(t *trip, step *world.Step, wanted []int32) {
	along := func(first, end, stride int32, crosses func(a, b int32) bool) {
		for via := first; via < end; via += stride {
			if via == step.Broker {
				continue
			}
			stop := t.send(origin, via)
			for _, to := range wanted {
				if crosses(via, to) {
					t.send(stop, to)
				}
			}
		}
	}
	rowStart := step.Broker / q.width * q.width
	along(rowStart, min(rowStart+q.width, q.brokers), 1, q.sameColumn)
	along(step.Broker%q.width, q.brokers, q.width, q.sameRow)
}

// broadcastGroups floods events within groups of near brokers, whose leaders meet at a broker in the cloud.
type broadcastGroups struct {
	leaders []int
	members map[int][]int32 // by leader, which is among them
}

func newBroadcastGroups(w *world.World) broadcastGroups {
	g := broadcastGroups{leaders: world.Leaders(w.Brokers), members: map[int][]int32{}}
	for b, leader := range g.leaders {
		g.members[leader] = append(g.members[leader], int32(b))
	}
	return g
}

func (g broadcastGroups) lodge(broker, _ int32) lodging {
	if g.leaders[broker] == int(broker) {
		return lodging{messages: 1}
	}
	return lodging{messages: 2}
}

func (g broadcastGroups) carry(t *trip, step *world.Step, wanted []int32) {
	served := append(make([]int, 0, 8), g.leaders[step.Broker])
	cloud := t.send(g.broadcast(t, origin, served[0]), int32(len(g.leaders)))
	for _, to := range wanted {
		if leader := g.leaders[to]; !slices.Contains(served, leader) {
			served = append(served, leader)
			g.broadcast(t, t.send(cloud, int32(leader)), leader)
		}
	}
}

// broadcast sends from a stop to the rest of its group, and returns the leader's stop.
func (g broadcastGroups) broadcast(t *trip, from, leader int) (atLeader int) {
	for _, member := range g.members[leader] {
		if stop := t.send(from, member); int(member) == leader {
			atLeader = stop
		}
	}
	return atLeader
}
