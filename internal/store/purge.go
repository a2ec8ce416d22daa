package store

// This file removes deleted data from a store's files. A deletion alone only hides a value, which stays in a table and
// in a write-ahead log for as long as Pebble has no other reason to rewrite them.
//
//	0x00 "purge" random(8)  ->  start(bytes) end    a range that is still to be purged; both are empty for the whole store

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/record"
)

const (
	// A MANIFEST names the first and last key of every table that it has known. Pebble replaces it only when it has
	// grown, so a purge of the whole store flushes a key of this size until that happens.
	paddingKeyBytes = maxManifest / 2
	maxPaddings     = 64
	// Pebble deletes a table in the background, once no reader has it open. A purge waits this long for that.
	tableDeletionTimeout = 5 * time.Second
	tableDeletionPoll    = 5 * time.Millisecond
)

func purgeMarkPrefix() []byte { return prefixFormat.Key("purge") }

// MarkForPurge records that the next Purge must remove from the files the deleted values of the keys in [start, end).
// The mark is part of the batch, so it survives a crash if the deletions do.
func (b *Batch) MarkForPurge(start, end []byte) {
	var unique [8]byte
	_, _ = rand.Read(unique[:]) // It never fails.
	b.Set(append(purgeMarkPrefix(), unique[:]...), append(record.AppendBytes(nil, start), end...))
}

// MarkAllForPurge is MarkForPurge for the whole store, and for deleted keys as well as their values.
func (b *Batch) MarkAllForPurge() { b.MarkForPurge(nil, nil) }

// Purge rewrites the files that hold what has been marked, and returns when they are gone. A file that a Snapshot
// still reads goes when that is closed. It does nothing if nothing is marked.
func (s *Store) Purge(ctx context.Context) error {
	fsys := s.progress.fs
	fsys.purging.Lock()
	defer fsys.purging.Unlock()
	if err := s.Sync(ctx); err != nil {
		return err
	}
	var marks [][]byte
	ranges := map[string]bool{}
	err := s.ScanPrefix(purgeMarkPrefix(), func(key, value []byte) (bool, error) {
		marks, ranges[string(value)] = append(marks, bytes.Clone(key)), true
		return true, nil
	})
	if err != nil || len(marks) == 0 {
		return err
	}
	if err := s.replaceLogs(); err != nil {
		return err
	}
	for encoded := range ranges {
		in := record.NewReader([]byte(encoded))
		if start, end := in.Bytes(), in.Rest(); len(end) > 0 {
			err = s.runUntilFailure(func() error { return s.db.Compact(ctx, start, end, true) })
		} else {
			err = s.purgeAll(ctx)
		}
		if err != nil {
			return err
		}
	}
	s.awaitTableDeletions(ctx)
	return s.UpdateSync(ctx, func(batch *Batch) {
		for _, key := range marks {
			batch.Delete(key)
		}
	})
}

// replaceLogs moves the store to a new write-ahead log, and removes the others, which Pebble keeps for reuse.
func (s *Store) replaceLogs() error {
	fsys := s.progress.fs
	fsys.setLogReuse(false)
	defer fsys.setLogReuse(true)
	names, err := fsys.List(s.dir)
	if err != nil {
		return err
	}
	if err := s.runUntilFailure(s.db.Flush); err != nil {
		return err
	}
	return s.removeFiles(names, func(name string) bool { return strings.HasSuffix(name, logSuffix) })
}

func (s *Store) removeFiles(names []string, unwanted func(name string) bool) error {
	fsys := s.progress.fs
	for _, name := range names {
		if !unwanted(name) {
			continue
		}
		if err := fsys.Remove(fsys.PathJoin(s.dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return syncDir(fsys.FS, s.dir)
}

// purgeAll compacts twice. The first pass may move a table of tombstones, which hold their keys, to the last level
// without reading it. The second merges a table that spans all keys into that level.
func (s *Store) purgeAll(ctx context.Context) error {
	fsys := s.progress.fs
	padding := append([]byte{0xff, 0xfe}, make([]byte, paddingKeyBytes)...)
	pad := func() error {
		if err := s.UpdateSync(ctx, func(batch *Batch) { batch.Delete(padding) }); err != nil {
			return err
		}
		return s.compact(ctx)
	}
	if err := errors.Join(s.compact(ctx), pad()); err != nil {
		return err
	}
	last := fsys.currentManifest.Load()
	for i := 0; i < maxPaddings && fsys.currentManifest.Load() == last; i++ {
		if err := pad(); err != nil {
			return err
		}
	}
	current := fsys.currentManifest.Load()
	names, err := fsys.List(s.dir)
	if err != nil {
		return err
	}
	return s.removeFiles(names, func(name string) bool { return manifestNumber(name) != 0 && manifestNumber(name) < current })
}

func (s *Store) awaitTableDeletions(ctx context.Context) {
	for end := time.Now().Add(tableDeletionTimeout); time.Now().Before(end) && ctx.Err() == nil; time.Sleep(tableDeletionPoll) {
		left, _ := untilFailure(s.failure, func() (int64, error) {
			m := s.db.Metrics()
			return m.Table.ObsoleteCount + m.Table.ZombieCount, nil
		})
		if left == 0 {
			return
		}
	}
}
