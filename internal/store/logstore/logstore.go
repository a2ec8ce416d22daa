// Package logstore keeps signed logs in a store: those that this node produces, and copies of others'.
//
// The methods that take a *store.Batch, and Staged, Bytes, LastRecord and Open of a Log, run under the store's lock
// and do no I/O. All others run without the lock, and show only what is on disk. Memory does not grow with the length
// of a log.
//
// Keys, after the prefix store.SignedLogs. A log's number is local to the store; numbers are 8 big-endian bytes.
//
//	's' log        the log's state: see state.go
//	'e' log seq    an entry
//	'r'            the store was restored from a backup
package logstore

import (
	"cmp"
	"crypto/ed25519"
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/siglog"
	"github.com/waybill-broker/waybill/internal/store"
)

// Options configure Open.
type Options struct {
	Store   *store.Store
	Network string
	Key     ed25519.PrivateKey // signs this node's entries and gaps
	// Now, which is time.Now if nil, numbers new epochs, so that they rise even if the disk was lost.
	Now func() time.Time
	// OnDurable, if set, is told when a change to a log has reached the disk. It must not wait.
	OnDurable func(*Log)
}

// Logs are all the signed logs of one store. A store has only one Logs.
type Logs struct {
	opt  Options
	self siglog.Key
	last uint64 // the highest log number; under the store's lock

	mu     sync.RWMutex // taken after the store's lock
	series map[series][]*Log
}

// series is all epochs of a log. Its slice is in order of epoch, and is replaced, never changed.
type series struct {
	producer siglog.Key
	name     string
}

// Open reads the state of every log. Own logs that were signed for another network or with another key, or that come
// from a backup, stay readable but take no more entries.
func Open(opt Options) (*Logs, error) {
	if opt.Now == nil {
		opt.Now = time.Now
	}
	ls := &Logs{opt: opt, self: siglog.KeyOf(opt.Key), series: map[series][]*Log{}}
	restored, err := Restored(opt.Store)
	if err != nil {
		return nil, err
	}
	err = opt.Store.ScanPrefix(store.SignedLogs.Key("s"), func(key, value []byte) (bool, error) {
		l, err := ls.decodeLog(key, value)
		if err != nil {
			return false, store.Damaged("the state of a signed log", err)
		}
		ls.last = max(ls.last, l.number)
		ls.insert(l)
		return true, nil
	})
	if err != nil {
		return nil, err
	}
	opt.Store.Update(func(batch *store.Batch) {
		for _, l := range ls.All() {
			if l.open && (restored || l.id.Network != opt.Network || l.id.Producer != ls.self) {
				l.End(batch)
			}
		}
		if restored {
			batch.Delete(restoredKey())
		}
	})
	return ls, nil
}

// MarkRestored makes the next Open start a new epoch of every own log. Whoever restores a backup calls it: peers may
// hold entries that the backup lacks, and signing others in their place would be a fork.
func MarkRestored(batch *store.Batch) { batch.Set(restoredKey(), nil) }

// Restored reports whether MarkRestored was called on a store and Open has not been since.
func Restored(s *store.Store) (bool, error) {
	_, marked, err := s.Get(restoredKey())
	return marked, err
}

func restoredKey() []byte { return store.SignedLogs.Key("r") }

// NewEpoch ends this node's log of that name and starts it afresh. The new epoch is above afterEpoch, and its record
// numbers above afterRecord, and both are above all that are held here. Pass what a peer has shown, or zeros.
func (ls *Logs) NewEpoch(batch *store.Batch, name string, afterEpoch, afterRecord uint64) *Log {
	for _, old := range ls.Epochs(ls.self, name) {
		old.End(batch)
		afterEpoch, afterRecord = max(afterEpoch, old.id.Epoch), max(afterRecord, old.staged.Head.Records)
	}
	epoch := max(afterEpoch+1, uint64(max(0, ls.opt.Now().UnixMilli())))
	start := siglog.Seal{Position: siglog.Position{Records: afterRecord}}
	l := ls.create(batch, siglog.ID{Network: ls.opt.Network, Producer: ls.self, Name: name, Epoch: epoch}, start)
	l.open = true
	return l
}

// Copy returns the log with that id, and starts an empty copy if there is none. The caller bounds how many it starts,
// and checks the id's network.
func (ls *Logs) Copy(batch *store.Batch, id siglog.ID) *Log {
	if l := ls.Find(id); l != nil {
		return l
	}
	return ls.create(batch, id, siglog.Seal{})
}

func (ls *Logs) create(batch *store.Batch, id siglog.ID, start siglog.Seal) *Log {
	ls.last++
	l := ls.newLog(ls.last, id, Range{Base: start, Head: start})
	ls.insert(l)
	l.markDirty(batch)
	return l
}

// Find returns the log with that id, or nil. It may be called with or without the lock, as may Epochs and All.
func (ls *Logs) Find(id siglog.ID) *Log {
	for _, l := range ls.Epochs(id.Producer, id.Name) {
		if l.id == id {
			return l
		}
	}
	return nil
}

// Epochs returns the held epochs of a log, oldest first. Do not change the slice.
func (ls *Logs) Epochs(producer siglog.Key, name string) []*Log {
	ls.mu.RLock()
	defer ls.mu.RUnlock()
	return ls.series[series{producer, name}]
}

// All returns every log, in the order in which they were started here.
func (ls *Logs) All() []*Log {
	ls.mu.RLock()
	defer ls.mu.RUnlock()
	var all []*Log
	for _, epochs := range ls.series {
		all = append(all, epochs...)
	}
	slices.SortFunc(all, func(a, b *Log) int { return cmp.Compare(a.number, b.number) })
	return all
}

func (ls *Logs) insert(l *Log) {
	ls.change(l.id, func(epochs []*Log) []*Log {
		epochs = append(epochs, l)
		slices.SortStableFunc(epochs, func(a, b *Log) int { return cmp.Compare(a.id.Epoch, b.id.Epoch) })
		return epochs
	})
}

func (ls *Logs) remove(l *Log) {
	ls.change(l.id, func(epochs []*Log) []*Log {
		return slices.DeleteFunc(epochs, func(other *Log) bool { return other == l })
	})
}

func (ls *Logs) change(id siglog.ID, edit func([]*Log) []*Log) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	key := series{id.Producer, id.Name}
	ls.series[key] = edit(slices.Clone(ls.series[key]))
	if len(ls.series[key]) == 0 {
		delete(ls.series, key)
	}
}

func (l *Log) stateKey() []byte {
	return binary.BigEndian.AppendUint64(store.SignedLogs.Key("s"), l.number)
}

func (l *Log) entryKey(seq uint64) []byte {
	key := append(make([]byte, 0, 18), byte(store.SignedLogs), 'e')
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(key, l.number), seq)
}
