package test

// This file searches all that a node has stored for a text.

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/klauspost/compress/zstd"
	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/opt"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/test/harness"
)

// holds finds a text as it is, and in base64 at any offset. The text must be random, so that no table compresses it.
func holds(content []byte, text string) bool {
	for skip := range 3 {
		aligned := text[skip:][:(len(text)-skip)/3*3]
		if bytes.Contains(content, []byte(base64.RawURLEncoding.EncodeToString([]byte(aligned)))) {
			return true
		}
	}
	return bytes.Contains(content, []byte(text))
}

// filesHolding lists the files of a node, which may be running, whose bytes hold a text.
func filesHolding(t *testing.T, n *harness.Node, text string) (paths []string) {
	assert.NoError(t, filepath.WalkDir(n.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if content, _ := os.ReadFile(path); holds(content, text) { // Pebble may have removed it meanwhile.
				paths = append(paths, path)
			}
		}
		return nil
	}))
	return paths
}

// storesHolding opens every store of a stopped node, and lists those in which a key, a value or a compressed part of a
// value holds a text.
func storesHolding(t *testing.T, n *harness.Node, text string) (dirs []string) {
	unpacker := assert.Must(zstd.NewReader(nil))
	defer unpacker.Close()
	opened := 0
	assert.NoError(t, filepath.WalkDir(n.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !strings.HasPrefix(entry.Name(), "marker.manifest.") {
			return err
		}
		opened++
		return store.Inspect(filepath.Dir(path), func(db pebble.Reader) error {
			it := assert.Must(db.NewIter(nil))
			for found := it.First(); found; found = it.Next() {
				var unpacked []byte
				if at := bytes.Index(it.Value(), []byte("\x28\xb5\x2f\xfd")); at >= 0 {
					unpacked, _ = unpacker.DecodeAll(it.Value()[at:], nil) // What follows the frame makes an error.
				}
				if holds(it.Key(), text) || holds(it.Value(), text) || holds(unpacked, text) {
					dirs = append(dirs, filepath.Base(filepath.Dir(path)))
					break
				}
			}
			return errors.Join(it.Error(), it.Close())
		})
	}))
	assert.Equal(t, opened, 3) // The blocks are in LevelDB.
	blocks := assert.Must(leveldb.OpenFile(filepath.Join(n.Dir, "ledger", "blocks.db"), &opt.Options{ReadOnly: true}))
	it := blocks.NewIterator(nil, nil)
	for it.Next() {
		if holds(it.Value(), text) {
			dirs = append(dirs, "blocks.db")
			break
		}
	}
	it.Release()
	assert.NoError(t, errors.Join(it.Error(), blocks.Close()))
	return dirs
}

// expectNoTrace stops a node, and checks that none of its files and none of its stores holds any of the texts.
func expectNoTrace(t *testing.T, n *harness.Node, texts ...string) {
	t.Helper()
	n.Kill()
	for _, text := range texts {
		assert.DeepEqual(t, append(filesHolding(t, n, text), storesHolding(t, n, text)...), nil)
	}
}

// awaitPurge waits until the texts have left the files of a running node.
func awaitPurge(t *testing.T, n *harness.Node, texts ...string) {
	t.Helper()
	for _, text := range texts {
		assert.Eventually(t, "a purge of "+n.Dir, func() bool { return len(filesHolding(t, n, text)) == 0 })
	}
}
