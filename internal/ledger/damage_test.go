package ledger

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
)

func contentsOf(dir string) map[string]string {
	contents := map[string]string{}
	for _, entry := range assert.Must(os.ReadDir(dir)) {
		contents[entry.Name()] = string(assert.Must(os.ReadFile(filepath.Join(dir, entry.Name()))))
	}
	return contents
}

// failureOrQuorum starts the ledger, and returns why it stopped, or "" once it runs.
func (s *site) failureOrQuorum() string {
	s.start()
	assert.Eventually(s.t, "the ledger runs or fails", func() bool { return s.Status().Quorum || s.Status().Failure != "" })
	return s.Status().Failure
}

func TestDamagedBlocksStopTheLedgerOrLoseNothing(t *testing.T) {
	sound := newLone(t, Options{})
	var height int64
	for run := range 3 { // Each start turns the journal into a table.
		if run > 0 {
			sound.start()
		}
		sound.commit(op.Create, fmt.Sprint("a", run), "")
		height = sound.awaitIdle()
		sound.halt()
	}
	random, refused := rand.New(rand.NewPCG(1, 2)), map[string]int{}
	blocksIn := func(dir string) string { return filepath.Join(dir, DataDir, "blocks.db") }
	for _, entry := range assert.Must(os.ReadDir(blocksIn(sound.dir))) {
		name := entry.Name()
		content := assert.Must(os.ReadFile(filepath.Join(blocksIn(sound.dir), name)))
		if name == "LOCK" || name == "LOG" { // They hold no data.
			continue
		}
		versions := map[string][]byte{"deleted": nil, "cut": content[:random.IntN(len(content))]}
		for _, at := range []int{len(content) - 1, random.IntN(len(content)), random.IntN(len(content))} {
			flipped := bytes.Clone(content)
			flipped[at] ^= 1 << random.IntN(8)
			versions[fmt.Sprint("flipped at ", at)] = flipped
		}
		for how, version := range versions {
			t.Run(name+" "+how, func(t *testing.T) {
				s := &site{t: t, dir: t.TempDir()}
				defer s.halt()
				assert.NoError(t, os.CopyFS(s.dir, os.DirFS(sound.dir)))
				path := filepath.Join(blocksIn(s.dir), name)
				assert.NoError(t, os.Remove(path))
				if version != nil {
					assert.NoError(t, os.WriteFile(path, version, 0o600))
				}
				before := contentsOf(blocksIn(s.dir))
				if failure := s.failureOrQuorum(); failure != "" {
					refused[strings.Trim(name, "0123456789-")]++
					assert.Contains(t, failure, "blocks.db is damaged", "restore a backup")
					assert.DeepEqual(t, contentsOf(blocksIn(s.dir)), before)
					return
				}
				for h := range height {
					_, err := s.engine.Block(h + 1)
					assert.NoError(t, err)
				}
				s.commit(op.Create, "next", "")
			})
		}
	}
	for _, kind := range []string{"CURRENT", "MANIFEST", ".log", ".ldb"} {
		if refused[kind] == 0 {
			t.Errorf("no damage to a %s file was refused: %v", kind, refused)
		}
	}
}

func TestAFirstStartThatWasInterruptedIsCompleted(t *testing.T) {
	t.Parallel()
	s := &site{t: t, dir: t.TempDir()}
	t.Cleanup(s.halt)
	assert.Must(LoadIdentity(s.dir, "acme", "hub"))
	assert.NoError(t, os.Remove(filepath.Join(s.dir, GenesisFile)))
	assert.Equal(t, assert.Must(LoadIdentity(s.dir, "", "")).Card.Node, "hub")

	blocks := filepath.Join(s.dir, DataDir, "blocks.db")
	assert.NoError(t, os.MkdirAll(blocks, 0o700))
	assert.NoError(t, os.WriteFile(filepath.Join(blocks, "MANIFEST-000000"), nil, 0o600))
	assert.Equal(t, s.failureOrQuorum(), "")
	s.halt()

	// A node that has a ledger has only lost the file, and must not found another network.
	assert.NoError(t, os.Remove(filepath.Join(s.dir, GenesisFile)))
	_, err := LoadIdentity(s.dir, "", "")
	assert.ErrorContains(t, err, "belongs to no network yet")
}
