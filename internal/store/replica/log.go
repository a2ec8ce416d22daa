package replica

// The Raft log, in a store of its own.
//
//	"s"           ->  the state, as JSON
//	"h"           ->  term(8) vote(8) commit(8)
//	"e" index(8)  ->  term(8) type(1) data
//
// entry.go draws the data of a batch's entry. That of a change of members is Raft's ConfChange, whose context is the
// next membership as JSON.

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	logDir = "log" // in Dir

	stateKey, hardStateKey, entryPrefix = "s", "h", "e"

	// maxCachedBytes of committed entries stay in memory, for standbys that are a little behind.
	maxCachedBytes = 16 << 20
	// entryOverhead is added to the size of each entry, so that a limit in bytes also bounds the memory of many small ones.
	entryOverhead = 512
)

// raftLog shows an entry as soon as it is staged. Group.mu guards it.
type raftLog struct {
	db   *store.Store
	hard hardState

	base    position
	baseEnd uint64 // the end of the entry at base
	entries []logEntry
	evicted uint64 // no entry up to this index is cached
}

type hardState struct{ term, vote, commit uint64 }

type logEntry struct {
	term   uint64
	end    uint64    // the size of all entries up to and including this one
	cached *pb.Entry // nil if it must be read from the store
}

func entryKey(index uint64) []byte { return binary.BigEndian.AppendUint64([]byte(entryPrefix), index) }

func encodeEntry(e *pb.Entry) []byte {
	value := binary.BigEndian.AppendUint64(make([]byte, 0, 9+len(e.GetData())), e.GetTerm())
	return append(append(value, byte(e.GetType())), e.GetData()...)
}

// decodeEntry returns data that points into value.
func decodeEntry(key, value []byte) (*pb.Entry, error) {
	k, v := record.NewReader(key[len(entryPrefix):]), record.NewReader(value)
	e := &pb.Entry{Index: new(k.Uint64()), Term: new(v.Uint64()), Type: new(pb.EntryType(v.Byte())), Data: v.Rest()}
	return e, errors.Join(k.End(), v.End())
}

// openLog returns the zero state if the log is new.
func openLog(nodeDir string, opt store.Options) (*raftLog, state, error) {
	dir := filepath.Join(nodeDir, Dir, logDir)
	db, err := store.Open(dir, opt)
	if err != nil {
		return nil, state{}, err
	}
	l := &raftLog{db: db}
	s, err := l.load(dir)
	if err != nil {
		return nil, s, errors.Join(err, db.Close())
	}
	return l, s, nil
}

func (l *raftLog) load(dir string) (s state, err error) {
	stored, found, err := l.db.Get([]byte(stateKey))
	if err != nil || !found {
		return s, err
	}
	if err := json.Unmarshal(stored, &s); err != nil {
		return s, store.Damaged(dir, err)
	}
	if s.Format > FormatVersion {
		return s, fmt.Errorf("%s was %w and was left untouched: upgrade this binary", dir, store.ErrTooNew)
	}
	if stored, _, err = l.db.Get([]byte(hardStateKey)); err != nil {
		return s, err
	}
	r := record.NewReader(stored)
	l.hard, l.base = hardState{r.Uint64(), r.Uint64(), r.Uint64()}, s.Base
	if err := r.End(); err != nil {
		return s, store.Damaged(dir, err)
	}
	err = l.db.ScanPrefix([]byte(entryPrefix), func(key, value []byte) (bool, error) {
		e, err := decodeEntry(key, value)
		if err != nil || e.GetIndex() != l.last()+1 {
			return false, store.Damaged(dir, fmt.Errorf("entry %d is missing", l.last()+1))
		}
		l.add(e, nil)
		return true, nil
	})
	l.evicted = l.last()
	return s, err
}

func (l *raftLog) last() uint64 { return l.base.Index + uint64(len(l.entries)) }

func (l *raftLog) at(index uint64) *logEntry { return &l.entries[index-l.base.Index-1] }

func (l *raftLog) endOf(index uint64) uint64 {
	if index <= l.base.Index {
		return l.baseEnd
	}
	return l.at(index).end
}

// sizeAfter is the size of the entries after an index, as far as the log has them.
func (l *raftLog) sizeAfter(index uint64) uint64 {
	return l.endOf(l.last()) - l.endOf(min(index, l.last()))
}

func (l *raftLog) add(e, cached *pb.Entry) {
	l.entries = append(l.entries, logEntry{e.GetTerm(), l.endOf(l.last()) + uint64(len(e.GetData())) + entryOverhead, cached})
}

func (l *raftLog) term(index uint64) (uint64, error) {
	switch {
	case index < l.base.Index:
		return 0, raft.ErrCompacted
	case index == l.base.Index:
		return l.base.Term, nil
	case index > l.last():
		return 0, raft.ErrUnavailable
	}
	return l.at(index).term, nil
}

