// Package state keeps the machine's state in the ledger's store. A block's changes, with the indexes that follow
// from them, reach the disk in one batch, and readers see a block only once it is there.
package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/store"
)

// txBytesPerChange is a guess that spares a batch's map most of its growing.
const txBytesPerChange = 80

// Store is the ledger's state. One goroutine at a time calls Apply and Commit; any may read.
type Store struct {
	dir     string
	opt     store.Options
	db      *store.Store
	machine *machine.Machine
	head    atomic.Pointer[Head]
	pruned  atomic.Uint64

	writing   sync.Mutex   // keeps Prune and Import from running beside Apply or Commit; taken before mu
	appliedTo *Head        // the state that the last block was run on; guarded by writing
	mu        sync.RWMutex // held while a block is written and not yet synced, and guards err
	err       error        // why there are no more reads
	readers   sync.WaitGroup
}

// Head is the last durable state.
type Head struct {
	*machine.State
	Tally             op.Upgrade    // for the next rules
	Replaced          chan struct{} // closed when there is a later block
	DirectoryReplaced chan struct{} // closed when there is another directory

	pages dirtyPages
}

// withTableSplits has the largest tables kept in files of their own.
func withTableSplits(opt store.Options) store.Options {
	opt.Scattered = true
	for _, table := range []row.Table{row.PendingLeaves, row.Events, row.Hashes, row.Pages, row.Terms, row.TypeEvents, row.OpEvents} {
		opt.SplitAt = append(opt.SplitAt, byte(table), byte(table)+1)
	}
	return opt
}

// Open opens the state of a network.
func Open(dir string, opt store.Options, genesis op.Genesis) (*Store, error) {
	opt = withTableSplits(opt)
	db, err := store.Open(dir, opt)
	if err != nil {
		return nil, err
	}
	r := &reader{source: db.DB()}
	last, err := machine.Load(r, genesis)
	if err = errors.Join(err, r.err); err == nil && last.Genesis != genesis.Hash() {
		err = fmt.Errorf("%s holds the ledger of another genesis file: put that file back, or change networks with waybill network join", dir)
	}
	var pages dirtyPages
	if err == nil {
		pages, err = loadDirtyPages(db, last.Commitment.Tree)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	s := &Store{dir: dir, opt: opt, db: db, machine: machine.New(genesis)}
	head := &Head{State: last, Replaced: make(chan struct{}), DirectoryReplaced: make(chan struct{}), pages: pages}
	head.Tally, _ = machine.Tally(r, last)
	pruned, _ := row.LastPruned(r)
	s.head.Store(head)
	s.pruned.Store(pruned)
	if err := errors.Join(r.err, s.removeStaging(), s.backfillIndexes(), s.finishUpgrade()); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

// finishUpgrade migrates the state of a node that an older release left behind at the last block of the old rules.
func (s *Store) finishUpgrade() error {
	b, last := s.nextBatch(0), s.Head().State
	b.State = last
	if err := errors.Join(s.machine.Upgrade(b, &b.Effects), b.err); err != nil || b.State == last {
		return err
	}
	return s.Commit(b)
}

// Head never waits.
func (s *Store) Head() *Head { return s.head.Load() }

// View is the store as one block left it.
type View struct {
	row.Reader
	*Head
}

// Read runs read on the last durable state. A failure to read comes before read's own error.
func Read[T any](s *Store, read func(View) (T, error)) (result T, err error) {
	s.mu.RLock()
	if err := s.err; err != nil {
		s.mu.RUnlock()
		return result, err
	}
	s.readers.Add(1)
	snapshot, head := s.db.DB().NewSnapshot(), s.Head()
	s.mu.RUnlock()
	defer s.readers.Done()
	defer func() { _ = snapshot.Close() }()

	r := &reader{source: snapshot, pages: head.pages}
	found, err := read(View{r, head})
	if r.err != nil {
		return result, r.err
	}
	return found, err
}

// NextOp is the n of the op that the ledger takes next from a node's epoch.
func (s *Store) NextOp(node string, epoch uint64) (uint64, error) {
	return Read(s, func(v View) (uint64, error) { return row.NextOp(v, node, epoch), nil })
}

// CurrentEpoch is the epoch of a node that the ledger last took ops from.
func (s *Store) CurrentEpoch(node string) (row.CurrentEpoch, error) {
	return Read(s, func(v View) (row.CurrentEpoch, error) { return row.GetCurrentEpoch(v, node), nil })
}

// Apply runs the next block. Nothing changes until the batch is committed, and another may be run in its place.
func (s *Store) Apply(block machine.Block) (*Batch, error) {
	size := 0
	for _, batch := range block.Txs {
		size += len(batch)
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.appliedTo == s.Head() {
		s.machine.ClearCache() // The block that was run last was never committed.
	}
	s.appliedTo = s.Head()
	b := s.nextBatch(size / txBytesPerChange)
	var err error
	b.Effects, err = s.machine.Apply(b, s.Head().State, block)
	for i := range b.Changes {
		b.index(&b.Changes[i])
	}
	if len(b.Changes) > 0 {
		b.setIndexed(b.State.Commitment.Seq)
	}
	b.deferPages(s.Head(), cmp.Or(s.opt.Memory, store.DefaultMemory)/dirtyPagesShare)
	return b, cmp.Or(b.err, err)
}

// nextBatch is a batch that may change the tree.
func (s *Store) nextBatch(changes int) *Batch {
	b := newBatch(s.db, changes)
	b.pages = s.Head().pages
	b.pages.PageMap = b.pages.Clone()
	return b
}

// Commit writes a block, and waits until it is on disk.
func (s *Store) Commit(b *Batch) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.commit(b)
}

// commit writes a batch, which has no State if it is not a block.
func (s *Store) commit(b *Batch) error {
	runs := b.sorted()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = s.db.UpdateSync(context.Background(), func(batch *store.Batch) { b.stage(batch, runs) })
	}
	if s.err == nil && b.State != nil {
		s.publish(b.State, b.Tally, b.pages)
	}
	return s.err
}

// publish makes a durable state the head. The caller holds mu.
func (s *Store) publish(state *machine.State, tally op.Upgrade, pages dirtyPages) {
	old := s.Head()
	head := &Head{state, tally, make(chan struct{}), old.DirectoryReplaced, pages}
	if head.Directory != old.Directory {
		head.DirectoryReplaced = make(chan struct{})
		defer close(old.DirectoryReplaced)
	}
	s.head.Store(head)
	close(old.Replaced)
}

// Close waits for the reads that have begun.
func (s *Store) Close() error {
	s.mu.Lock()
	s.err = store.ErrClosed
	s.mu.Unlock()
	s.readers.Wait()
	return s.db.Close()
}
