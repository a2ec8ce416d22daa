package feed

// This file decides which feeds are offered to each peer, and from which peer each is taken.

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

// Link is the session with a peer. Its methods are those of aop.Session, and do not wait.
type Link interface {
	Offer(id siglog.ID, base uint64, head siglog.Seal)
	Withdraw(id siglog.ID)
	Want(id siglog.ID, head siglog.Seal)
	Wants(id siglog.ID) bool
	Unwant(id siglog.ID)
	Accuse(*aop.Fork)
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
	namesUs    bool
}

// Linked adds a peer, and offers it what it may have.
func (fs *Feeds) Linked(batch *store.Batch, p *Peer) {
	p.announced = map[siglog.ID]announcement{}
	fs.peers[p.Node] = p
	fs.Review(p)
}

// Unlinked removes a peer.
func (fs *Feeds) Unlinked(batch *store.Batch, p *Peer) {
	delete(fs.peers, p.Node)
	for id := range p.announced {
		fs.heed(batch, p, id, announcement{})
	}
}

// Review brings the offers to a peer up to date with what it wants.
func (fs *Feeds) Review(p *Peer) {
	for _, f := range fs.feeds {
		fs.offer(f, p)
	}
}

// offer shows a producer its own feed whatever the rules, so that it learns if it has been restored.
func (fs *Feeds) offer(f *feed, p *Peer) {
	may := len(f.epochs) > 0 && p.Wants(f.topic) && p.Terms().Sends(f.topic)
	for _, l := range f.epochs {
		id, held := l.ID(), l.Durable() // Before the readers are read: a sync may bring a seal that strikes the peer off.
		if (may && f.names(p.Member) || id.Producer == p.Key) && id.Network == fs.opt.Network && held.Fork == nil {
			p.Link.Offer(id, held.Base.Seq, held.Head)
		} else {
			p.Link.Withdraw(id)
		}
	}
}

// names reports whether the latest seal that we know of has a member among its readers.
func (f *feed) names(member string) bool {
	newest := f.newest
	for _, l := range f.epochs {
		newest.raise(l.ID().Epoch, l.Durable().Head)
	}
	return newest.seal.Allows(member)
}

func (s *epochSeal) raise(epoch uint64, seal siglog.Seal) {
	if seal.Seq > 0 && cmp.Or(cmp.Compare(epoch, s.epoch), cmp.Compare(seal.Seq, s.seal.Seq)) > 0 {
		*s = epochSeal{epoch, seal}
	}
}

// Announced takes a peer's Have for a feed. It reads the disk, so call it without the lock.
func (fs *Feeds) Announced(p *Peer, have *aop.Have) (err error) {
	var fork *siglog.Fork
	if l := fs.opt.Logs.Find(have.Log); l != nil && have.Head.Seq > 0 {
		if fork = l.Durable().Fork; fork == nil {
			if fork, err = l.Contradicts(have.Head); err != nil {
				return err
			}
		}
	}
	fs.opt.Store.Update(func(batch *store.Batch) {
		switch {
		case fork != nil:
			proof := &aop.Fork{Log: have.Log, Proof: fork}
			p.Link.Accuse(proof)
			fs.Forked(batch, proof)
		case have.Log.Producer != fs.opt.Self.Key:
			err = fs.note(batch, p, have)
		}
		if have.Log.Producer == fs.opt.Self.Key {
			fs.shown(batch, have)
		}
	})
	return err
}

func (fs *Feeds) note(batch *store.Batch, p *Peer, have *aop.Have) error {
	if _, ok := nodeOf(have.Log.Name); !ok {
		return fmt.Errorf("it offers the log %q, which is no feed", have.Log.Name)
	}
	a := announcement{have.Base, have.Head.Seq, have.Head.Allows(fs.opt.Self.Member)}
	if p.announced[have.Log] = a; a.head == 0 {
		delete(p.announced, have.Log)
	}
	if len(p.announced) > maxOffers {
		return fmt.Errorf("it offers more than %d feeds", maxOffers)
	}
	if f := fs.heed(batch, p, have.Log, a); f != nil {
		f.newest.raise(have.Log.Epoch, have.Head)
	}
	return nil
}

// heed counts a peer among a feed's sources, or no longer. It returns the feed if so.
func (fs *Feeds) heed(batch *store.Batch, p *Peer, id siglog.ID, a announcement) *feed {
	node, _ := nodeOf(id.Name)
	_, imported := p.Terms().Takes(id.Name)
	producer, listed := fs.directory[node]
	if a.namesUs && imported && listed && producer.Key == id.Producer && node != fs.opt.Self.Node && fs.hasRoom(id.Name, node) {
		f := fs.ensure(id.Name, node)
		if f.offers[id] == nil {
			f.offers[id] = &aop.Sources{}
		}
		f.offers[id].Announce(p.Node, p.Key == id.Producer, a.base, a.head)
		fs.follow(batch, f)
		return f
	}
	if f := fs.feeds[id.Name]; f != nil && f.offers[id] != nil {
		if f.offers[id].Forget(p.Node); f.offers[id].Len() == 0 {
			delete(f.offers, id)
		}
		fs.follow(batch, f)
		fs.tidy(f)
	}
	return nil
}

