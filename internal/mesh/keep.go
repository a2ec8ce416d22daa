package mesh

// This file holds a link's keeper: the goroutine that stores what the peer pushes.

import (
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-broker/waybill/internal/mesh/aop"
	"github.com/waybill-broker/waybill/internal/mesh/policy"
	"github.com/waybill-broker/waybill/internal/siglog"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

// The places in channel.following.
const (
	followWants = iota
	followOutbox
)

func (c *channel) keep() error {
	for {
		select {
		case <-c.ctx.Done():
			return nil
		case <-c.choresDue:
			c.follow()
			c.mesh.update(c.scanRetained)
		case body := <-c.toKeep:
			if err := c.keepOne(body); err != nil {
				return blame(err)
			}
		}
		c.mesh.throttle()
	}
}

// blame takes an error to be the peer's fault, unless it is our disk's.
func blame(err error) error {
	if errors.Is(err, store.ErrClosed) || errors.Is(err, store.ErrDamaged) {
		return err
	}
	return fault{err}
}

func (c *channel) keepOne(body aop.Body) error {
	switch b := body.(type) {
	case *aop.Have:
		return c.announced(b)
	case *aop.Fork:
		c.mesh.update(func(batch *store.Batch) { c.forked(batch, b) })
	case *aop.Entry:
		if b.Entry.Count > maxRecords {
			return errCrowded
		}
		if b.Log.Name == c.theirLog(kindWants) {
			return c.keepWants(b)
		}
		return c.keepData(b.Log, b)
	case *aop.Gap:
		return c.keepData(b.Log, b)
	case *aop.Excerpt:
		return c.keepData(b.Log, b)
	}
	return nil
}

func (c *channel) theirLog(kind string) string { return logName(kind, c.peer.Name, c.mesh.opt.Name) }

// settle tells the session, once this commit is on disk, what became of the frame in hand.
func (c *channel) settle(batch *store.Batch, taken bool) {
	batch.AfterSync(func() { c.with(func(s *aop.Session) { s.Settle(taken) }) })
}

func (c *channel) announced(have *aop.Have) error {
	place := followWants
	switch name := have.Log.Name; {
	case policy.IsFeed(name):
		return c.mesh.feeds.Announced(&c.feeds, have)
	case name == c.theirLog(kindOutbox):
		place = followOutbox
	case name != c.theirLog(kindWants):
		return fmt.Errorf("it offers the log %q, which is not for this node", name)
	}
	if have.Head.Seq == 0 {
		return nil
	}
	if old := c.following[place]; old != have.Log {
		var known bool
		c.mesh.update(func(*store.Batch) { known = slices.Contains(c.peer.state.keys, have.Log.Producer) })
		if !known {
			return fmt.Errorf("%w: the directory has never given it the one that signed %q", aop.ErrForeign, have.Log.Name)
		}
		c.Unwant(old)
		c.following[place] = have.Log
	}
	c.follow()
	return nil
}

// follow keeps a Want standing for the peer's want-log and, while our disk has room, for its outbox.
func (c *channel) follow() {
	for place, id := range c.following {
		if id.Name == "" || c.Wants(id) || place == followOutbox && c.mesh.store.DiskLow() {
			continue
		}
		held := &logstore.Held{}
		if l := c.mesh.logs.Find(id); l != nil {
			held = l.Durable()
		}
		if held.Fork == nil {
			c.Want(id, held.Head)
		} else {
			c.Accuse(&aop.Fork{Log: id, Proof: held.Fork})
		}
	}
}

// forked quarantines a log of the peer's. If it is one of ours, we go on in a new epoch.
func (c *channel) forked(batch *store.Batch, fork *aop.Fork) {
	switch name := fork.Log.Name; {
	case policy.IsFeed(name):
		c.mesh.feeds.Forked(batch, fork)
	case name != c.theirLog(kindWants) && name != c.theirLog(kindOutbox):
		c.peer.disown(batch, fork.Log)
	default:
		if l := c.mesh.logs.Find(fork.Log); l != nil && l.Staged().Fork == nil {
			l.Quarantine(batch, fork.Proof)
			c.peer.refusals.Add(1)
			c.mesh.store.AfterUnlock(func() {
				c.peer.log.Error("refused a log that has forked; this epoch is quarantined with the proof", "log", name, "reason", fork.Proof)
			})
		}
	}
}

func (c *channel) keepData(id siglog.ID, body aop.Body) (err error) {
	if id.Name == c.theirLog(kindWants) {
		return errors.New("it left out part of its want-log")
	}
	c.mesh.update(func(batch *store.Batch) {
		var taken bool
		if policy.IsFeed(id.Name) {
			taken, err = c.mesh.feeds.Take(batch, id, body)
			if e, ok := body.(*aop.Entry); ok && taken {
				c.peer.received.Add(e.Entry.Count)
			}
		} else if !c.mesh.store.DiskLow() {
			taken, err = outcome(id, c.peer.takeOutbox(batch, body))
		}
		c.settle(batch, taken)
	})
	return err
}

// outcome reads what a log of the peer's own said to an entry.
func outcome(id siglog.ID, err error) (taken bool, breach error) {
	switch {
	case err == nil, errors.Is(err, logstore.ErrOld): // The link before this one had brought it.
		return true, nil
	case errors.Is(err, logstore.ErrAhead), errors.Is(err, logstore.ErrQuarantined):
		return false, nil
	}
	return false, fmt.Errorf("%s: %w", id.Name, err)
}

// takeOutbox delivers what the peer's outbox brings. Our place in it moves in the same commit, which makes that
// exactly once.
func (p *peer) takeOutbox(batch *store.Batch, body aop.Body) (err error) {
	var missed uint64
	var parcels []byte
	switch b := body.(type) {
	case *aop.Entry:
		if err = b.Entry.CheckRecords(); err == nil {
			parcels = b.Entry.Body
			missed, err = p.inbox.Take(batch, b.Log, &b.Entry)
		}
	case *aop.Excerpt:
		parcels = b.Kept
		missed, err = p.inbox.Excerpt(batch, b.Log, b.Seal)
	case *aop.Gap:
		missed, err = p.inbox.Skip(batch, b.Log, &b.Gap)
	}
	if err != nil {
		return err
	}
	if missed > 0 {
		p.noteGap(batch, missed)
	}
	return p.receive(batch, parcels, false)
}

func (p *peer) noteGap(batch *store.Batch, missed uint64) {
	p.missed.Add(missed)
	p.state.renewNonce()
	p.save(batch)
	p.mesh.reviseWishes(batch)
	p.mesh.store.AfterUnlock(func() {
		p.log.Warn("a gap: the peer no longer holds messages that this node lacks, as after a restore here; "+
			"its retained messages are asked for again", "messages", missed)
	})
}
