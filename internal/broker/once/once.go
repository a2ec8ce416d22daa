// Package once remembers, across restarts, which message ids each client has used lately.
//
// An id is kept as the first 16 bytes of a SHA-256 over user, client id and id. Those of one commit are one value:
//
//	'o' milliseconds(8) serial(8)  ->  digest(16)...
package once

import (
	"crypto/sha256"
	"encoding/binary"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// Window is how long an id is remembered.
const Window = 10 * time.Minute

// Digest stands for one client's message id.
type Digest [16]byte

// DigestOf makes the Digest of an id.
func DigestOf(client *mqtt.Client, id string) Digest {
	var buf [256]byte
	sum := sha256.Sum256(append(record.AppendBytes(record.AppendBytes(buf[:0], client.User), client.ID), id...))
	return Digest(sum[:len(Digest{})])
}

// bucket is the digests of one commit.
type bucket struct {
	at      mqtt.Millis // when the last was added
	serial  uint64      // tells apart the buckets of one millisecond
	digests []byte
}

func (b *bucket) key() []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(store.Repeats.Key(), uint64(b.at)), b.serial)
}

// Filter is the set of remembered ids. Its methods need the store's lock.
type Filter struct {
	limit   int
	seen    map[Digest]struct{}
	buckets []bucket // oldest first
	open    bucket
}

// Open reads the stored ids. The filter is full at limit ids.
func Open(st *store.Store, limit int) (*Filter, error) {
	f := &Filter{limit: limit, seen: map[Digest]struct{}{}}
	return f, st.ScanPrefix(store.Repeats.Key(), func(key, value []byte) (bool, error) {
		r := record.NewReader(key[1:])
		b := bucket{mqtt.Millis(r.Uint64()), r.Uint64(), append([]byte(nil), value...)}
		if r.End() != nil || len(value)%len(Digest{}) != 0 {
			return false, store.Damaged("the list of recent message ids", record.ErrMalformed)
		}
		b.each(func(d Digest) { f.seen[d] = struct{}{} })
		f.buckets, f.open = append(f.buckets, b), bucket{at: b.at, serial: b.serial + 1}
		return true, nil
	})
}

func (b *bucket) each(visit func(Digest)) {
	for rest := b.digests; len(rest) > 0; rest = rest[len(Digest{}):] {
		visit(Digest(rest))
	}
}

// Seen reports whether the id is remembered.
func (f *Filter) Seen(d Digest) bool {
	_, ok := f.seen[d]
	return ok
}

// Full reports whether the limit is reached.
func (f *Filter) Full() bool { return len(f.seen) >= f.limit }

// Add remembers an id that was not seen.
func (f *Filter) Add(batch *store.Batch, d Digest, now mqtt.Millis) {
	if len(f.open.digests) == 0 {
		batch.BeforeCommit(f.commit)
	}
	f.seen[d] = struct{}{}
	f.open.at, f.open.digests = max(f.open.at, now), append(f.open.digests, d[:]...)
	batch.AddPending(len(d))
}

func (f *Filter) commit(batch *store.Batch) {
	batch.Set(f.open.key(), f.open.digests)
	f.buckets = append(f.buckets, f.open)
	f.open = bucket{at: f.open.at, serial: f.open.serial + 1}
}

// Expire forgets the ids that are older than Window.
func (f *Filter) Expire(batch *store.Batch, now mqtt.Millis) {
	n := 0
	for ; n < len(f.buckets) && f.buckets[n].at.Add(Window) <= now; n++ {
		f.buckets[n].each(func(d Digest) { delete(f.seen, d) })
	}
	if n > 0 {
		batch.DeleteRange(f.buckets[0].key(), store.PrefixEnd(f.buckets[n-1].key()))
		clear(f.buckets[:n])
		f.buckets = f.buckets[n:]
	}
}
