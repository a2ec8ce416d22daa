package feed

// This file decides which feeds are offered to each peer, and from which peer each feed is received.

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/waybill-broker/waybill/internal/mesh/aop"
	"github.com/waybill-broker/waybill/internal/mesh/policy"
	"github.com/waybill-broker/waybill/internal/siglog"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

// maxOffers bounds the epochs of feeds that one peer may have on offer.
const maxOffers = 100_000

// maxOfferedEpochs bounds the epochs of one feed that are considered, since each offer sorts them. No node stores as many.
const maxOfferedEpochs = 4 * maxEpochs

// Link is the session with a peer. Its methods are those of aop.Session, and do not wait.
type Link interface {
	Offer(id siglog.ID, base uint64, head siglog.Seal)
	Withdraw(id siglog.ID)
	Want(id siglog.ID, head siglog.Seal)
	Wants(id siglog.ID) bool
	Unwant(id siglog.ID)
	ReportFork(*aop.Fork)
}

// Peer is a node that is linked now.
type Peer struct {
	Producer
	Link  Link
	Terms func() *policy.Terms
	Wants func(feed string) bool

	announced map[siglog.ID]announcement
}

// announcement is kept even while we have no use for it, since the rules or the directory may change.
type announcement struct {
	base, head uint64
	readable   bool
}

// AddPeer adds a linked peer. Call UpdateOffers next.
func (fs *Feeds) AddPeer(p *Peer) {
	p.announced = map[siglog.ID]announcement{}
	fs.peers[p.Node] = p
}

// RemovePeer removes a peer whose link has ended. Call it without the lock.
func (fs *Feeds) RemovePeer(p *Peer) {
	var announced map[siglog.ID]announcement
	fs.opt.Store.Locked(func() {
		delete(fs.peers, p.Node)
		announced, p.announced = p.announced, nil
	})
	inSteps(fs.opt.Store, slices.Collect(maps.Keys(announced)), func(id siglog.ID) { fs.updateSource(p, id, announcement{}) })
}

// UpdateOffers brings the offers to a peer up to date with what it wants. Call it without the lock.
func (fs *Feeds) UpdateOffers(p *Peer) { fs.eachFeed(func(f *feed) { fs.offer(f, p) }) }

// eachFeed visits every feed under the store's lock, which it takes itself.
func (fs *Feeds) eachFeed(visit func(*feed)) {
	var feeds []*feed
	fs.opt.Store.Locked(func() { feeds = slices.AppendSeq(make([]*feed, 0, len(fs.feeds)), maps.Values(fs.feeds)) })
	inSteps(fs.opt.Store, feeds, visit)
}

// inSteps visits items under the store's lock. Peers decide how many there are, so it releases the lock after every few.
func inSteps[T any](s *store.Store, items []T, visit func(T)) {
	const stepSize = 128
	for step := range slices.Chunk(items, stepSize) {
		s.Locked(func() {
			for _, item := range step {
				visit(item)
			}
		})
	}
}

// offer shows a producer its own feed whatever the rules, so that it learns if it has been restored.
func (fs *Feeds) offer(f *feed, p *Peer) {
	allowed := len(f.epochs) > 0 && p.Wants(f.topic) && p.Terms().Sends(f.topic)
	// A sync may finish meanwhile. It can bring a seal that removes the peer, so the readers are read last. It can bring
	// the end of one epoch with the start of the next, so the older is read later.
	ranges := make([]*logstore.Range, len(f.epochs))
	for i, l := range slices.Backward(f.epochs) {
		ranges[i] = l.Durable()
	}
	for i, l := range f.epochs {
		id, durable := l.ID(), ranges[i]
		if (allowed && f.hasReader(p.Member) || id.Producer == p.Key) && id.Network == fs.opt.Network && durable.Fork == nil {
			p.Link.Offer(id, durable.Base.Seq, durable.Head)
		} else {
			p.Link.Withdraw(id)
		}
	}
}

// hasReader reports whether the latest seal that we know of has a member among its readers.
func (f *feed) hasReader(member string) bool {
	newest := f.newest
	for _, l := range f.epochs {
		newest.advance(l.ID().Epoch, l.Durable().Head)
	}
	return newest.seal.Allows(member)
}

