package store

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/waybill-broker/waybill/internal/assert"
)

const smallMemory = 2 << 20

func readAll(t *testing.T, s *Store) map[string]string {
	t.Helper()
	rows := map[string]string{}
	assert.NoError(t, s.ScanPrefix(Retained.Key(), func(key, value []byte) (bool, error) {
		rows[string(key[1:])] = string(value)
		return true, nil
	}))
	return rows
}

// files returns the contents of the files in the directory db.
func files(fs vfs.FS) map[string][]byte {
	contents := map[string][]byte{}
	for _, name := range assert.Must(fs.List("db")) {
		file := assert.Must(fs.Open("db/" + name))
		contents[name] = assert.Must(io.ReadAll(file))
		_ = file.Close()
	}
	return contents
}

func fsWith(t *testing.T, contents map[string][]byte) vfs.FS {
	fs := vfs.NewMem()
	assert.NoError(t, fs.MkdirAll("db", 0o700))
	for name, content := range contents {
		file := assert.Must(fs.Create("db/"+name, vfs.WriteCategoryUnspecified))
		assert.Must(file.Write(bytes.Clone(content)))
		assert.NoError(t, file.Close())
	}
	return fs
}

// usedStore opens a store once for each number of writes, and returns its files and its rows.
func usedStore(t *testing.T, opt Options, writes ...int) (map[string][]byte, map[string]string) {
	opt.FS, opt.Memory = vfs.NewMem(), smallMemory
	random, rows := rand.NewChaCha8([32]byte{}), map[string]string{}
	for _, count := range writes {
		s := assert.Must(Open("db", opt))
		for i := range count {
			key, value := fmt.Sprint(len(rows)), make([]byte, 50+i%2*5000)
			assert.Must(random.Read(value))
			assert.NoError(t, put(t, s, key, value))
			rows[key] = string(value)
		}
		assert.NoError(t, s.Close())
	}
	return files(opt.FS), rows
}

// damages returns damaged versions of a file, by description. nil stands for a missing file.
func damages(random *rand.Rand, content []byte) map[string][]byte {
	versions := map[string][]byte{"deleted": nil}
	if len(content) == 0 {
		return versions
	}
	versions["emptied"] = []byte{}
	for _, at := range []int{0, len(content) - 1, random.IntN(len(content)), random.IntN(len(content)), random.IntN(len(content))} {
		flipped, zeroed := bytes.Clone(content), bytes.Clone(content)
		flipped[at] ^= 1 << random.IntN(8)
		clear(zeroed[at:min(at+512, len(zeroed))])
		versions[fmt.Sprint("flipped at ", at)], versions[fmt.Sprint("zeroed at ", at)] = flipped, zeroed
		versions[fmt.Sprint("cut at ", at)] = content[:at]
	}
	return versions
}

func TestDamageToAnyFileIsRefusedOrLosesNothing(t *testing.T) {
	for name, opt := range map[string]Options{"broker": {}, "ledger": {Scattered: true}, "audit": {LargeValues: true}} {
		t.Run(name, func(t *testing.T) {
			sound, rows := usedStore(t, opt, 6, 6, 6)
			random, refused := rand.New(rand.NewPCG(1, 2)), map[string]int{}
			for _, file := range slices.Sorted(maps.Keys(sound)) {
				for how, content := range damages(random, sound[file]) {
					damaged := maps.Clone(sound)
					damaged[file] = content
					if content == nil && file != "LOCK" {
						delete(damaged, file)
					}
					if !bytes.Equal(content, sound[file]) || content == nil {
						refused[strings.Trim(file, "0123456789-")] += expectRefusedOrWhole(t, file+" "+how, opt, damaged, rows)
					}
				}
			}
			kinds := []string{"MANIFEST", logSuffix, tableSuffix, progressFileName}
			if opt.LargeValues {
				kinds = append(kinds, blobSuffix)
			}
			for _, kind := range kinds {
				if refused[kind] == 0 {
					t.Errorf("no damage to a %s file was refused: %v", kind, refused)
				}
			}
		})
	}
}

