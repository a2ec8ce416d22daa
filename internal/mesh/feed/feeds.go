// Package feed keeps the feeds that this node produces, and its copies of others'.
//
// A feed is a signed log whose name is its topic, $feed/NODE/NAME. Each record is an mqtt.Message without a topic, and
// each seal names the members who may read the feed. Records reach subscribers only from the disk, so no crash can
// give one number to two messages. How far that has got is stored as
//
//	'm' 'f' topic  ->  epoch, seq and record, as uvarints
//
// Methods run under the store's lock, unless they say otherwise.
package feed

import (
	"cmp"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/waybill-broker/waybill/internal/mesh/aop"
	"github.com/waybill-broker/waybill/internal/mesh/policy"
	"github.com/waybill-broker/waybill/internal/mqtt/match"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/siglog"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

const (
	// MaxFeeds is the most that one node may produce.
	MaxFeeds = 10_000
	// MaxName is the longest NAME, in bytes.
	MaxName = 256
	// producerShare is how many full feeds of one producer are held before each is cut to an equal part of that.
	producerShare = 16
	maxEpochs     = 16 // held of one feed
	// maxUndelivered is how far a feed may pass its limit with records that subscribers have not been given yet.
	maxUndelivered = 256 << 20
)

// Options configure Open.
type Options struct {
	Store   *store.Store
	Logs    *logstore.Logs
	Log     *slog.Logger
	Network string
	Self    Producer
	Limit   int64 // bytes held of each feed
}

// Producer is a node of the directory.
type Producer struct {
	Node, Member string
	Key          siglog.Key
}

// Feeds are all the feeds of one node.
type Feeds struct {
	opt Options

	mu      sync.Mutex // taken after the store's lock
	changed map[string]struct{}
	wake    chan struct{}

	// The store's lock guards all that follows.

	feeds      map[string]*feed // those held or on offer, by topic
	usage      map[string]*usage
	directory  map[string]Producer
	rules      policy.Rules
	peers      map[string]*Peer
	filters    map[string]int // the subscriptions to each filter of three levels
	subscribed match.Tree[bool]
	record     []byte
}

// usage is what the feeds of one producer take.
type usage struct {
	feeds int
	bytes uint64
}

type feed struct {
	topic, node string
	epochs      []*logstore.Log // oldest first; replaced, never changed
	delivered   position
	bytes       uint64 // as last counted in usage

	offers map[siglog.ID]*aop.Sources
	newest epochSeal // the latest that any peer has shown: its readers count even before we hold it
	source *Peer     // the peer from which wanted is requested
	wanted siglog.ID
}

type epochSeal struct {
	epoch uint64
	seal  siglog.Seal
}

// Open finds the stored feeds.
func Open(opt Options) (*Feeds, error) {
	fs := &Feeds{
		opt: opt, changed: map[string]struct{}{}, wake: make(chan struct{}, 1),
		feeds: map[string]*feed{}, usage: map[string]*usage{}, peers: map[string]*Peer{}, filters: map[string]int{},
	}
	for _, l := range opt.Logs.All() {
		if node, ok := nodeOf(l.ID().Name); ok {
			f := fs.ensure(l.ID().Name, node)
			f.epochs = append(f.epochs, l)
			slices.SortFunc(f.epochs, func(a, b *logstore.Log) int { return cmp.Compare(a.ID().Epoch, b.ID().Epoch) })
			fs.Changed(l)
		}
	}
	return fs, fs.loadPositions()
}

// nodeOf returns the NODE of a feed's topic. ok is false for any other name.
func nodeOf(name string) (node string, ok bool) {
	levels := strings.SplitN(name, "/", 4)
	if len(levels) != 3 || levels[0] != policy.FeedRoot || levels[2] == "" || len(levels[2]) > MaxName || topic.CheckNameSyntax(name) != nil {
		return "", false
	}
	return levels[1], true
}

// hasRoom reports whether a feed is known, or its producer may have another.
func (fs *Feeds) hasRoom(name, node string) bool {
	return fs.feeds[name] != nil || fs.usage[node] == nil || fs.usage[node].feeds < MaxFeeds
}

func (fs *Feeds) ensure(name, node string) *feed {
	f := fs.feeds[name]
	if f == nil {
		f = &feed{topic: strings.Clone(name), node: strings.Clone(node), offers: map[siglog.ID]*aop.Sources{}}
		fs.feeds[f.topic] = f
		if fs.usage[node] == nil {
			fs.usage[f.node] = &usage{}
		}
		fs.usage[node].feeds++
	}
	return f
}

// dropIfUnused forgets a feed that is neither stored nor offered by a peer.
func (fs *Feeds) dropIfUnused(f *feed) {
	if len(f.epochs) == 0 && len(f.offers) == 0 && fs.feeds[f.topic] == f {
		delete(fs.feeds, f.topic)
		fs.usage[f.node].feeds--
	}
}

// latest is the last epoch held, or nil.
func (f *feed) latest() *logstore.Log {
	if len(f.epochs) == 0 {
		return nil
	}
	return f.epochs[len(f.epochs)-1]
}

func (fs *Feeds) addEpoch(batch *store.Batch, f *feed, l *logstore.Log) {
	f.epochs = append(slices.Clip(f.epochs), l)
	if len(f.epochs) > maxEpochs {
		fs.dropOldest(batch, f)
	}
}

func (fs *Feeds) dropOldest(batch *store.Batch, f *feed) {
	for _, p := range fs.peers {
		p.Link.Withdraw(f.epochs[0].ID())
	}
	f.epochs[0].Drop(batch)
	f.epochs = f.epochs[1:]
}

// isBacklogged reports whether a feed accepts no more records until its subscribers have caught up.
func (fs *Feeds) isBacklogged(f *feed) bool {
	return f.latest() != nil && f.latest().Bytes() > uint64(fs.opt.Limit)+maxUndelivered
}

// SetRules replaces the sharing rules, and signs the new list of readers of each of our feeds whose readers change.
// Set the Terms of each Peer first.
func (fs *Feeds) SetRules(batch *store.Batch, rules policy.Rules) {
	fs.rules = rules
	for _, f := range fs.feeds {
		if l := f.latest(); l != nil && f.node == fs.opt.Self.Node {
			fs.openEpoch(batch, f).SetMeta(batch, fs.readers(f))
		}
	}
	fs.updateAllPeers()
}

// SetDirectory sets the nodes whose feeds can be verified, by name.
func (fs *Feeds) SetDirectory(directory map[string]Producer) {
	fs.directory = directory
	fs.updateAllPeers()
}

func (fs *Feeds) updateAllPeers() {
	for _, p := range fs.peers {
		for id, a := range p.announced {
			fs.updateSource(p, id, a)
		}
		for _, f := range fs.feeds {
			fs.offer(f, p)
		}
	}
}

// Subscribed counts a subscription under $feed in, or with -1 out, and reports whether Filters has changed.
func (fs *Feeds) Subscribed(filter string, count int) bool {
	filter, ok := policy.FeedFilter(filter)
	if !ok {
		return false
	}
	fs.filters[filter] += count
	switch fs.filters[filter] {
	case 0:
		delete(fs.filters, filter)
		fs.subscribed.Delete(filter)
	case count:
		fs.subscribed.Ensure(filter)
	default:
		return false
	}
	return true
}

// Filters are those for the feeds that we want: of three levels, and a single one if there would be very many.
func (fs *Feeds) Filters(yield func(string) bool) {
	if len(fs.filters) > MaxFeeds {
		yield(policy.FeedRoot + "/+/+")
		return
	}
	for filter := range fs.filters {
		if !yield(filter) {
			return
		}
	}
}

// Size counts the feeds that are held, and their bytes.
func (fs *Feeds) Size() (feeds int, bytes uint64) {
	for _, f := range fs.feeds {
		feeds, bytes = feeds+min(len(f.epochs), 1), bytes+f.bytes
	}
	return feeds, bytes
}
