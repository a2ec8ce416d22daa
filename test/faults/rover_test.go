//go:build interop && linux

package faults

// This file holds a subscriber that takes its session back and forth between n1 and its sibling.

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/test/faults/check"
)

const (
	// moveRarer is how many messages there are to a move.
	moveRarer = 5
	// glance is how long the rover waits for a status, or for the old node to let go of its session.
	glance = time.Second
	// briefMove is less than the five seconds for which new messages wait behind a queue that is on its way.
	briefMove = 4 * time.Second
)

// rover moves only while its two nodes reach each other. Otherwise it would start afresh, and be promised little.
type rover struct {
	*load
	device     *device
	subscriber int
	nodes      []*site
	// staying is read-locked by the faults that may part the two nodes, and locked for a move.
	staying sync.RWMutex
}

func (l *load) newRover() *rover {
	r := &rover{load: l, nodes: []*site{l.sites[0], l.sites[4]}}
	r.subscriber = l.enter(r.nodes[0], check.Subscriber{Name: "rover", Filter: "data/#", At: berlin, Kind: check.Rover})
	r.device = l.listen(r.nodes[0], r.subscriber)
	return r
}

// moveAndStay lets a fault strike while the session's queue is on its way.
func (r *rover) moveAndStay() (release func()) {
	r.move()
	r.staying.RLock()
	return r.staying.RUnlock
}

// move returns how many moves there have been, or 0 if the rover had to stay.
func (r *rover) move() (count int) {
	if !r.staying.TryLock() {
		return 0
	}
	defer r.staying.Unlock()
	for _, s := range r.nodes {
		status, err := s.tryStatus(glance)
		reached := func(p mesh.PeerStatus) bool { return p.Member == s.member && p.Connected && p.LagSeconds < 0.5 }
		if err != nil || !slices.ContainsFunc(status.Peers, reached) {
			return 0
		}
	}
	r.noteMoves(func(moves []check.Move) []check.Move {
		count = len(moves) + 1
		return append(moves, check.Move{Began: time.Now()})
	})
	r.device.moveTo(r.ctx, r.nodes[count%2])
	return count
}

func (r *rover) noteMoves(change func([]check.Move) []check.Move) {
	r.note(func(h *check.History) { h.Subscribers[r.subscriber].Moves = change(h.Subscribers[r.subscriber].Moves) })
}

// wander moves once, and notes whether the nodes were linked until the move had ended.
func (r *rover) wander(*rand.Rand, int) {
	before := r.links()
	count := r.move()
	if count == 0 || !r.settles() {
		return
	}
	ended, linked := time.Now(), before != "" && r.links() == before
	r.noteMoves(func(moves []check.Move) []check.Move {
		if len(moves) > count {
			return moves // A fault has made it move again.
		}
		last := &moves[count-1]
		last.Linked = linked && ended.Sub(last.Began) < briefMove
		for i := count - 1; i >= 0 && moves[i].Ended.IsZero(); i-- {
			moves[i].Ended = ended
		}
		return moves
	})
}

func (r *rover) settles() bool {
	for deadline := time.Now().Add(glance); time.Now().Before(deadline); sleep(r.ctx, retryPause) {
		if !slices.ContainsFunc(r.nodes, func(s *site) bool {
			status, err := s.tryStatus(glance)
			return err != nil || status.Roaming.Leaving > 0
		}) {
			return true
		}
	}
	return false
}

// links changes whenever a link of the two nodes comes up, and is "" while one is down.
func (r *rover) links() (since string) {
	for _, s := range r.nodes {
		status, err := s.tryStatus(glance)
		if err != nil {
			return ""
		}
		for _, p := range status.Peers {
			if !p.Connected {
				return ""
			}
			since += fmt.Sprint(p.Since.UnixNano(), " ")
		}
	}
	return since
}
