// Package private keeps the private values and files that this node's member may read.
//
// The node that takes an op stages its content beside the op's entry in the journal. Every node follows the ledger's
// events. One that finds its member among an entry's readers notes that it wants the content, fetches it from any
// reader's node, and checks it against the digest. Nothing is ever pushed, so a node stores only what the ledger
// says that its member may read.
package private

import (
	"context"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/submit"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/replica"
)

// Dir is the directory in a node's own that holds the files, in a directory for each network.
const Dir = "private"

const ticketSize = submit.TicketSize

// Peers reaches the other nodes' Vault.Serve.
type Peers func(ctx context.Context, node string, request []byte) ([]byte, error)

// Options configure Open.
type Options struct {
	Dir                   string       // the node's directory
	Store                 *store.Store // the broker's, so that an op and its values are one batch
	Ledger                *ledger.Ledger
	Network, Member, Node string
	Limit                 int64          // the bytes that each other member can make this node store
	Replicas              *replica.Files // of Dir; nil on a node without replicas
	Log                   *slog.Logger
}

// Vault is one node's private values and files. Its methods are safe for concurrent use.
type Vault struct {
	opt    Options
	prefix []byte
	dir    string

	// Run sets these.
	peers     Peers
	onContent func(*store.Batch, *Item)

	followed atomic.Uint64 // the seq up to which the rows reflect the ledger
	missing  atomic.Int64
	problem  atomic.Pointer[string]        // why content was last not fetched
	changed  atomic.Pointer[chan struct{}] // closed and replaced when followed rises, or a fetch ends
	cleanDue chan struct{}

	// writing is held from reading an item until its change is on disk. It is taken before the store's lock.
	writing    sync.Mutex
	saved      uint64        // the value of followed that is on disk
	newestWant uint64        // no want on disk has a later seq
	unsettled  ledger.Ticket // Ledger.Unsettled at the last pass of clean
	purgeDue   bool
	collectDue bool

	mu           sync.Mutex       // guards what follows, and is held for no I/O
	usage        map[string]int64 // by writer
	open         map[string]bool  // the files that are being written, or that no row names yet
	filesChanged bool             // a file has ceased to be open, or has been discarded
	queues       map[queueID]*queue
	queueAdded   chan struct{} // tells Run that there is a new queue
}

// Open reads where the vault stands.
func Open(opt Options) (*Vault, error) {
	scope := canon.Digest("waybill/vault/1", []byte(opt.Network))
	v := &Vault{
		opt: opt, prefix: store.Private.Key(string(scope[:8])), dir: filepath.Join(opt.Dir, Dir, dirName(scope[:8])),
		usage: map[string]int64{}, open: map[string]bool{}, queues: map[queueID]*queue{},
		cleanDue: make(chan struct{}, 1), queueAdded: make(chan struct{}, 1), purgeDue: true, collectDue: true,
	}
	v.changed.Store(new(make(chan struct{})))
	cursor, _, err := opt.Store.Get(v.table(tableCursor))
	if err != nil {
		return nil, err
	}
	v.saved = row.Number(cursor)
	v.followed.Store(v.saved)
	err = opt.Store.ScanPrefix(v.table(tableUsage), func(key, value []byte) (bool, error) {
		v.usage[string(key[len(v.prefix)+1:])] = int64(row.Number(value))
		return true, nil
	})
	if err != nil {
		return nil, err
	}
	return v, v.loadQueues()
}

// Run follows the ledger, fetches and cleans up until ctx ends. onContent is called under the store's lock for each value
// that the node comes to hold.
func (v *Vault) Run(ctx context.Context, peers Peers, onContent func(*store.Batch, *Item)) {
	v.peers, v.onContent = peers, onContent
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { v.follow(ctx) })
	running.Go(func() { v.clean(ctx) })
	for {
		v.mu.Lock()
		for _, q := range v.queues {
			if !q.started {
				q.started = true
				running.Go(func() { v.fetchAll(ctx, q) })
			}
		}
		v.mu.Unlock()
		select {
		case <-ctx.Done():
			return
		case <-v.queueAdded:
		}
	}
}

// Stage stores the content of an op, in the batch in which that enters the journal.
func (v *Vault) Stage(batch *store.Batch, ticket ledger.Ticket, it *Item) {
	batch.Set(ticket.Append(it.append(v.table(tableStaged))), it.encode())
}

// Lookup returns the version that the event with a seq wrote, or nil if it is erased or not this member's to read.
// Until ctx ends, it waits for the node to have tried to fetch it.
func (v *Vault) Lookup(ctx context.Context, ref Ref, seq uint64) (*Item, error) {
	return v.await(ctx, ref, seq, func() bool { return v.queueOf(queueID{ref.Kind, ref.Writer}).tried.Load() >= seq })
}

// Await is Lookup, but goes on waiting after a fetch has failed.
func (v *Vault) Await(ctx context.Context, ref Ref, seq uint64) (*Item, error) {
	return v.await(ctx, ref, seq, func() bool { return false })
}

func (v *Vault) await(ctx context.Context, ref Ref, seq uint64, enough func() bool) (*Item, error) {
	for {
		changed := *v.changed.Load()
		followed := v.followed.Load() >= seq
		done := followed && enough()
		it, err := v.item(ref)
		if err != nil || it.HasContent() || done || followed && it == nil {
			return it, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return &Item{Ref: ref, Seq: seq}, nil
		}
	}
}

func (v *Vault) notifyWaiters() { close(*v.changed.Swap(new(make(chan struct{})))) }

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Status is how a vault stands.
type Status struct {
	Bytes   int64  `json:"bytes"`
	Missing int64  `json:"missing"`           // values and files that this member may read, and that the node lacks
	Problem string `json:"problem,omitempty"` // why
}

// Status never waits for the disk.
func (v *Vault) Status() (s Status) {
	s.Missing = v.missing.Load()
	if problem := v.problem.Load(); problem != nil && s.Missing > 0 {
		s.Problem = *problem
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, bytes := range v.usage {
		s.Bytes += bytes
	}
	return s
}
