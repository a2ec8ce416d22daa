package queue

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/store"
)

func storedBytes(t *testing.T, st *store.Store) (n int) {
	assert.NoError(t, st.Sync(t.Context()))
	for _, prefix := range []store.Prefix{store.Queues, store.QueueBodies} {
		assert.NoError(t, st.ScanPrefix(prefix.Key(), func(_, value []byte) (bool, error) {
			n += len(value)
			return true, nil
		}))
	}
	return n
}

func cleanUp(t *testing.T, st *store.Store, set *Set, w *Writer) {
	for c := set.NextCleanup(); c != nil; c = set.NextCleanup() {
		assert.NoError(t, st.Sync(t.Context()))
		assert.NoError(t, c.Read())
		st.Update(func(*store.Batch) { c.Finish(w) })
	}
}

func TestAQueueAgreesWithASlice(t *testing.T) {
	for _, durable := range []bool{true, false} {
		t.Run(fmt.Sprint("durable=", durable), func(t *testing.T) {
			st, err := store.Open("db", store.Options{FS: vfs.NewMem()})
			assert.NoError(t, err)
			defer func() { assert.NoError(t, st.Close()) }()
			r := rand.New(rand.NewPCG(5, 6))
			set := assert.Must(Open(st, 1<<30))
			q, w := set.New(durable), set.NewWriter()
			var twin [][]byte // the unfinished records, of which the first were taken
			var load *Load
			taken, finished, readAtOnce := 0, 0, 0

			step := func(batch *store.Batch) {
				rec := append(fmt.Append(nil, r.Int()), make([]byte, r.IntN(8000))...)
				split := Record{Data: rec}
				if r.IntN(4) == 0 {
					split = Record{Data: rec[:3], Body: set.NewBody(rec[3:])}
				}
				w.Use(batch)
				switch action := r.IntN(100); {
				case action < 35 && q.Waiting() == 0 && r.IntN(2) == 0:
					q.PushTaken(w, map[bool]Record{true: split}[durable], len(rec), 1)
					twin, taken = append(twin, rec), taken+1
				case action < 35:
					q.Push(w, split, !durable || r.IntN(9) > 0, 1)
					twin = append(twin, rec)
				case action < 85:
					if got, ok := q.Peek(); ok {
						if got := slices.Concat(got.Data, got.Body.Bytes()); !bytes.Equal(got, twin[taken]) {
							t.Errorf("record %d is %.20s, want %.20s", finished+taken, got, twin[taken])
						}
						q.Take()
						taken++
					} else if load == nil {
						load = q.Prefetch()
						if load != nil && q.Synced() {
							assert.NoError(t, load.Read())
							load.Fill()
							load, readAtOnce = nil, readAtOnce+1
						}
					}
				case action < 99:
					n := r.IntN(taken + 1)
					q.Finish(w, n, int64(len(bytes.Join(twin[:n], nil))))
					twin, taken, finished = twin[n:], taken-n, finished+n
				case durable:
					q.Rewind()
					taken = 0
				}
			}
			for round := range 400 {
				pending := load
				if pending != nil {
					assert.NoError(t, pending.Read())
				}
				assert.NoError(t, st.UpdateSync(t.Context(), func(batch *store.Batch) {
					for i := range 30 {
						if step(batch); i == 5 && pending != nil {
							pending.Fill()
							load = nil
						}
					}
				}))
				if durable && round%50 == 49 {
					set = assert.Must(Open(st, 1<<30))
					w = set.NewWriter()
					q, _, err = set.Restore(q.ID(), 1)
					assert.NoError(t, err)
					taken, load = 0, nil
				}
				if _, size := set.Size(); q.Len() != len(twin) || q.Waiting() != len(twin)-taken || size != int64(len(bytes.Join(twin, nil))) {
					t.Fatalf("round %d: %d records of %d bytes, want %d", round, q.Len(), size, len(twin))
				}
			}
			assert.Equal(t, readAtOnce > 0, true)
			if left := storedBytes(t, st) - int(q.Backpressure.Used()); finished < 3000 || left > trimBytes+2*valueBytes {
				t.Errorf("%d finished records left %d bytes in the store", finished, left)
			}
			st.Update(func(batch *store.Batch) {
				w.Use(batch)
				q.Delete(w)
			})
			cleanUp(t, st, set, w)
			if left := storedBytes(t, st); left != 0 {
				t.Errorf("a deleted queue left %d bytes", left)
			}
		})
	}
}