// read returns the entries in [from, to) that fit in maxSize, and at least one.
func (l *raftLog) read(from, to, maxSize uint64) (entries []*pb.Entry, err error) {
	if from <= l.base.Index {
		return nil, raft.ErrCompacted
	}
	if to > l.last()+1 {
		return nil, raft.ErrUnavailable
	}
	end := from + 1
	for end < to && l.endOf(end)-l.endOf(from-1) <= maxSize {
		end++
	}
	if stored := min(end, l.evicted+1); from < stored {
		err = l.db.Scan(entryKey(from), entryKey(stored), func(key, value []byte) (bool, error) {
			e, err := decodeEntry(key, bytes.Clone(value))
			entries = append(entries, e)
			return true, err
		})
		if err == nil && uint64(len(entries)) != stored-from {
			err = store.Damaged("the Raft log", fmt.Errorf("an entry from %d to %d is missing", from, stored-1))
		}
		from = stored
	}
	for ; from < end; from++ {
		entries = append(entries, l.at(from).cached)
	}
	return entries, err
}

// append replaces all entries from the first of these on.
func (l *raftLog) append(batch *store.Batch, entries []*pb.Entry) {
	if first := entries[0].GetIndex(); first <= l.last() {
		batch.DeleteRange(entryKey(first), entryKey(l.last()+1))
		l.entries, l.evicted = l.entries[:first-l.base.Index-1], min(l.evicted, first-1)
	}
	for _, e := range entries {
		batch.Set(entryKey(e.GetIndex()), encodeEntry(e))
		l.add(e, e)
	}
}

// evict bounds the cache. Entries up to synced can be read from the store.
func (l *raftLog) evict(synced uint64) {
	for l.evicted < synced && l.sizeAfter(l.evicted) > maxCachedBytes {
		l.evicted++
		l.at(l.evicted).cached = nil
	}
}

// truncate removes the entries up to an index. The caller stages the new base in the same batch.
func (l *raftLog) truncate(batch *store.Batch, index uint64) {
	batch.DeleteRange(entryKey(l.base.Index+1), entryKey(index+1))
	last, count := *l.at(index), index-l.base.Index
	clear(l.entries[:count])
	l.base, l.baseEnd, l.entries, l.evicted = position{index, last.term}, last.end, l.entries[count:], max(l.evicted, index)
}

// reset empties the log, so that it goes on after base.
func (l *raftLog) reset(batch *store.Batch, base position) {
	batch.DeleteRange([]byte(entryPrefix), store.PrefixEnd([]byte(entryPrefix)))
	l.base, l.entries, l.evicted = base, nil, base.Index
}

func (l *raftLog) stageHardState(batch *store.Batch) {
	value := make([]byte, 0, 24)
	for _, field := range []uint64{l.hard.term, l.hard.vote, l.hard.commit} {
		value = binary.BigEndian.AppendUint64(value, field)
	}
	batch.Set([]byte(hardStateKey), value)
}

func (l *raftLog) stageState(batch *store.Batch, s *state) {
	s.Format, s.Base = FormatVersion, l.base
	encoded, _ := json.Marshal(s) // Numbers and texts always encode.
	batch.Set([]byte(stateKey), encoded)
	l.stageHardState(batch)
}

// raftStorage is the log as the Raft library reads it. To a replica that is not a member it looks empty.
type raftStorage struct{ *Group }

func (s raftStorage) InitialState() (*pb.HardState, *pb.ConfState, error) {
	if !s.state.isMember() {
		return nil, new(membership).confState(), nil
	}
	hard := s.log.hard
	return &pb.HardState{Term: &hard.term, Vote: &hard.vote, Commit: new(max(hard.commit, s.committed))}, s.state.Group.confState(), nil
}

func (s raftStorage) visible() *raftLog {
	if !s.state.isMember() {
		return &raftLog{}
	}
	return s.log
}

func (s raftStorage) Entries(from, to, maxSize uint64) ([]*pb.Entry, error) {
	return s.visible().read(from, to, maxSize)
}

func (s raftStorage) Term(index uint64) (uint64, error) { return s.visible().term(index) }
func (s raftStorage) FirstIndex() (uint64, error)       { return s.visible().base.Index + 1, nil }
func (s raftStorage) LastIndex() (uint64, error)        { return s.visible().last(), nil }

// Snapshot describes the stores at the checkpoint. Their rows are read when it is sent.
func (s raftStorage) Snapshot() (*pb.Snapshot, error) {
	index := s.state.Checkpoint
	if s.snapshots == nil || index < s.state.Group.Index {
		return nil, raft.ErrSnapshotTemporarilyUnavailable
	}
	term, err := s.log.term(index)
	if err != nil {
		return nil, err
	}
	group, err := json.Marshal(s.state.Group)
	return &pb.Snapshot{Data: group, Metadata: &pb.SnapshotMetadata{Index: &index, Term: &term, ConfState: s.state.Group.confState()}}, err
}
