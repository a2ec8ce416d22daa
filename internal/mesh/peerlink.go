package mesh

// This file drives the session of one link. Four goroutines share it:
//
//   - The reader verifies each frame, delivers the messages in datagrams, and queues log entries for the applier.
//   - The applier stores and applies those entries, and may wait for the disk (apply.go).
//   - Two writers send the frames, one for each lane (send.go).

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
	// applyQueueSize has room for more than the credit of two logs. When it is full, the reader waits.
	applyQueueSize = 4 * logWindow
	// maxRecords bounds how long one frame holds the store's lock. This node's own entries are far smaller.
	maxRecords = 1 << 17
)

var errTooManyRecords = fmt.Errorf("an oversized frame: it holds over %d records", maxRecords)

// peerLink is one connection to a peer, with the session that runs on it.
type peerLink struct {
	peer          *peer
	mesh          *Mesh
	conn          *link.Conn
	preferred     bool // see simultaneousDialWindow
	began         time.Time
	helloReceived atomic.Bool
	feeds         feed.Peer

	ctx     context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup
	done    chan struct{} // closed when the peer can have another link

	controlDue, dataDue, maintenanceDue signal
	applyQueue                          chan aop.Body
	requestSlots                        chan struct{} // holds a token for each request that is being served
	remoteLogs                          [2]siglog.ID  // the peer's want-log and outbox; only the applier uses it

	// The reader uses the first decoder, and the applier the second.
	datagramDecoder, outboxDecoder frameDecoder

	mu              sync.Mutex // guards all that follows
	session         *aop.Session
	offered         [2]*logstore.Log // our want-log and outbox
	datagrams       datagramQueue
	pendingRequests map[uint64]chan response
	lastRequest     uint64
}

func newPeerLink(p *peer, conn *link.Conn, preferred bool) *peerLink {
	m := p.mesh
	pl := &peerLink{
		peer: p, mesh: m, conn: conn, preferred: preferred, began: time.Now(), done: make(chan struct{}),
		controlDue: make(signal, 1), dataDue: make(signal, 1), maintenanceDue: make(signal, 1),
		applyQueue: make(chan aop.Body, applyQueueSize), requestSlots: make(chan struct{}, maxConcurrentRequests),
		pendingRequests: map[uint64]chan response{},
		session: aop.New(aop.Config{
			Network: m.opt.Network, Peer: siglog.Key(conn.Key), Ports: m.ports(), Window: linkWindow, LogWindow: logWindow,
		}),
	}
	pl.datagramDecoder.peer, pl.outboxDecoder.peer = p, p
	pl.ctx, pl.end = context.WithCancelCause(p.ctx)
	pl.feeds = feed.Peer{
		Producer: feed.Producer{Node: p.Name, Member: p.Member, Key: siglog.Key(conn.Key)},
		Link:     pl, Terms: p.terms.Load, Wants: p.remoteInterests.wantsFeed,
	}
	return pl
}

// run returns the reason why the link ended, once all of its goroutines have.
func (pl *peerLink) run() error {
	pl.controlDue.notify()
	pl.dataDue.notify()
	for _, work := range []func() error{pl.read, pl.runApplier, pl.writeControl, pl.writeData} {
		pl.running.Go(func() { pl.end(work()) })
	}
	<-pl.ctx.Done()
	cause := context.Cause(pl.ctx)
	pl.conn.Close(cause.Error())
	pl.running.Wait()
	return cause
}

// withSession runs f under the link's lock, and wakes the writers for which it has made frames due.
func (pl *peerLink) withSession(f func(*aop.Session)) {
	pl.mu.Lock()
	defer pl.mu.Unlock()
	f(pl.session)
	if pl.session.ControlDue() {
		pl.controlDue.notify()
	}
	if pl.session.DataDue() || len(pl.datagrams.queue) > 0 && pl.session.HasCredit() {
		pl.dataDue.notify()
	}
}

// These methods implement feed.Link.

func (pl *peerLink) Offer(id siglog.ID, base uint64, head siglog.Seal) {
	pl.withSession(func(s *aop.Session) { s.Offer(id, base, head) })
}

func (pl *peerLink) Want(id siglog.ID, head siglog.Seal) {
	pl.withSession(func(s *aop.Session) { s.Want(id, head) })
}

func (pl *peerLink) Wants(id siglog.ID) (wants bool) {
	pl.withSession(func(s *aop.Session) { wants = s.Wants(id) })
	return wants
}

