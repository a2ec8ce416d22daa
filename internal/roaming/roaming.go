// Package roaming lets a session follow its client between the nodes of one member, which are called siblings.
//
// A node that is given a CONNECT claims the client id from its siblings under a new epoch (claim.go), and the highest
// epoch owns the session. Each node keeps a directory of its siblings' sessions and wills (directory.go, wills.go).
//
// The old owner sends the session's state through its outbox (handover.go). What stays behind is a remainder: a hidden
// session that passes its queue on, and goes on collecting the messages of each publishing node until that node has cut
// over to the new owner (cut.go, remainder.go). All of it is stored, so any node can crash at any point.
//
// The store's lock guards all state, unless a field says otherwise.
package roaming

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	tickInterval = time.Second
	// stepResidences is how many residences are attended to each time the lock is taken.
	stepResidences = 64
)

// Options configure Open.
type Options struct {
	Store        *store.Store // the broker's
	Mesh         *mesh.Mesh   // open, and not started
	Name, Member string
	// Enabled is set by mesh.sessions: member. A node without it still cuts its messages over when a peer asks, and
	// completes the moves of earlier runs.
	Enabled bool
	// Silence is how long a sibling is without a link before its clients' wills are published.
	Silence time.Duration
	// WillGrace is the least time for which the wills that were stored here wait after the start.
	WillGrace time.Duration
}

// Counters count from the start of the node.
type Counters struct {
	MovedIn  uint64 `json:"moved_in"`
	MovedOut uint64 `json:"moved_out"`
	// StartedAfresh counts the clients whose session was on a node that could not be reached.
	StartedAfresh  uint64 `json:"started_afresh"`
	WillsPublished uint64 `json:"wills_published"` // for siblings
}

// Status is what an operator sees.
type Status struct {
	Counters
	// Leaving counts the sessions that have moved away, and for which this node still holds or collects messages.
	Leaving int `json:"leaving"`
	// Elsewhere counts the sessions that are known to be on siblings.
	Elsewhere int `json:"elsewhere"`
}

// Roaming is one node's part. It is the broker's Roamer. Call Open, start the broker, and then Run.
type Roaming struct {
	opt     Options
	store   *store.Store
	mesh    *mesh.Mesh
	started time.Time
	running sync.WaitGroup // calls to peers
	ctx     context.Context
	stop    context.CancelFunc

	wake  chan struct{}
	dueMu sync.Mutex // guards due, and is taken last
	due   map[*residence]struct{}

	broker     *broker.Broker
	peers      []mesh.PeerState
	siblings   map[string]*sibling
	live       map[digest]*residence
	remainders map[digest][]*residence // oldest first
	unsettled  map[*residence]struct{} // those that each tick looks at
	owners     map[digest]*presence    // the directory
	heldWills  map[digest]*presence
	claims     map[digest]*pendingClaim
	cutting    map[string]bool         // the peers to which a request for markers is under way
	afterCut   map[string][]*residence // those that wait for such a request to end
	groups     groups
	onceIDs    []byte // used since the last commit
	ticks      int
	counters   Counters
}

// sibling is another node of the member whose sessions move.
type sibling struct {
	name      string
	linked    bool
	lastHeard time.Time // when it last had a link, or else when this node started
	informed  bool      // its outbox has been given the presence of all our sessions
	caughtUp  bool      // all has arrived that it sent before this node started
	caller    claimCaller
}

// Open reads what is stored, and registers with the mesh.
func Open(opt Options) (*Roaming, error) {
	r := &Roaming{
		opt: opt, store: opt.Store, mesh: opt.Mesh, started: time.Now(), wake: make(chan struct{}, 1), due: map[*residence]struct{}{},
		siblings: map[string]*sibling{}, live: map[digest]*residence{}, remainders: map[digest][]*residence{},
		unsettled: map[*residence]struct{}{}, owners: map[digest]*presence{}, heldWills: map[digest]*presence{},
		claims: map[digest]*pendingClaim{}, cutting: map[string]bool{}, afterCut: map[string][]*residence{}, groups: newGroups(),
	}
	r.store.Update(r.refreshPeers)
	if err := r.load(); err != nil {
		return nil, err
	}
	r.ctx, r.stop = context.WithCancel(context.Background())
	r.mesh.HandleParcels(r.receive)
	r.mesh.Handle(claimService, r.answerClaims)
	r.mesh.Handle(cutService, r.answerCut)
	return r, nil
}

// SetBroker gives it the broker. It is part of broker.Roamer.
func (r *Roaming) SetBroker(b *broker.Broker) { r.broker = b }

