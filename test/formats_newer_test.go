package test

// This file shows a binary the files of a later release, made by raising the versions in a fixture.

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/test/harness"
)

const (
	firstFixture = fixtures + "/1"
	saysNewer    = "written by a newer Waybill"
)

// raise gives a copy of a file version 999 at the first match of before. A JSON file also gains a field.
func raise(t *testing.T, from, to, before string) string {
	t.Helper()
	content := contentOf(t, from)
	at := regexp.MustCompile(before + `(\d+)`).FindSubmatchIndex(content)
	if at == nil {
		t.Fatalf("%s has no %s", from, before)
	}
	version := "999"
	if content[0] == '{' && before == formatField {
		version += `,"novelty":true`
	}
	assert.NoError(t, os.WriteFile(to, bytes.Join([][]byte{content[:at[2]], content[at[3]:]}, []byte(version)), 0o600))
	return to
}

const formatField = `"format": ?`

func raiseStore(t *testing.T, dir string) {
	s, err := store.Open(dir, store.Options{})
	assert.NoError(t, err)
	s.Update(func(batch *store.Batch) { batch.Set([]byte("\x00format"), []byte{0, 0, 0, store.FormatVersion + 1}) })
	assert.NoError(t, s.Close())
}

func raisePebble(t *testing.T, dir string) {
	markers, _ := filepath.Glob(filepath.Join(dir, "marker.format-version.*"))
	assert.Equal(t, len(markers), 1)
	assert.NoError(t, os.Rename(markers[0], filepath.Join(dir, "marker.format-version.000999.999")))
}

func raiseField(before string) func(*testing.T, string) {
	return func(t *testing.T, path string) { raise(t, path, path, before) }
}

func TestADirectoryWithANewerPartIsLeftUntouched(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		part  string
		raise func(*testing.T, string)
	}{
		"broker": {"broker", raiseStore}, "ledger": {"ledger/state", raiseStore}, "audit": {"audit", raiseStore},
		"pebble": {"audit", raisePebble}, "card": {"card.json", raiseField(formatField)},
		"genesis": {"genesis.json", raiseField(formatField)}, "rules": {"genesis.json", raiseField(`"rules": ?`)},
	} {
		t.Run(name, func(t *testing.T) {
			n := unpackNode(t, firstFixture, "n1")
			part := filepath.Join(n.Dir, c.part)
			c.raise(t, part)
			before := treeOf(t, n.Dir)
			harness.Run(t, n.Serve()...).Expect(t, 1, part, saysNewer, "upgrade this binary")
			if name != "broker" && c.part != "audit" { // These two commands touch neither store.
				harness.Run(t, "network", "join", "--dir", n.Dir, "--genesis", filepath.Join(firstFixture, genesisFile)).Expect(t, 1, saysNewer)
				harness.Run(t, "init", "--dir", n.Dir, "--member", "m1", "--node", "n1", "--advertise", meshOf(n)).Expect(t, 1, saysNewer)
			}
			assert.DeepEqual(t, treeOf(t, n.Dir), before)
		})
	}
}

// TestRestoreRefusesBeforeItWrites has a newer backup.
func TestNewerFilesAreRefusedAsThat(t *testing.T) {
	t.Parallel()
	dir, scratch := unpackNode(t, firstFixture, "n1").Dir, t.TempDir()
	old := func(name string) string { return filepath.Join(firstFixture, name) }
	newer := func(path, before string) string {
		return raise(t, path, filepath.Join(scratch, filepath.Base(path)), before)
	}
	for _, command := range [][]string{
		{"verify", newer(old("event-receipt.json"), formatField), "--genesis", old(genesisFile)},
		{"verify", newer(old("trail.signed"), "waybill audit trail "), "--genesis", old(genesisFile)},
		{"verify", old("event-receipt.json"), "--genesis", newer(old(genesisFile), formatField)},
		{"network", "create", newer(filepath.Join(dir, "card.json"), formatField)},
	} {
		harness.Run(t, command...).Expect(t, 1, saysNewer, "upgrade")
	}
}
