// Package submit gets a node's ops into the ledger, in order and once. The Journal keeps them on disk until they
// are committed, and the Sender packs and sends them until then.
//
// In the broker's store, behind store.LedgerJournal:
//
//	'e'                     -> the last epoch
//	'o' | scope | epoch | n -> retry key | reply address | entry
//
// The scope is eight bytes of a hash of the network's and the node's names, so ops never stray into another network.
package submit

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// TicketSize is the length of a ticket in bytes.
const TicketSize = 16

// Ticket is an op's place in its node's order. Each start of a node begins an epoch, named by the time, so a node
// restored from a backup never gives a new op a number that the ledger has taken.
type Ticket struct{ Epoch, N uint64 }

// Append appends the ticket, in a form that sorts as tickets do.
func (t Ticket) Append(b []byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, t.Epoch), t.N)
}

// Next is the ticket after t in its epoch.
func (t Ticket) Next() Ticket { return Ticket{t.Epoch, t.N + 1} }

// ParseTicket reads what Append wrote. Anything else gives the zero ticket, which is before all others.
func ParseTicket(b []byte) Ticket {
	if len(b) != TicketSize {
		return Ticket{}
	}
	return Ticket{row.Number(b), row.Number(b[8:])}
}

// Item is a journalled op.
type Item struct {
	RetryKey []byte // empty if it has no op_id; for an atomic batch, those of its ops one after another
	Reply    []byte
	Entry    []byte
}

func (i Item) size() int64 {
	return int64(2*TicketSize + len(i.RetryKey) + len(i.Reply) + len(i.Entry))
}

// span is the part of an epoch that is on disk and not known to be committed: from first up to, but not, end.
type span struct{ epoch, first, end uint64 }

// Journal holds the ops that wait for a block.
type Journal struct {
	db     *store.Store
	prefix row.Key
	limit  int64
	bytes  atomic.Int64
	ops    atomic.Int64
	grown  chan struct{}

	// The store's lock guards these.
	last   Ticket
	commit uint64 // of the last batch that holds an op
	buf    []byte

	mu    sync.Mutex
	spans []span // oldest first; the last is this run's
}

// Open reads a node's journal and begins an epoch. The journal holds at most limit bytes.
func Open(db *store.Store, network, node string, limit int64, now time.Time) (*Journal, error) {
	scope := canon.Digest("waybill/journal/1", []byte(network), []byte(node))
	j := &Journal{db: db, prefix: store.LedgerJournal.Key("o", string(scope[:8])), limit: limit, grown: make(chan struct{}, 1)}
	err := j.scan(Ticket{}, func(t Ticket, item Item) bool {
		if len(j.spans) == 0 || j.spans[len(j.spans)-1].epoch != t.Epoch {
			j.spans = append(j.spans, span{epoch: t.Epoch, first: t.N})
		}
		j.spans[len(j.spans)-1].end = t.N + 1
		j.count(1, item.size())
		return true
	})
	epochKey := store.LedgerJournal.Key("e")
	lastEpoch, _, readErr := db.Get(epochKey)
	if err := cmp.Or(err, readErr); err != nil {
		return nil, err
	}
	j.last.Epoch = max(row.Number(lastEpoch)+1, uint64(max(0, now.UnixMicro())))
	j.spans = append(j.spans, span{j.last.Epoch, 1, 1})
	return j, db.UpdateSync(context.Background(), func(batch *store.Batch) { batch.Set(epochKey, row.Key{}.Number(j.last.Epoch)) })
}

func (j *Journal) count(ops, size int64) {
	j.ops.Add(ops)
	j.bytes.Add(size)
}

// Len is the number of ops that wait.
func (j *Journal) Len() int64 { return j.ops.Load() }

// OverHalfFull reports whether the journal is over half full.
func (j *Journal) OverHalfFull() bool { return j.bytes.Load() > j.limit/2 }

