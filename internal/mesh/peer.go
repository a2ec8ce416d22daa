package mesh

// This file holds the state that this node has for one other node, whether or not the two are linked.

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/waybill-broker/waybill/internal/mesh/outbox"
	"github.com/waybill-broker/waybill/internal/mesh/policy"
	"github.com/waybill-broker/waybill/internal/mesh/route"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/siglog"
	"github.com/waybill-broker/waybill/internal/store"
)

// The logs between two nodes are named KIND/FROM/TO.
const (
	kindOutbox = "outbox"
	kindWants  = "wants"
)

func logName(kind, from, to string) string { return kind + "/" + from + "/" + to }

func splitLogName(name string) (kind, from, to string) {
	kind, name, _ = strings.Cut(name, "/")
	from, to, _ = strings.Cut(name, "/")
	return kind, from, to
}

type peer struct {
	Name, Member string
	mesh         *Mesh
	log          *slog.Logger
	origin       string // MEMBER/NODE

	ctx     context.Context // ends when the node leaves the directory
	cancel  context.CancelCauseFunc
	running sync.WaitGroup // its dialler, and its links

	node  atomic.Pointer[Node]
	terms atomic.Pointer[policy.Terms]
	link  atomic.Pointer[peerLink] // the link, if there is one
	dialState
	counters

	// The store's lock guards all that follows.

	state           peerState
	route           *route.Peer
	established     *peerLink   // once the peer has said hello on it
	linkChanged     mqtt.Millis // the date when established was last set or cleared
	outbox          *outbox.Outbox
	inbox           outbox.Inbox
	localInterests  localInterests
	remoteInterests remoteInterests
	retainedCursor  string // the topic at which the scan of retained messages continues
	relay           relayState
	unlinkedTicks   int
	partialParcel   []byte                // the fragments that have come of the next parcel
	droppedByCause  map[mqtt.Cause]uint64 // messages for the peer, since the last tick
}

// counters count from the start of the node.
type counters struct {
	sent, received, dropped, missed atomic.Uint64 // messages
	offline                         atomic.Uint64 // messages of QoS 0 that found no link
	bytesSent, bytesReceived        atomic.Uint64 // by links that have ended
	refusals                        atomic.Uint64 // links that we ended for the peer's protocol errors
}

// peerState is stored as
//
//	'm' 'p' node  ->  version 1, retained synced (0 or 1), digest (32 bytes), nonce (8 bytes), member as bytes, keys to the end
type peerState struct {
	member string
	// keys are the last few that the directory has given the node. It may still send entries that it signed with an old one.
	keys []siglog.Key
	// nonce changes whenever we have missed some of its messages, which makes it send its retained ones again.
	nonce [8]byte
	// digest covers all that decides which retained messages it should have.
	// retainedSynced is set once they have all been queued.
	digest         [sha256.Size]byte
	retainedSynced bool
}

const (
	stateVersion = 1
	maxKeys      = 8
)

func stateKey(node string) []byte { return store.Mesh.Key("p", node) }

func (s *peerState) encode() []byte {
	b := []byte{stateVersion, 0}
	if s.retainedSynced {
		b[1] = 1
	}
	b = record.AppendBytes(append(append(b, s.digest[:]...), s.nonce[:]...), s.member)
	for _, key := range s.keys {
		b = append(b, key[:]...)
	}
	return b
}

func (s *peerState) decode(b []byte) error {
	r := record.NewReader(b)
	if r.Byte() != stateVersion {
		r.Fail()
	}
	s.retainedSynced = r.Byte() == 1
	copy(s.digest[:], r.Take(sha256.Size))
	copy(s.nonce[:], r.Take(uint64(len(s.nonce))))
	for s.member = r.Text(); r.Len() > 0; {
		var key siglog.Key
		copy(key[:], r.Take(uint64(len(key))))
		s.keys = append(s.keys, key)
	}
	return r.Err()
}

func (s *peerState) renewNonce() { _, _ = rand.Read(s.nonce[:]) } // It never fails.

func (p *peer) save(batch *store.Batch) { batch.Set(stateKey(p.Name), p.state.encode()) }

