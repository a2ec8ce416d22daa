package state

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/store"
)

// reader is a row.Reader that keeps its first error.
type reader struct {
	source pebble.Reader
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
	changes map[string][]byte // nil deletes
	sorted  []string
	dropped [][2]row.Key
}

// Get sees the batch's own changes.
func (b *Batch) Get(key row.Key) []byte {
	if value, changed := b.changes[string(key)]; changed {
		return value
	}
	return b.reader.Get(key)
}

// Set keeps value.
func (b *Batch) Set(key row.Key, value []byte) { b.changes[string(key)] = value }

// Delete removes a key.
func (b *Batch) Delete(key row.Key) { b.changes[string(key)] = nil }

// Drop removes the keys in [start, end) that earlier blocks wrote. Get does not see this.
func (b *Batch) Drop(start, end row.Key) {
	if bytes.Compare(start, end) < 0 {
		b.dropped = append(b.dropped, [2]row.Key{start, end})
	}
}

// sort puts the keys in order, in which Pebble inserts them several times faster.
func (b *Batch) sort() {
	b.sorted = make([]string, 0, len(b.changes))
	for key := range b.changes {
		b.sorted = append(b.sorted, key)
	}
	slices.Sort(b.sorted)
}

func (b *Batch) stage(tx *store.Tx) {
	for _, span := range b.dropped {
		tx.DeleteRange(span[0], span[1])
	}
	var buf []byte
	for _, key := range b.sorted {
		buf = append(buf[:0], key...)
		if value := b.changes[key]; value == nil {
			tx.Delete(buf)
		} else {
			tx.Set(buf, value)
		}
	}
}
