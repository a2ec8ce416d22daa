package mesh

// This file drives the session of one link. Four goroutines share it:
//
//	the reader       checks each frame, delivers live messages, and hands what must be stored to
//	the keeper       which may wait for the disk (keep.go)
//	two writers      one for each lane (send.go)

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/internal/mesh/aop"
	"github.com/waybill-broker/waybill/internal/mesh/feed"
	"github.com/waybill-broker/waybill/internal/mesh/link"
	"github.com/waybill-broker/waybill/internal/siglog"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

const (
	// linkWindow and logWindow are the credit that we give: bytes for the link, and entries for each log.
	linkWindow = 8 << 20
	logWindow  = 1024
	// keeperQueue has room for the credit of two logs, and then some. Beyond it the reader waits.
	keeperQueue = 4 * logWindow
	// maxRecords bounds how long one frame keeps the store's lock. An entry of ours is cut well before.
	maxRecords = 1 << 17
)

var errCrowded = fmt.Errorf("an oversized frame: it holds over %d records", maxRecords)

// channel is one link to a peer.
type channel struct {
	peer      *peer
	mesh      *Mesh
	conn      *link.Conn
	preferred bool // see crossing
	began     time.Time
	greeted   atomic.Bool
	feeds     feed.Peer

	ctx     context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup
	done    chan struct{} // closed when the peer can have another link

	controlDue, dataDue, choresDue signal
	toKeep                         chan aop.Body
	answering                      chan struct{} // holds a token for each question being answered
	following                      [2]siglog.ID  // the keeper's: the peer's want-log and outbox

	mu        sync.Mutex // guards all that follows
	session   *aop.Session
	offered   [2]*logstore.Log // our want-log and outbox
	notes     notes
	questions map[uint64]chan answer
	asked     uint64
}

func newChannel(p *peer, conn *link.Conn, preferred bool) *channel {
	m := p.mesh
	c := &channel{
		peer: p, mesh: m, conn: conn, preferred: preferred, began: time.Now(), done: make(chan struct{}),
		controlDue: make(signal, 1), dataDue: make(signal, 1), choresDue: make(signal, 1),
		toKeep: make(chan aop.Body, keeperQueue), answering: make(chan struct{}, maxAnswering), questions: map[uint64]chan answer{},
		session: aop.New(aop.Config{
			Network: m.opt.Network, Peer: siglog.Key(conn.Key), Ports: m.ports(), Window: linkWindow, LogWindow: logWindow,
		}),
	}
	c.ctx, c.end = context.WithCancelCause(p.ctx)
	c.feeds = feed.Peer{
		Producer: feed.Producer{Node: p.Name, Member: p.Member, Key: siglog.Key(conn.Key)},
		Link:     c, Terms: p.terms.Load, Wants: p.heard.wantsFeed,
	}
	return c
}

// run returns the reason why the link ended, once all of its goroutines have.
func (c *channel) run() error {
	c.controlDue.raise()
	c.dataDue.raise()
	for _, work := range []func() error{c.read, c.keep, c.writeControl, c.writeData} {
		c.running.Go(func() { c.end(work()) })
	}
	<-c.ctx.Done()
	cause := context.Cause(c.ctx)
	c.conn.Close(cause.Error())
	c.running.Wait()
	return cause
}

// with runs f on the session, and wakes the writers that it has given work.
func (c *channel) with(f func(*aop.Session)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f(c.session)
	if c.session.ControlDue() {
		c.controlDue.raise()
	}
	if c.session.DataDue() || len(c.notes.queue) > 0 && c.session.HasCredit() {
		c.dataDue.raise()
	}
}

// These methods make a channel a feed.Link.

func (c *channel) Offer(id siglog.ID, base uint64, head siglog.Seal) {
	c.with(func(s *aop.Session) { s.Offer(id, base, head) })
}

func (c *channel) Want(id siglog.ID, head siglog.Seal) {
	c.with(func(s *aop.Session) { s.Want(id, head) })
}

func (c *channel) Wants(id siglog.ID) (wants bool) {
	c.with(func(s *aop.Session) { wants = s.Wants(id) })
	return wants
}