func (m *Mesh) newPeer(batch *store.Batch, node Node, s *storedPeer) *peer {
	abandoned := s.dropStale(batch, m.opt.Name)
	p := &peer{
		Name: node.Name, Member: node.Member, mesh: m, log: m.log.With("peer", node.Name), origin: node.Member + "/" + node.Name,
		state: s.state, partialParcel: s.partialParcel, droppedByCause: map[mqtt.Cause]uint64{}, route: m.router.AddPeer(node.Name, node.Member),
		outbox: outbox.Open(batch, m.logs, logName(kindOutbox, m.opt.Name, node.Name), s.outbox, m.opt.OutboxLimit, m.nodeTime()),
		inbox:  outbox.Inbox{Logs: m.logs, Epochs: s.inbox}, linkChanged: now(),
	}
	p.ctx, p.cancel = context.WithCancelCause(m.ctx)
	p.localInterests.Logs, p.localInterests.Name, p.localInterests.stored = m.logs, logName(kindWants, m.opt.Name, node.Name), s.localInterests
	p.ports.Store(&s.addresses)
	p.terms.Store(m.termsFor(node.Member))
	m.peersByRoute[p.route] = p
	p.setNode(batch, node)
	p.auditDropped(causeRemoved, abandoned)
	p.countDropped(causeRemoved, abandoned)
	return p
}

// setNode records the peer's key and address from the directory. A link that was made with another key ends.
func (p *peer) setNode(batch *store.Batch, node Node) {
	p.node.Store(&node)
	if key := siglog.Key(node.Key); !slices.Contains(p.state.keys, key) {
		p.state.keys = append(p.state.keys[max(0, len(p.state.keys)+1-maxKeys):], key)
		p.save(batch)
	}
	if pl := p.link.Load(); pl != nil && !pl.conn.Key.Equal(node.Key) {
		pl.end(errRekeyed)
	}
}

func (p *peer) start(batch *store.Batch) {
	p.resumeWantLog(batch)
	p.startRelay()
	p.spawn(p.maintainLink)
}

// spawn runs f on a goroutine that both the peer's removal and Close wait for.
func (p *peer) spawn(f func()) {
	p.running.Add(1)
	p.mesh.running.Go(func() {
		defer p.running.Done()
		f()
	})
}

// drop forgets a peer whose goroutines have ended.
func (p *peer) drop(batch *store.Batch) {
	backlog, _ := p.outbox.Backlog()
	p.auditDropped(causeRemoved, backlog)
	p.mesh.router.RemovePeer(p.route)
	delete(p.mesh.peersByRoute, p.route)
	p.outbox.Drop(batch)
	p.inbox.Drop(batch)
	p.dropFragments(batch)
	p.localInterests.Drop(batch)
	p.remoteInterests.drop(batch)
	batch.Delete(stateKey(p.Name))
	batch.Delete(addressesKey(p.Name))
	p.mesh.store.AfterUnlock(func() {
		p.log.Info("the node has left the directory; what waited for it is dropped", "messages", backlog)
	})
}

// countDropped counts messages that were meant for the peer and will not reach it. The next tick logs them.
func (p *peer) countDropped(cause mqtt.Cause, messages uint64) {
	if messages > 0 {
		p.droppedByCause[cause] += messages
		p.dropped.Add(messages)
	}
}

func (p *peer) tick(batch *store.Batch) {
	p.outbox.Trim(batch)
	p.tickRelay()
	if p.localInterests.NeedsCompaction() {
		p.beginWantLog(batch)
	}
	for cause, n := range p.droppedByCause {
		p.mesh.store.AfterUnlock(func() {
			p.log.Warn("dropped messages for a peer", "cause", cause, "messages", n, "remedy", remedy(cause))
		})
	}
	clear(p.droppedByCause)
	if pl := p.link.Load(); pl != nil {
		pl.tick()
	}
}

func remedy(cause mqtt.Cause) string {
	switch cause {
	case mqtt.CauseQueueFull:
		return "mend the link, publish less, or raise limits.outbox"
	case mqtt.CauseLimit:
		return "only some of the peer's shared subscriptions got them; it needs fewer on one topic, or shorter names"
	case mqtt.CauseForbidden:
		return "none: the sharing rules changed while they waited"
	case causeRemoved:
		return "none: they were for a node of this name in another member or network"
	default:
		return "none: the peer holds a later history of our outbox, as after a restore from a snapshot of memory"
	}
}
