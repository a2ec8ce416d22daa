package store

import (
	"bytes"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
)

// heldReplicator hands each batch to the test, and returns what the test answers.
type heldReplicator struct {
	batches chan []byte
	answers chan error
	synced  atomic.Int32
}

func (r *heldReplicator) Synced() { r.synced.Add(1) }

func (r *heldReplicator) Replicate(batch []byte) error {
	if batch == nil {
		return nil
	}
	r.batches <- bytes.Clone(batch)
	return <-r.answers
}

func TestABatchIsNeitherReadNorAcknowledgedBeforeItIsReplicated(t *testing.T) {
	dir, r := t.TempDir(), &heldReplicator{batches: make(chan []byte), answers: make(chan error)}
	active, err := Open(dir, Options{})
	assert.NoError(t, err)
	assert.NoError(t, active.Close())
	active, err = Open(dir, Options{Replicator: r})
	assert.NoError(t, err)
	holds := func(s *Store, key string) bool {
		_, found, err := s.Get([]byte(key))
		assert.NoError(t, err)
		return found
	}
	stage := func(key string) (commit uint64) {
		active.Update(func(b *Batch) {
			b.Set([]byte(key), nil)
			commit = b.Number()
		})
		return commit
	}

	commit := stage("kept")
	replicated := <-r.batches
	assert.Equal(t, holds(active, "kept"), false)
	assert.Equal(t, active.Synced(), commit-1)
	r.answers <- nil
	assert.NoError(t, active.WaitSynced(t.Context(), commit))
	assert.Eventually(t, "the database's own sync", func() bool { return r.synced.Load() == 1 })

	standby, err := Open(t.TempDir(), Options{Standby: true})
	assert.NoError(t, err)
	assert.NoError(t, standby.UpdateSync(t.Context(), func(b *Batch) { assert.NoError(t, b.Apply(replicated)) }))
	assert.Equal(t, holds(standby, "kept"), true)
	assert.NoError(t, standby.Close())

	commit = stage("refused")
	<-r.batches
	r.answers <- ErrNotActive
	assert.Equal(t, errors.Is(active.WaitSynced(t.Context(), commit), ErrNotActive), true)
	assert.NoError(t, active.Close())

	reopened, err := Open(dir, Options{})
	assert.NoError(t, err)
	assert.Equal(t, holds(reopened, "kept"), true)
	assert.Equal(t, holds(reopened, "refused"), false)
	assert.NoError(t, reopened.Close())
}