func (pl *peerLink) Withdraw(id siglog.ID)  { pl.withSession(func(s *aop.Session) { s.Withdraw(id) }) }
func (pl *peerLink) Unwant(id siglog.ID)    { pl.withSession(func(s *aop.Session) { s.Unwant(id) }) }
func (pl *peerLink) ReportFork(f *aop.Fork) { pl.withSession(func(s *aop.Session) { s.ReportFork(f) }) }

func (pl *peerLink) tick() {
	pl.withSession(func(s *aop.Session) {
		if err := s.Tick(); err != nil {
			pl.end(err)
		}
	})
	pl.maintenanceDue.notify()
}

func (pl *peerLink) read() error {
	err := pl.conn.Receive(pl.receive)
	if errors.Is(err, link.ErrFraming) {
		return protocolError{err}
	}
	return err
}

func (pl *peerLink) receive(lane link.Lane, encoded []byte) error {
	frame, err := aop.Decode(pl.mesh.opt.Network, encoded)
	if err != nil {
		return protocolError{err}
	}
	if frame.IsData() != (lane == link.Data) {
		return protocolError{fmt.Errorf("%T is on the wrong lane", frame.Body)}
	}
	if want, ok := frame.Body.(*aop.Want); ok {
		if err := pl.acknowledge(want); err != nil {
			return err
		}
	}
	var body aop.Body
	pl.withSession(func(s *aop.Session) {
		pl.offerOwnLogs()
		body, err = s.Receive(frame)
	})
	if err != nil {
		return protocolError{err}
	}
	return pl.dispatch(body)
}

func (pl *peerLink) dispatch(body aop.Body) error {
	switch b := body.(type) {
	case nil, *aop.Want:
	case *aop.Hello:
		pl.handleHello()
	case *aop.Port:
		pl.peer.setAddresses(reachable(b.Addresses, pl.conn.Remote))
	case *aop.Datagram:
		return pl.receiveDatagram(b.Content)
	default:
		select {
		case pl.applyQueue <- body:
		case <-pl.ctx.Done():
		}
	}
	return nil
}

func (pl *peerLink) handleHello() {
	p := pl.peer
	pl.mesh.store.Locked(func() {
		p.established, p.route.Linked, p.unlinkedTicks, p.linkChanged = pl, true, 0, now()
		pl.mesh.feeds.AddPeer(&pl.feeds)
	})
	pl.mesh.feeds.UpdateOffers(&pl.feeds)
	pl.helloReceived.Store(true)
	p.log.Info("the link is up", "address", pl.conn.Remote.String(), "transport", pl.conn.Transport)
}

// acknowledge treats a Want for our outbox or want-log as an acknowledgement of what the peer has stored. It runs
// before the session sees the Want, so that nothing is sent to a peer that has a different history.
func (pl *peerLink) acknowledge(want *aop.Want) error {
	p := pl.peer
	l := p.outbox.Oldest()
	if l == nil || l.ID() != want.Log {
		l = p.localInterests.Log()
		if l.ID() != want.Log {
			return nil
		}
	}
	seal, err := l.Seal(want.Seq)
	switch {
	case want.Seq > l.Durable().Head.Seq || err == nil && seal.Hash != want.Hash:
		pl.mesh.update(func(batch *store.Batch) { p.abandonEpoch(batch, want.Log) })
	case errors.Is(err, logstore.ErrNotStored): // The peer will be sent a gap.
	case err != nil:
		return err
	case l == p.outbox.Oldest():
		pl.mesh.update(func(batch *store.Batch) {
			p.outbox.Acknowledge(batch, l, seal)
			if !p.state.retainedSynced || len(p.relay.sending) > 0 {
				pl.maintenanceDue.notify()
			}
		})
	}
	return nil
}

// abandonEpoch ends the epoch of our want-log or outbox of which the peer has shown a history that we do not have.
func (p *peer) abandonEpoch(batch *store.Batch, id siglog.ID) {
	if l := p.outbox.Oldest(); l != nil && l.ID() == id {
		// An epoch of an earlier run has had nothing added since the backup, so the peer has all of it.
		if l.Open() {
			dropped := p.outbox.Abandon(batch, l)
			p.countDropped(causeRestored, dropped)
			p.auditDropped(causeRestored, dropped)
		} else {
			p.outbox.Abandon(batch, l)
		}
	} else if p.localInterests.Log().ID() == id {
		p.beginWantLog(batch)
	} else {
		return
	}
	p.mesh.store.AfterUnlock(func() {
		p.log.Warn("the peer holds more of our own log than we do, as after a restore; it goes on in a new epoch", "log", id.Name)
	})
}