// Add stages an op. It is sent once it is on disk.
func (j *Journal) Add(batch *store.Batch, item Item) (Ticket, *op.Refusal) {
	switch {
	case j.db.DiskLow():
		return Ticket{}, op.Refuse(op.Overloaded, "this node's disk is nearly full: try again when it has room")
	case j.bytes.Load()+item.size() > j.limit:
		return Ticket{}, op.Refuse(op.Overloaded, "%d ops wait for the ledger on this node, which is all that it keeps: try again later", j.Len())
	}
	j.last.N++
	j.count(1, item.size())
	key := j.last.Append(append(j.buf[:0], j.prefix...))
	j.buf = append(record.AppendBytes(record.AppendBytes(key, item.RetryKey), item.Reply), item.Entry...)
	batch.Set(j.buf[:len(key)], j.buf[len(key):])
	if j.commit != batch.Number() {
		j.commit = batch.Number()
		batch.BeforeCommit(func(batch *store.Batch) {
			end := j.last.N + 1
			j.commit = 0 // An op that a later BeforeCommit adds needs a callback of its own.
			batch.AfterSync(func() { j.synced(end) })
		})
	}
	return j.last, nil
}

func (j *Journal) synced(end uint64) {
	j.mu.Lock()
	j.spans[len(j.spans)-1].end = end
	j.mu.Unlock()
	select {
	case j.grown <- struct{}{}:
	default:
	}
}

// oldest is the span to send from. It is empty only if nothing waits.
func (j *Journal) oldest() span {
	j.mu.Lock()
	defer j.mu.Unlock()
	for len(j.spans) > 1 && j.spans[0].first >= j.spans[0].end {
		j.spans = j.spans[1:]
	}
	return j.spans[0]
}

// First is the ticket of the oldest op that is not known to be committed, or else that of the next to be added.
func (j *Journal) First() Ticket {
	s := j.oldest()
	return Ticket{s.epoch, s.first}
}

// Read visits the ops of one epoch from a ticket up to, but not, number end, until visit returns false.
// An item is valid only during its visit.
func (j *Journal) Read(from Ticket, end uint64, visit func(Ticket, Item) bool) error {
	return j.scan(from, func(t Ticket, item Item) bool { return t.Epoch == from.Epoch && t.N < end && visit(t, item) })
}

// Find looks for a waiting op by its retry key.
func (j *Journal) Find(retryKey []byte) (ticket Ticket, found bool, err error) {
	s := j.oldest()
	err = j.scan(Ticket{s.epoch, s.first}, func(t Ticket, item Item) bool {
		ticket = t
		for key := range slices.Chunk(item.RetryKey, len(retryKey)) {
			found = found || bytes.Equal(key, retryKey)
		}
		return !found
	})
	return ticket, found, err
}

func (j *Journal) scan(from Ticket, visit func(Ticket, Item) bool) error {
	return j.db.Scan(j.key(from), store.PrefixEnd(j.prefix), func(key, value []byte) (bool, error) {
		in := record.NewReader(value)
		t, item := ParseTicket(key[len(j.prefix):]), Item{RetryKey: in.Bytes(), Reply: in.Bytes(), Entry: in.Rest()}
		if in.Err() != nil || t.N == 0 {
			return false, store.Damaged("the journal of ops", errors.New("an op is malformed"))
		}
		return visit(t, item), nil
	})
}

func (j *Journal) key(t Ticket) []byte { return j.prefix.Number(t.Epoch).Number(t.N) }

// trim deletes the ops of the oldest span below next, which the ledger has on disk.
func (j *Journal) trim(s span, next uint64) error {
	next = min(next, s.end)
	var keys [][]byte
	var size int64
	err := j.Read(Ticket{s.epoch, s.first}, next, func(t Ticket, item Item) bool {
		keys, size = append(keys, j.key(t)), size+item.size()
		return true
	})
	if err != nil {
		return err
	}
	// Keys go one by one, because a range deletion for each block would slow every read of the broker's store.
	j.db.Update(func(batch *store.Batch) {
		for _, key := range keys {
			batch.Delete(key)
		}
	})
	j.count(-int64(len(keys)), -size)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.spans[0].first = next
	return nil
}
