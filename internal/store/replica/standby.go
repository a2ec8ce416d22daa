package replica

// This file is a standby's side: it writes committed batches to the stores, until it is elected.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"golang.org/x/sync/errgroup"

	"github.com/waybill-broker/waybill/internal/store"
)

const (
	// applyInterval lets batches gather, so that a standby syncs its stores far less often than its log.
	applyInterval = 50 * time.Millisecond
	maxApplyBytes = 4 << 20
)

// Store is one of the node's databases.
type Store struct {
	Name string // its path in the node's directory, with slashes
	// Open may leave out its checks for damage if the store is verified, as it is once this process has had it open.
	Open func(path string, verified bool) (Database, error)
	// Fill makes a database at a new path, from the Rows of another.
	Fill func(path string, rows store.Rows) error
}

// Database is a Store as a standby has it open.
type Database interface {
	// Apply writes batches that the store's Replicator was given, each atomically, and returns when they are on disk.
	Apply(batches [][]byte) error
	// Rows visits every key. It may run beside Apply.
	Rows(visit func(key, value []byte) error) error
	Close() error
}

// standby has the stores open.
type standby struct {
	databases map[string]Database
	applied   uint64
	erasure   uint64 // the last entry that marked data for a purge
	assembler assembler
}

func openStandby(dir string, stores []Store, checkpoint uint64, verified bool) (*standby, error) {
	s := &standby{databases: map[string]Database{}, applied: checkpoint}
	for _, spec := range stores {
		db, err := spec.Open(filepath.Join(dir, spec.Name), verified)
		if err != nil {
			return nil, errors.Join(err, s.close())
		}
		s.databases[spec.Name] = db
	}
	return s, nil
}

func (s *standby) close() (err error) {
	for _, db := range s.databases {
		err = errors.Join(err, db.Close())
	}
	return err
}

func (s *standby) apply(entries []*pb.Entry) error {
	batches := map[string][][]byte{}
	for _, e := range entries {
		s.applied = e.GetIndex()
		s.assembler.beginTerm(e.GetTerm())
		if e.GetType() != pb.EntryNormal || len(e.GetData()) == 0 {
			continue
		}
		part, err := decodeBatchPart(e.GetData())
		if err != nil {
			return store.Damaged(fmt.Sprintf("entry %d of the Raft log", e.GetIndex()), err)
		}
		if s.databases[part.store] == nil {
			return unknownStore(part.store)
		}
		if batch := s.assembler.add(e.GetIndex(), part); batch != nil {
			batches[part.store] = append(batches[part.store], batch)
			if store.MarksForPurge(batch) {
				s.erasure = e.GetIndex()
			}
		}
	}
	for name, list := range batches {
		if err := s.databases[name].Apply(list); err != nil {
			return err
		}
	}
	return nil
}

func unknownStore(name string) error {
	return fmt.Errorf("the active replica keeps a store %q, which this release does not know: upgrade this binary", name)
}

// Follow keeps the stores up to date until this replica is elected, and returns with them closed. The caller then
// starts the node, and calls Follow again after Tenure.End.
//
// standBy runs whenever the stores are open, and may read them until its context ends. An error from it ends Follow.
func (g *Group) Follow(ctx context.Context, standBy func(context.Context, map[string]Database) error) (*Tenure, error) {
	for {
		var checkpoint uint64
		var installing bool
		g.locked(func() { checkpoint, installing = g.state.Checkpoint, g.state.Installing })
		if err := errors.Join(ctx.Err(), g.Err()); err != nil {
			return nil, err
		}
		if installing {
			g.verified = false
			if err := g.installSnapshot(ctx); err != nil {
				return nil, err
			}
			continue
		}
		s, err := openStandby(g.opt.Dir, g.opt.Stores, checkpoint, g.verified)
		if err != nil {
			return nil, err
		}
		g.verified = true
		term, err := g.runStandby(ctx, s, standBy)
		if err = errors.Join(err, s.close()); err != nil {
			return nil, err
		}
		var t *Tenure
		g.locked(func() {
			if term != 0 && g.mayServe() && g.log.hard.term == term { // Only a tenure adds batches, so none has come since.
				t = g.beginTenure()
			}
		})
		if t != nil {
			return t, nil
		}
	}
}

func (g *Group) runStandby(ctx context.Context, s *standby, standBy func(context.Context, map[string]Database) error) (term uint64, err error) {
	g.locked(func() { g.state.Stores, g.stateChanged = slices.Sorted(maps.Keys(s.databases)), true })
	defer g.offerSnapshots(func(name string) store.Rows { return s.databases[name].Rows })()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return standBy(ctx, s.databases) })
	both.Go(func() (err error) {
		defer stop()
		term, err = g.applyUntilElected(ctx, s)
		return err
	})
	err = both.Wait()
	return term, err
}

// applyUntilElected returns the term in which this replica leads with every entry applied, or 0 if a snapshot has come.
func (g *Group) applyUntilElected(ctx context.Context, s *standby) (term uint64, err error) {
	ticker := time.NewTicker(applyInterval)
	defer ticker.Stop()
	for {
		var entries []*pb.Entry
		var installing, behind bool
		g.locked(func() {
			if installing = g.state.Installing; installing || !g.state.isMember() {
				return
			}
			g.noteErasure(s.erasure)
			g.advanceCheckpoint(s.assembler.checkpoint(s.applied))
			if s.applied < g.committed {
				entries, err = g.log.read(s.applied+1, g.committed+1, maxApplyBytes)
				behind = s.applied+uint64(len(entries)) < g.committed || g.isLeader()
			} else if g.mayServe() && g.committed == g.log.last() && g.committed >= g.membershipDue {
				term = g.log.hard.term
			}
		})
		if err == nil {
			err = errors.Join(s.apply(entries), ctx.Err(), g.Err())
		}
		if err != nil || installing || term != 0 {
			return term, err
		}
		if !behind {
			select {
			case <-ticker.C:
			case <-g.wake:
			case <-ctx.Done():
			}
		}
	}
}

func (g *Group) mayServe() bool {
	return g.hasLease() && g.raft.BasicStatus().LeadTransferee == raft.None
}
