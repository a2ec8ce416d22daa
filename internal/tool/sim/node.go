package sim

import (
	"math"
	"strconv"

	"github.com/waybill-broker/waybill/internal/mesh/route"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/tool/sim/world"
)

// node is a broker's routing, as a real node does it.
type node struct {
	*route.Router
	world    *world.World
	peers    []*route.Peer
	numbers  map[*route.Peer]int32
	sessions map[int32]*session
}

type session struct {
	client mqtt.Client
	slots  [world.MaxSubscriptions]*mqtt.Interest
}

// newNode has a peer for each number below peers, but for self.
func newNode(w *world.World, config route.Config, self int32, peers int, announce func(to int32, c route.Change)) *node {
	n := &node{world: w, peers: make([]*route.Peer, peers), numbers: map[*route.Peer]int32{}, sessions: map[int32]*session{}}
	config.Limit = math.MaxInt
	config.Announce = func(p *route.Peer, c route.Change) { announce(n.numbers[p], c) }
	n.Router = route.New(config)
	for i := range int32(peers) {
		if i != self {
			n.peers[i] = n.AddPeer(strconv.Itoa(int(i)), config.Member)
			n.peers[i].Linked, n.numbers[n.peers[i]] = true, i
		}
	}
	return n
}

// link starts the announcements.
func (n *node) link() {
	for _, p := range n.peers {
		if p != nil {
			n.Sync(p, nil)
		}
	}
}

// follow takes a client's move or subscription.
func (n *node) follow(step *world.Step) {
	s := n.sessions[step.Client]
	if s == nil {
		s = &session{client: mqtt.Client{ID: strconv.Itoa(int(step.Client))}}
		n.sessions[step.Client] = s
	}
	if step.Action == world.Move {
		n.Moved(&s.client, step.Place)
		return
	}
	old := s.slots[step.Slot]
	s.slots[step.Slot] = &mqtt.Interest{Client: &s.client, Filter: n.world.Topics[step.Topic], Fence: step.Fence}
	n.Subscribed(s.slots[step.Slot])
	n.Unsubscribed(old)
}

func (n *node) message(step *world.Step) mqtt.Message {
	return mqtt.Message{Topic: n.world.Topics[step.Topic], Place: step.Place, Fence: step.Fence}
}

// choose appends the peers that get an event.
func (n *node) choose(step *world.Step, to []int32) []int32 {
	m := n.message(step)
	for _, target := range n.Choose(&m, nil, nil) {
		to = append(to, n.numbers[target.Peer])
	}
	return to
}
