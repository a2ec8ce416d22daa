package mosqconf

// This file reads a mosquitto.conf, with the files that it includes, into a list of directives.

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

const maxFileSize = 4 << 20

type directive struct {
	place string // FILE:LINE
	name  string
	value string
}

// read follows include_dir in the main file only, as Mosquitto does.
func (im *importer) read(path string, main bool) ([]directive, error) {
	text, err := textfile.Read(path, maxFileSize)
	if err != nil {
		return nil, fmt.Errorf("cannot read Mosquitto's config: %w", err)
	}
	var all []directive
	for number, line := range textfile.Lines(text) {
		name, value := textfile.Word(line)
		d := directive{fmt.Sprintf("%s:%d", path, number), strings.ToLower(name), value}
		if d.name != "include_dir" {
			all = append(all, d)
		} else if main {
			all = append(all, im.include(d)...)
		} else {
			im.unneeded(d, "Mosquitto too ignores it in an included file")
		}
	}
	return all, nil
}

func (im *importer) include(d directive) (all []directive) {
	dir := im.path(d)
	entries, err := os.ReadDir(dir)
	if err != nil {
		im.lose(d, "%v", err)
	}
	slices.SortStableFunc(entries, func(a, b os.DirEntry) int {
		return strings.Compare(strings.ToLower(a.Name()), strings.ToLower(b.Name()))
	})
	for _, entry := range entries {
		if !entry.IsDir() && strings.HasSuffix(entry.Name(), ".conf") {
			included, err := im.read(filepath.Join(dir, entry.Name()), false)
			if err != nil {
				im.lose(d, "%v", err)
			}
			all = append(all, included...)
		}
	}
	return all
}

// path makes a directive's path absolute. A relative one is taken from the main file's directory.
func (im *importer) path(d directive) string {
	path := strings.Trim(d.value, `"`)
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(im.dir, path)
}

// word is a value that cannot hold a space. Mosquitto ignores what follows it.
func (d directive) word() string {
	word, _ := textfile.Word(d.value)
	return strings.ToLower(word)
}