// Enabled reports whether clients' sessions move.
func (r *Roaming) Enabled() bool { return r.opt.Enabled }

// MovesEverywhere reports whether all the member's nodes take sessions. The caller holds the lock.
func (r *Roaming) MovesEverywhere() bool {
	return !slices.ContainsFunc(r.peers, func(p mesh.PeerState) bool { return p.Member == r.opt.Member && !p.MemberSessions })
}

// Status returns the present figures.
func (r *Roaming) Status() (status Status) {
	r.store.Locked(func() {
		status = Status{Counters: r.counters, Elsewhere: len(r.owners)}
		for _, list := range r.remainders {
			status.Leaving += len(list)
		}
	})
	return status
}

// Run does the background work until ctx ends.
func (r *Roaming) Run(ctx context.Context) {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	r.broker.Update(r.pingSiblings)
	for {
		select {
		case <-ctx.Done():
			r.store.Locked(r.stop) // Under the lock, so that no call begins afterwards.
			r.running.Wait()
			return
		case <-ticker.C:
			r.broker.Update(r.tick)
		case <-r.wake:
			r.broker.Update(r.step)
			r.broker.Throttle()
		}
	}
}

// schedule has a residence attended to soon. It may be called in a shared transaction.
func (r *Roaming) schedule(res *residence) {
	r.dueMu.Lock()
	r.due[res] = struct{}{}
	r.dueMu.Unlock()
	r.wakeUp()
}

func (r *Roaming) wakeUp() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *Roaming) takeDue() (list []*residence) {
	r.dueMu.Lock()
	defer r.dueMu.Unlock()
	for res := range r.due {
		if len(list) == stepResidences {
			r.wakeUp()
			break
		}
		list = append(list, res)
		delete(r.due, res)
	}
	return list
}

// step attends to some of the residences that are due.
func (r *Roaming) step(tx *broker.Txn) {
	r.refreshPeers(tx.Batch)
	requests := map[string][]marker{}
	for _, res := range r.takeDue() {
		if res.session.Deleted() {
			continue
		}
		r.releaseHeld(tx, res)
		switch owner := r.owners[res.key]; {
		case res.left():
			r.advanceRemainder(tx, res)
		case owner != nil && owner.Epoch > res.Epoch:
			r.handOver(tx, res)
		case len(res.Cuts) == 0 && !res.session.Holding():
			delete(r.unsettled, res)
		default:
			r.requestCuts(tx, res, requests)
		}
	}
	for source, markers := range requests {
		r.callCut(source, markers)
	}
}

func (r *Roaming) tick(tx *broker.Txn) {
	r.ticks++
	r.refreshPeers(tx.Batch)
	for res := range r.unsettled {
		r.schedule(res)
	}
	if r.opt.Enabled {
		r.informSiblings(tx)
		r.publishDueWills(tx)
	}
}

// refreshPeers reads the state of the mesh's peers.
func (r *Roaming) refreshPeers(batch *store.Batch) {
	r.peers = r.mesh.PeerStates()
	for _, p := range r.peers {
		if !p.MemberSessions {
			continue
		}
		s := r.siblings[p.Name]
		if s == nil {
			s = &sibling{name: p.Name, lastHeard: time.Now()}
			r.siblings[p.Name] = s
		}
		if p.Linked || s.linked {
			s.lastHeard = time.Now()
		}
		s.linked = p.Linked
	}
	for name := range r.siblings {
		if !r.peer(name).MemberSessions {
			r.forgetSibling(batch, name)
		}
	}
}

// peer returns the zero state for a node that is no peer.
func (r *Roaming) peer(name string) mesh.PeerState {
	if i := slices.IndexFunc(r.peers, func(p mesh.PeerState) bool { return p.Name == name }); i >= 0 {
		return r.peers[i]
	}
	return mesh.PeerState{}
}

// spawn runs f in the background, unless Run has ended.
func (r *Roaming) spawn(f func()) (started bool) {
	if r.ctx.Err() != nil {
		return false
	}
	r.running.Go(f)
	return true
}

// newEpoch returns an epoch after a known one. It is a stamp of the present time if that is later, and its low bits
// tell the nodes apart.
func (r *Roaming) newEpoch(known uint64) uint64 {
	const nodeBits = 16
	millis := max(known, mqtt.StampAt(mqtt.MillisOf(time.Now())))>>nodeBits + 1
	rank := uint64(0)
	for _, p := range r.peers {
		if p.Member == r.opt.Member && p.Name < r.opt.Name {
			rank++
		}
	}
	return millis<<nodeBits | rank
}