func (s *epochSeal) advance(epoch uint64, seal siglog.Seal) {
	if seal.Seq > 0 && cmp.Or(cmp.Compare(epoch, s.epoch), cmp.Compare(seal.Seq, s.seal.Seq)) > 0 {
		*s = epochSeal{epoch, seal}
	}
}

// HandleHave processes a peer's offer of a feed. It reads the disk, so call it without the lock.
func (fs *Feeds) HandleHave(p *Peer, have *aop.Have) (err error) {
	var fork *siglog.Fork
	if l := fs.opt.Logs.Find(have.Log); l != nil && have.Head.Seq > 0 {
		fork = l.Durable().Fork
		if fork == nil {
			if fork, err = l.FindFork(have.Head); err != nil {
				return err
			}
		}
	}
	fs.opt.Store.Update(func(batch *store.Batch) {
		switch {
		case fork != nil:
			proof := &aop.Fork{Log: have.Log, Proof: fork}
			p.Link.ReportFork(proof)
			fs.HandleFork(batch, proof)
		case have.Log.Producer != fs.opt.Self.Key:
			err = fs.recordHave(p, have)
		}
		if have.Log.Producer == fs.opt.Self.Key {
			fs.handleOwnHave(batch, have)
		}
	})
	return err
}

func (fs *Feeds) recordHave(p *Peer, have *aop.Have) error {
	if _, ok := nodeOf(have.Log.Name); !ok {
		return fmt.Errorf("it offers the log %q, which is no feed", have.Log.Name)
	}
	a := announcement{have.Base, have.Head.Seq, have.Head.Allows(fs.opt.Self.Member)}
	p.announced[have.Log] = a
	if a.head == 0 {
		delete(p.announced, have.Log)
	}
	if len(p.announced) > maxOffers {
		return fmt.Errorf("it offers more than %d feeds", maxOffers)
	}
	if f := fs.updateSource(p, have.Log, a); f != nil {
		f.newest.advance(have.Log.Epoch, have.Head)
	}
	return nil
}

// updateSource adds a peer to the sources of a feed or removes it, as its offer and the rules require. It returns the
// feed if the peer is a source.
func (fs *Feeds) updateSource(p *Peer, id siglog.ID, a announcement) *feed {
	node, _ := nodeOf(id.Name)
	_, imported := p.Terms().Accepts(id.Name)
	producer, listed := fs.directory[node]
	if a.readable && imported && listed && producer.Key == id.Producer && node != fs.opt.Self.Node && fs.hasRoom(id.Name, node) {
		f := fs.ensure(id.Name, node)
		if f.offers[id] == nil {
			if len(f.offers) >= maxOfferedEpochs {
				return nil
			}
			f.offers[id] = &aop.Sources{}
		}
		f.offers[id].Announce(p.Node, p.Key == id.Producer, a.base, a.head)
		fs.updateWant(f)
		return f
	}
	if f := fs.feeds[id.Name]; f != nil && f.offers[id] != nil {
		f.offers[id].Forget(p.Node)
		if f.offers[id].Len() == 0 {
			delete(f.offers, id)
		}
		fs.updateWant(f)
		fs.dropIfUnused(f)
	}
	return nil
}

// UpdateWants requests the feeds that have subscribers, and cancels the requests for the others.
func (fs *Feeds) UpdateWants() {
	for _, f := range fs.feeds {
		fs.updateWant(f)
	}
}

// Tick must be called about once a second, without the lock.
func (fs *Feeds) Tick() {
	fs.eachFeed(func(f *feed) {
		for id, sources := range f.offers {
			if fs.wants(f) {
				sources.Tick(fs.head(id).Seq)
			}
		}
		fs.updateWant(f)
	})
}

func (fs *Feeds) wants(f *feed) bool {
	return len(f.offers) > 0 && len(fs.subscribed.Match(f.topic, nil)) > 0 && !fs.opt.Store.DiskLow()
}

func (fs *Feeds) head(id siglog.ID) siglog.Seal {
	if l := fs.opt.Logs.Find(id); l != nil {
		return l.Durable().Head
	}
	return siglog.Seal{}
}