func (c *channel) Withdraw(id siglog.ID) { c.with(func(s *aop.Session) { s.Withdraw(id) }) }
func (c *channel) Unwant(id siglog.ID)   { c.with(func(s *aop.Session) { s.Unwant(id) }) }
func (c *channel) Accuse(f *aop.Fork)    { c.with(func(s *aop.Session) { s.Accuse(f) }) }

func (c *channel) tick() {
	c.with(func(s *aop.Session) {
		if err := s.Tick(); err != nil {
			c.end(err)
		}
	})
	c.choresDue.raise()
}

func (c *channel) read() error {
	err := c.conn.Receive(c.receive)
	if errors.Is(err, link.ErrFraming) {
		return fault{err}
	}
	return err
}

func (c *channel) receive(lane link.Lane, encoded []byte) error {
	frame, err := aop.Decode(c.mesh.opt.Network, encoded)
	if err != nil {
		return fault{err}
	}
	if frame.IsData() != (lane == link.Data) {
		return fault{fmt.Errorf("%T is on the wrong lane", frame.Body)}
	}
	if want, ok := frame.Body.(*aop.Want); ok {
		if err := c.acknowledge(want); err != nil {
			return err
		}
	}
	var body aop.Body
	c.with(func(s *aop.Session) {
		c.offerOwnLogs()
		body, err = s.Receive(frame)
	})
	if err != nil {
		return fault{err}
	}
	return c.dispatch(body)
}

func (c *channel) dispatch(body aop.Body) error {
	switch b := body.(type) {
	case nil, *aop.Want:
	case *aop.Hello:
		c.greet()
	case *aop.Port:
		ports := reachable(b.Addresses, c.conn.Remote)
		c.peer.ports.Store(&ports)
	case *aop.Note:
		return c.receiveNote(b.Content)
	default:
		select {
		case c.toKeep <- body:
		case <-c.ctx.Done():
		}
	}
	return nil
}

func (c *channel) greet() {
	p := c.peer
	c.mesh.update(func(batch *store.Batch) {
		p.linked, p.route.Linked = c, true
		c.mesh.feeds.Linked(batch, &c.feeds)
	})
	c.greeted.Store(true)
	p.log.Info("the link is up", "address", c.conn.Remote.String(), "transport", c.conn.Transport)
}

// acknowledge reads a Want for our outbox or want-log as the peer's word of what it holds. It comes before the
// session sees the Want, so that nothing is sent to a peer that holds another history.
func (c *channel) acknowledge(want *aop.Want) error {
	p := c.peer
	l := p.outbox.Oldest()
	if l == nil || l.ID() != want.Log {
		if l = p.told.Log(); l.ID() != want.Log {
			return nil
		}
	}
	seal, err := l.Seal(want.Seq)
	switch {
	case want.Seq > l.Durable().Head.Seq || err == nil && seal.Hash != want.Hash:
		c.mesh.update(func(batch *store.Batch) { p.disown(batch, want.Log) })
	case errors.Is(err, logstore.ErrNotHeld): // It will get the gap.
	case err != nil:
		return err
	case l == p.outbox.Oldest():
		c.mesh.update(func(batch *store.Batch) {
			if p.outbox.Acknowledge(batch, l, seal); !p.state.scanned {
				c.choresDue.raise()
			}
		})
	}
	return nil
}

// disown ends our want-log or outbox, of which the peer has shown a history that we do not know.
func (p *peer) disown(batch *store.Batch, id siglog.ID) {
	if l := p.outbox.Oldest(); l != nil && l.ID() == id {
		// An epoch of an earlier run has had nothing added since the backup, so the peer has all of it.
		if l.Open() {
			lost := p.outbox.Abandon(batch, l)
			p.lose(causeRestored, lost)
			p.reportCount(causeRestored, lost)
		} else {
			p.outbox.Abandon(batch, l)
		}
	} else if p.told.Log().ID() == id {
		p.beginTelling(batch)
	} else {
		return
	}
	p.mesh.store.AfterUnlock(func() {
		p.log.Warn("the peer holds more of our own log than we do, as after a restore; it goes on in a new epoch", "log", id.Name)
	})
}
