package state

// This file reads the store, and collects a block's writes.

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/store"
)

// reader is a row.Reader that keeps its first error.
type reader struct {
	source pebble.Reader
	pages  dirtyPages
	err    error
}

func (r *reader) Fail(key row.Key, err error) {
	if r.err == nil {
		r.err = store.Damaged(fmt.Sprintf("the ledger's state at %q", key), err)
	}
}

func (r *reader) Get(key row.Key) []byte {
	if r.err != nil {
		return nil
	}
	if isPage(key) {
		if page, found := r.pages.Get(key); found {
			return page
		}
	}
	value, closer, err := r.source.Get(key)
	if err == nil {
		value, err = append([]byte{}, value...), closer.Close()
	}
	if err != nil && !errors.Is(err, pebble.ErrNotFound) {
		r.Fail(key, err)
	}
	return value
}

func (r *reader) Scan(prefix row.Key, from []byte, visit func(rest, value []byte) bool) {
	it, err := r.source.NewIter(&pebble.IterOptions{LowerBound: prefix.Bytes(from), UpperBound: store.PrefixEnd(prefix)})
	if err == nil {
		for more := it.First(); more && r.err == nil; more = more && it.Next() {
			value, err := it.ValueAndErr()
			more = err == nil && visit(it.Key()[len(prefix):], value)
		}
		err = it.Close()
	}
	if err != nil {
		r.Fail(prefix, err)
	}
}

// Batch is a block that has been run and not yet committed. It is a row.Writer.
type Batch struct {
	machine.Effects
	reader
	values map[string][]byte // of Set and Delete; nil deletes
	// Changes are gathered in runs of keys that sort together: those of one table, or of one term. Most runs are made in
	// nearly their order, so sorting each costs far less than sorting all.
	tables     [256][]change
	terms      map[Term]*[]change
	keys       []byte // see key
	size       int    // of the changes, as Pebble holds them
	dropped    [][2]row.Key
	keepsPages bool // in memory; see deferPages
}

func newBatch(db *store.Store, changes int) *Batch {
	return &Batch{reader: reader{source: db.DB()}, values: make(map[string][]byte, changes), terms: map[Term]*[]change{}}
}

// change is a write. Of two to one key, the one that was made later stands.
type change struct {
	key, value []byte // a nil value deletes
	order      int
}

// changeOverhead is a kind and two lengths.
const changeOverhead = 8

const keyBufferBytes = 32 << 10

// A run of longRun changes is likely to get one for each event, and append would copy it many times on the way.
const longRun = 64

// Get sees what Set and Delete have changed.
func (b *Batch) Get(key row.Key) []byte {
	if value, changed := b.values[string(key)]; changed {
		return value
	}
	return b.reader.Get(key)
}

// Set keeps value.
func (b *Batch) Set(key row.Key, value []byte) {
	if isPage(key) {
		b.pages.Set(key, value)
		return
	}
	b.values[string(key)] = value
	b.write(b.key(key), value)
}

// Delete removes a key.
func (b *Batch) Delete(key row.Key) { b.Set(key, nil) }

// ScanMerged implements row.Writer.
func (b *Batch) ScanMerged(table row.Table, visit func(rest, value []byte)) {
	changed := map[string][]byte{}
	for key, value := range b.values {
		if row.Table(key[0]) == table {
			changed[key[1:]] = value
		}
	}
	waiting := slices.Sorted(maps.Keys(changed))
	visitNextChanged := func() {
		if value := changed[waiting[0]]; value != nil {
			visit([]byte(waiting[0]), value)
		}
		waiting = waiting[1:]
	}
	b.Scan(table.Key(), nil, func(rest, value []byte) bool {
		for len(waiting) > 0 && waiting[0] <= string(rest) {
			visitNextChanged()
		}
		if _, replaced := changed[string(rest)]; !replaced {
			visit(rest, value)
		}
		return true
	})
	for len(waiting) > 0 {
		visitNextChanged()
	}
}

// write is for keys that no block reads back, and keeps both. A nil value deletes.
func (b *Batch) write(key row.Key, value []byte) {
	changes := &b.tables[key[0]]
	if row.Table(key[0]) == row.Terms {
		changes = b.runOf(Term(key[1:]))
	}
	if length := len(*changes); length >= longRun && length == cap(*changes) {
		*changes = slices.Grow(*changes, max(length, len(b.Changes)-length))
	}
	*changes = append(*changes, change{key, value, len(*changes)})
	b.size += len(key) + len(value) + changeOverhead
}

func (b *Batch) runOf(term Term) *[]change {
	changes := b.terms[term]
	if changes == nil {
		changes = new([]change)
		b.terms[term] = changes
	}
	return changes
}

// key joins parts into a key that lasts. A block has a dozen keys for each op, so they share their allocations.
func (b *Batch) key(parts ...[]byte) row.Key {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	if size > cap(b.keys)-len(b.keys) {
		b.keys = make([]byte, 0, size+min(2*cap(b.keys), keyBufferBytes))
	}
	start := len(b.keys)
	for _, part := range parts {
		b.keys = append(b.keys, part...)
	}
	return slices.Clip(b.keys[start:])
}

// Drop removes the keys in [start, end) that earlier blocks wrote. Get does not see this.
func (b *Batch) Drop(start, end row.Key) {
	if bytes.Compare(start, end) < 0 {
		b.dropped = append(b.dropped, [2]row.Key{start, end})
	}
}

// sorted puts the changes in the order of their keys, in which Pebble inserts them several times faster.
func (b *Batch) sorted() (runs [][]change) {
	if !b.keepsPages {
		b.writePages()
	}
	add := func(changes []change) {
		if len(changes) > 0 {
			// The latest change of each key comes first, and so is the one that stays.
			slices.SortFunc(changes, func(x, y change) int { return cmp.Or(bytes.Compare(x.key, y.key), y.order-x.order) })
			runs = append(runs, slices.CompactFunc(changes, func(x, y change) bool { return bytes.Equal(x.key, y.key) }))
		}
	}
	for i := range b.tables {
		add(b.tables[i])
	}
	for _, changes := range b.terms {
		add(*changes)
	}
	slices.SortFunc(runs, func(x, y []change) int { return bytes.Compare(x[0].key, y[0].key) })
	return runs
}

func (b *Batch) stage(batch *store.Batch, runs [][]change) {
	batch.Grow(b.size)
	for _, span := range b.dropped {
		batch.DeleteRange(span[0], span[1])
	}
	for _, changes := range runs {
		for _, c := range changes {
			if c.value == nil {
				batch.Delete(c.key)
			} else {
				batch.Set(c.key, c.value)
			}
		}
	}
}
