package store

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
)

// filesHolding names the files of a store that hold a text. It must be random, so that no table compresses it.
func filesHolding(t *testing.T, dir, text string) (names []string) {
	entries, err := os.ReadDir(dir)
	assert.NoError(t, err)
	for _, entry := range entries {
		if content, _ := os.ReadFile(filepath.Join(dir, entry.Name())); bytes.Contains(content, []byte(text)) {
			names = append(names, entry.Name())
		}
	}
	return names
}

func TestPurgeLeavesNothingInLogsTablesOrTheManifest(t *testing.T) {
	dir, opt := t.TempDir(), Options{Memory: 2 << 20}
	s, err := Open(dir, opt)
	assert.NoError(t, err)
	update := func(stage func(*Batch)) { assert.NoError(t, s.UpdateSync(t.Context(), stage)) }
	value, name := rand.Text(), rand.Text()
	for round := range 4 { // Each flush leaves a table whose last key has the name, and a log for reuse.
		update(func(batch *Batch) {
			batch.Set(fmt.Append(nil, "kept", round), bytes.Repeat([]byte("x"), 1000))
			batch.Set([]byte("p1"), []byte(value))
			batch.Set([]byte("s"+name), nil)
		})
		assert.NoError(t, s.DB().Flush())
	}
	update(func(batch *Batch) { batch.Set([]byte("p1"), []byte(value)) })
	update(func(batch *Batch) {
		batch.Delete([]byte("p1"))
		batch.MarkForPurge([]byte("p"), []byte("q"))
	})
	assert.Equal(t, len(filesHolding(t, dir, value)) > 1, true)
	assert.NoError(t, s.Purge(t.Context()))
	assert.DeepEqual(t, filesHolding(t, dir, value), nil)

	update(func(batch *Batch) {
		batch.Delete([]byte("s" + name))
		batch.MarkAllForPurge()
	})
	assert.NoError(t, s.Close()) // The mark outlives the run.
	s, err = Open(dir, opt)
	assert.NoError(t, err)
	assert.NoError(t, s.Purge(t.Context()))
	assert.DeepEqual(t, filesHolding(t, dir, name), nil)

	for range 4 { // Pebble goes on without the logs that it meant to reuse.
		update(func(batch *Batch) { batch.Set([]byte("later"), nil) })
		assert.NoError(t, s.DB().Flush())
	}
	assert.NoError(t, s.Close())
	s, err = Open(dir, opt)
	assert.NoError(t, err)
	kept, _, err := s.Get([]byte("kept0"))
	assert.NoError(t, err)
	assert.Equal(t, len(kept), 1000)
	assert.NoError(t, s.Close())
}