// expectRefusedOrWhole returns 1 if the store was refused. It allows the loss of the last write if that is logged.
func expectRefusedOrWhole(t *testing.T, what string, opt Options, damaged map[string][]byte, rows map[string]string) int {
	var log bytes.Buffer
	opt.FS, opt.Memory, opt.Log = fsWith(t, damaged), smallMemory, slog.New(slog.NewTextHandler(&log, nil))
	s, err := Open("db", opt)
	if err != nil {
		if changed := !maps.EqualFunc(files(opt.FS), damaged, bytes.Equal); changed || !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: files changed: %t; error: %v", what, changed, err)
		}
		return 1
	}
	got, want := readAll(t, s), maps.Clone(rows)
	assert.NoError(t, s.Close())
	if strings.Contains(what, logSuffix) && strings.Contains(log.String(), "was torn") {
		delete(want, fmt.Sprint(len(rows)-1))
	}
	if !maps.Equal(got, want) {
		t.Errorf("%s: the store opened with %d of %d rows", what, len(got), len(want))
	}
	return 0
}

func currentManifest(t *testing.T, contents map[string][]byte) string {
	return strings.TrimPrefix(assert.Must(pebble.Peek("db", fsWith(t, contents))).ManifestFilename, "db/")
}

func TestEveryByteOfTheManifestIsChecked(t *testing.T) {
	contents, _ := usedStore(t, Options{}, 1, 0, 0)
	name := currentManifest(t, contents)
	for at := range contents[name] {
		contents[name][at] ^= 4
		_, err := Open("db", Options{FS: fsWith(t, contents), Memory: smallMemory})
		assert.ErrorContains(t, err, "db is damaged", name, "restore a backup")
		contents[name][at] ^= 4
	}
}

// The progress file of the first release has no position in the MANIFEST, and after a crash that position may lag.
func TestALostManifestRecordIsFoundWithoutItsRecordedSize(t *testing.T) {
	for _, writes := range [][]int{{3, 3}, {3, 0}, {3, 1, 0}, {3, 1, 1}} {
		contents, _ := usedStore(t, Options{}, writes...)
		contents[progressFileName] = contents[progressFileName][:progressFieldSize]
		name := currentManifest(t, contents)
		contents[name][len(contents[name])-1] ^= 1
		fs := fsWith(t, contents)
		_, err := Open("db", Options{FS: fs, Memory: smallMemory})
		assert.ErrorContains(t, err, "db is damaged")
		assert.DeepEqual(t, files(fs), contents)
	}
}

func TestTablesWithoutAManifestAreNotTakenForANewStore(t *testing.T) {
	contents, _ := usedStore(t, Options{}, 3, 0)
	maps.DeleteFunc(contents, func(name string, _ []byte) bool { return name != "LOCK" && !strings.HasSuffix(name, tableSuffix) })
	_, err := Open("db", Options{FS: fsWith(t, contents)})
	assert.ErrorContains(t, err, "db is damaged", "marker.manifest")
}

func TestProgressFileGoldenBytes(t *testing.T) {
	const golden = "0000000000000001fffffffffffffffe" + "0000000000000002fffffffffffffffd" + "0000000000000003fffffffffffffffc"
	p := progress{1, manifestPosition{2, 3}}
	assert.Equal(t, hex.EncodeToString(p.encode()), golden)
	assert.Equal(t, assert.Must(decodeProgress(p.encode())), p)
	assert.Equal(t, assert.Must(decodeProgress(p.encode()[:progressFieldSize])), progress{batches: 1})
}

func FuzzDecodeProgress(f *testing.F) {
	f.Add(progress{1, manifestPosition{2, 3}}.encode())
	f.Fuzz(func(t *testing.T, b []byte) {
		if p, err := decodeProgress(b); err == nil {
			assert.Equal(t, assert.Must(decodeProgress(p.encode())), p)
		}
	})
}
