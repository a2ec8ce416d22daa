package mosqconf

// This file reads a mosquitto.conf and the files that it includes, line by line and in Mosquitto's order.

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

const maxFileSize = 4 << 20

// directive is one line of a config. The zero value stands for a directive that was not given.
type directive struct {
	position string // FILE:LINE
	name     string
	value    string
}

// fileScope is what earlier lines of a file mean for its later ones. Mosquitto starts each file with an empty scope.
type fileScope struct {
	listener *listener // It is nil before the file's first listener line.
	plugin   *plugin   // the plugin that plugin_opt_ lines configure
	// afterPort is set once port or bind_address follows the listener line. Mosquitto 2.1 then switches to the default
	// listener, and 2.0 does not.
	afterPort bool
	// afterInclude is set once an included file adds a listener. Mosquitto may then lose track of this file's listener.
	afterInclude bool
}

// readFile applies a file's directives. As in Mosquitto, only the main file may include others.
func (im *importer) readFile(path string, isMain bool) error {
	text, err := textfile.Read(path, maxFileSize)
	if err != nil {
		return fmt.Errorf("cannot read Mosquitto's config: %w", err)
	}
	scope := &fileScope{}
	for number, line := range textfile.Lines(text) {
		name, value := textfile.Word(line)
		d := directive{fmt.Sprintf("%s:%d", path, number), strings.ToLower(name), value}
		switch {
		case d.name != "include_dir":
			im.apply(scope, d)
		case isMain:
			listenersBefore := len(im.listeners)
			im.includeDir(d)
			if scope.listener != nil && len(im.listeners) > listenersBefore {
				scope.afterInclude = true
			}
		default:
			im.reportUnneeded(d, "Mosquitto too ignores it in an included file")
		}
	}
	return nil
}

// includeDir reads a directory's .conf files. One that cannot be read might restrict any listener.
func (im *importer) includeDir(d directive) {
	dir := im.path(d)
	entries, err := os.ReadDir(dir)
	if err != nil {
		im.excludeAll(d, err.Error())
	}
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return compareFileNames(a.Name(), b.Name()) })
	for _, entry := range entries {
		if entry.IsDir() || entry.Name() == ".conf" || !strings.HasSuffix(entry.Name(), ".conf") {
			continue
		}
		if err := im.readFile(filepath.Join(dir, entry.Name()), false); err != nil {
			im.excludeAll(d, err.Error())
		}
	}
}

// compareFileNames gives Mosquitto's order of included files: A, a, B, b and so on, with _ after the letters.
// The order matters because the last value of a directive wins.
func compareFileNames(a, b string) int {
	return slices.CompareFunc([]rune(a), []rune(b), func(x, y rune) int {
		return cmp.Or(cmp.Compare(unicode.ToUpper(x), unicode.ToUpper(y)), cmp.Compare(x, y))
	})
}

// path returns a directive's value as an absolute path. A relative one is taken from the main file's directory.
func (im *importer) path(d directive) string {
	path := strings.Trim(d.value, `"`)
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(im.dir, path)
}

func (d directive) given() bool { return d.name != "" }

// word returns the first word of the value, in lower case. Mosquitto ignores what follows a number or a keyword.
func (d directive) word() string {
	word, _ := textfile.Word(d.value)
	return strings.ToLower(word)
}

// isTrue and isFalse both return false for a value that is not a boolean, so that the caller can take the safe side.
func (d directive) isTrue() bool { return d.word() == "true" || d.word() == "1" }

func (d directive) isFalse() bool { return !d.given() || d.word() == "false" || d.word() == "0" }