// Follow asks for the feeds that have come to be subscribed to, and no longer for the others.
func (fs *Feeds) Follow(batch *store.Batch) {
	for _, f := range fs.feeds {
		fs.follow(batch, f)
	}
}

// Tick is called about once a second.
func (fs *Feeds) Tick(batch *store.Batch) {
	for _, f := range fs.feeds {
		for id, sources := range f.offers {
			if fs.wants(batch, f) {
				sources.Tick(fs.head(id).Seq)
			}
		}
		fs.follow(batch, f)
	}
}

func (fs *Feeds) wants(batch *store.Batch, f *feed) bool {
	return len(f.offers) > 0 && len(fs.subscribed.Match(f.topic, nil)) > 0 && !fs.opt.Store.DiskLow()
}

func (fs *Feeds) head(id siglog.ID) siglog.Seal {
	if l := fs.opt.Logs.Find(id); l != nil {
		return l.Durable().Head
	}
	return siglog.Seal{}
}

// follow keeps one Want standing for a feed that we want, and none for another.
func (fs *Feeds) follow(batch *store.Batch, f *feed) {
	var source *Peer
	var id siglog.ID
	if fs.wants(batch, f) {
		if id = fs.nextEpoch(batch, f); f.offers[id] != nil {
			source = fs.peers[f.offers[id].Pick(fs.head(id).Seq)]
		}
	}
	if f.source != nil && (f.source != source || f.taking != id) {
		f.source.Link.Unwant(f.taking)
	}
	if f.source, f.taking = source, id; source != nil && !source.Link.Wants(id) {
		source.Link.Want(id, fs.head(id))
	}
}

// nextEpoch is the oldest epoch on offer of which there is more to be had, or else the newest. Once we have begun an
// epoch, we never go back.
func (fs *Feeds) nextEpoch(batch *store.Batch, f *feed) (next siglog.ID) {
	latest := f.latest()
	for _, id := range slices.SortedFunc(maps.Keys(f.offers), func(a, b siglog.ID) int { return cmp.Compare(a.Epoch, b.Epoch) }) {
		if latest != nil && id.Epoch <= latest.ID().Epoch && (id != latest.ID() || latest.Staged().Fork != nil) {
			continue
		}
		if next = id; f.offers[id].Ahead(fs.head(id).Seq) && !f.offers[id].Stuck() {
			break
		}
	}
	return next
}

// Take stores an *aop.Entry or an *aop.Gap of a feed, and reports whether it may be acknowledged once this commit
// is on disk. An error is the peer's fault.
func (fs *Feeds) Take(batch *store.Batch, id siglog.ID, body aop.Body) (taken bool, err error) {
	f := fs.feeds[id.Name]
	if f == nil || f.taking != id || fs.opt.Store.DiskLow() || fs.crowded(batch, f) {
		return false, nil
	}
	l := fs.opt.Logs.Copy(batch, id)
	if l != f.latest() {
		fs.addEpoch(batch, f, l)
	}
	switch b := body.(type) {
	case *aop.Entry:
		if err = b.Entry.CheckRecords(); err == nil {
			err = l.Accept(batch, &b.Entry)
		}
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
		fs.spread(batch, f, &aop.Fork{Log: id, Proof: fork})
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

// Forked quarantines the epoch of a feed, if we hold it or are about to, and passes the proof on.
func (fs *Feeds) Forked(batch *store.Batch, fork *aop.Fork) {
	f, l := fs.feeds[fork.Log.Name], fs.opt.Logs.Find(fork.Log)
	if l == nil && f != nil && f.taking == fork.Log {
		l = fs.opt.Logs.Copy(batch, fork.Log)
		fs.addEpoch(batch, f, l)
	}
	if f != nil && l != nil && l.Staged().Fork == nil {
		l.Quarantine(batch, fork.Proof)
		fs.spread(batch, f, fork)
	}
}

func (fs *Feeds) spread(batch *store.Batch, f *feed, fork *aop.Fork) {
	for _, p := range fs.peers {
		p.Link.Withdraw(fork.Log)
		if p.Key == fork.Log.Producer || p.Wants(f.topic) && p.Terms().Sends(f.topic) && f.names(p.Member) {
			p.Link.Accuse(fork)
		}
	}
	fs.follow(batch, f)
	fs.opt.Store.AfterUnlock(func() {
		fs.opt.Log.Error("a feed has forked: its producer signed two histories, so this epoch is quarantined with the proof",
			"feed", f.topic, "epoch", fork.Log.Epoch, "entry", fork.Proof.A.Seq)
	})
}
