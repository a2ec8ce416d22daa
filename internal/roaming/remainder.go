package roaming

// This file empties a remainder into the outbox for the session's next node, and ends it.

import (
	"time"

	"github.com/waybill-broker/waybill/internal/broker"
)

const (
	// holdTimeout is how long new messages wait for an old queue of which nothing comes.
	holdTimeout = 5 * time.Second
	// cutTimeout is how long the next node's messages are kept waiting for the cut of a node that is linked here.
	cutTimeout = 3 * time.Second
	// outboxShare is the backlog at which queues wait for the outbox, so that a handover is never far behind them.
	outboxShare = 512 << 10
	// outboxPollInterval is how soon a queue that waits for the outbox tries again.
	outboxPollInterval = 2 * time.Millisecond
)

func (r *Roaming) advanceRemainder(tx *broker.Txn, res *residence) {
	next := r.peer(res.Next)
	isLocal := res.Next == r.opt.Name
	if res.Obsolete || !isLocal && next.Member != r.opt.Member {
		r.broker.End(tx, res.session, "the session ended on the node to which it had moved")
		return
	}
	if backlog, _ := r.mesh.OutboxBytes(res.Next); backlog >= outboxShare {
		if next.Linked && !res.reading {
			res.reading = true
			r.broker.After(outboxPollInterval, func(*broker.Txn) {
				res.reading = false
				r.schedule(res)
			})
		}
		return
	}
	to := res.address(res.NextEpoch)
	entries, empty := r.broker.DrainRemainder(tx, res.session, func() { r.schedule(res) })
	if len(entries) > 0 {
		r.send(tx, res.Next, &parcel{Queue: to}, entries)
	}
	awaitsLinked := r.dropFinishedCuts(tx, res)
	if !empty || res.session.Holding() {
		return
	}
	if !res.CaughtUp && (!awaitsLinked || time.Since(res.began) > cutTimeout) {
		res.CaughtUp = true
		r.send(tx, res.Next, &parcel{CaughtUp: to}, nil)
		r.save(tx, res)
	}
	if len(res.Cuts) == 0 {
		r.broker.End(tx, res.session, "the session has moved")
	}
}

// dropFinishedCuts forgets the nodes of which a remainder will collect nothing more, and reports whether one of the
// others is linked.
func (r *Roaming) dropFinishedCuts(tx *broker.Txn, res *residence) (awaitsLinked bool) {
	before, filters := len(res.Cuts), res.filters()
	for source, c := range res.Cuts {
		isLocal := source == r.opt.Name
		if p := r.peer(source); !isLocal && !p.Imported || !c.Asked && c.closesAll(filters) {
			delete(res.Cuts, source)
		} else if isLocal || p.Linked {
			awaitsLinked = true
		}
	}
	if len(res.Cuts) != before {
		r.save(tx, res)
	}
	return awaitsLinked
}

// discardRemainders has those of a session removed that has ended at an epoch.
func (r *Roaming) discardRemainders(tx *broker.Txn, ended *address) {
	for _, res := range r.remainders[ended.key()] {
		if res.NextEpoch <= ended.Epoch && res.user() == ended.User && !res.Obsolete {
			res.Obsolete = true
			r.save(tx, res)
		}
	}
}