// updateWant makes sure that a feed which we want is requested from exactly one peer, and any other feed from none.
func (fs *Feeds) updateWant(f *feed) {
	var source *Peer
	var id siglog.ID
	if fs.wants(f) {
		id = fs.nextEpoch(f)
		if f.offers[id] != nil {
			source = fs.peers[f.offers[id].Pick(fs.head(id).Seq)]
		}
	}
	if f.source != nil && (f.source != source || f.wanted != id) {
		f.source.Link.Unwant(f.wanted)
	}
	f.source, f.wanted = source, id
	if source != nil && !source.Link.Wants(id) {
		source.Link.Want(id, fs.head(id))
	}
}

// nextEpoch is the oldest epoch on offer of which there is more to be had, or else the newest. Once we have begun an
// epoch, we never go back.
func (fs *Feeds) nextEpoch(f *feed) (next siglog.ID) {
	latest := f.latest()
	for _, id := range slices.SortedFunc(maps.Keys(f.offers), func(a, b siglog.ID) int { return cmp.Compare(a.Epoch, b.Epoch) }) {
		if latest != nil && id.Epoch <= latest.ID().Epoch && (id != latest.ID() || latest.Staged().Fork != nil) {
			continue
		}
		next = id
		if f.offers[id].Ahead(fs.head(id).Seq) && !f.offers[id].Stuck() {
			break
		}
	}
	return next
}

// Accept stores an *aop.Entry or an *aop.Gap of a feed, and reports whether it may be acknowledged once this commit
// is on disk. An entry must have passed CheckRecords. An error is a protocol error.
func (fs *Feeds) Accept(batch *store.Batch, id siglog.ID, body aop.Body) (accepted bool, err error) {
	f := fs.feeds[id.Name]
	if f == nil || f.wanted != id || fs.opt.Store.DiskLow() || fs.isBacklogged(f) {
		return false, nil
	}
	l := fs.opt.Logs.Copy(batch, id)
	if l != f.latest() {
		fs.addEpoch(batch, f, l)
	}
	switch b := body.(type) {
	case *aop.Entry:
		err = l.Accept(batch, &b.Entry)
	case *aop.Gap:
		if _, err = l.Skip(batch, &b.Gap); err == nil {
			fs.opt.Store.AfterUnlock(func() {
				fs.opt.Log.Warn("no peer still holds the next records of a feed; raise limits.feed to keep more",
					"feed", f.topic, "next", b.Gap.Last.Records+1)
			})
		}
	default:
		err = errors.New("it sent a feed's entry with records left out")
	}
	if fork, ok := errors.AsType[*siglog.Fork](err); ok {
		fs.propagateFork(f, &aop.Fork{Log: id, Proof: fork})
		return false, nil
	}
	if errors.Is(err, logstore.ErrAhead) || errors.Is(err, logstore.ErrQuarantined) {
		return false, nil
	}
	if errors.Is(err, logstore.ErrOld) { // The source before this one had sent it.
		return true, nil
	}
	return err == nil, err
}

// HandleFork quarantines the epoch of a feed, if we hold it or are about to, and passes the proof on.
func (fs *Feeds) HandleFork(batch *store.Batch, fork *aop.Fork) {
	f, l := fs.feeds[fork.Log.Name], fs.opt.Logs.Find(fork.Log)
	if l == nil && f != nil && f.wanted == fork.Log {
		l = fs.opt.Logs.Copy(batch, fork.Log)
		fs.addEpoch(batch, f, l)
	}
	if f != nil && l != nil && l.Staged().Fork == nil {
		l.Quarantine(batch, fork.Proof)
		fs.propagateFork(f, fork)
	}
}

func (fs *Feeds) propagateFork(f *feed, fork *aop.Fork) {
	for _, p := range fs.peers {
		p.Link.Withdraw(fork.Log)
		if p.Key == fork.Log.Producer || p.Wants(f.topic) && p.Terms().Sends(f.topic) && f.hasReader(p.Member) {
			p.Link.ReportFork(fork)
		}
	}
	fs.updateWant(f)
	fs.opt.Store.AfterUnlock(func() {
		fs.opt.Log.Error("a feed has forked: its producer signed two histories, so this epoch is quarantined with the proof",
			"feed", f.topic, "epoch", fork.Log.Epoch, "entry", fork.Proof.A.Seq)
	})
}
