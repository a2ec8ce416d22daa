package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

// MaxFileSize is the largest config file that is read. It leaves room for thousands of zones.
const MaxFileSize = 16 << 20

// Load reads dir's config file, if it has one, applies each KEY=VALUE of sets, and checks the result.
func Load(dir string, sets []string) (*Config, error) {
	path := filepath.Join(dir, FileName)
	text, err := textfile.Read(path, MaxFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		err = checkMisnamed(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the config: %w", err)
	}
	return Parse(dir, path, text, sets)
}

// checkMisnamed looks for a config under a wrong name or behind a broken link. Without this check, the node would start
// with the defaults, and so without the protection that its operator configured.
func checkMisnamed(dir string) error {
	if target, err := os.Readlink(filepath.Join(dir, FileName)); err == nil {
		return fmt.Errorf("%s is a link to %s, which is missing: put that back, or remove the link", filepath.Join(dir, FileName), target)
	}
	for _, name := range []string{"waybill.yml", FileName + ".txt"} {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return fmt.Errorf("%s has %s but no %s: rename it", dir, name, FileName)
		}
	}
	return nil
}

// Parse is like Load, but takes the file's text. name is the file's name in errors.
func Parse(dir, name, text string, sets []string) (*Config, error) {
	c := Default(dir)
	root, err := parseYAML(text, func(line int) string { return name + ":" + strconv.Itoa(line) })
	if err != nil {
		return nil, err
	}
	errs := []error{c.decode("", root, reflect.ValueOf(c).Elem())}
	for _, set := range sets {
		errs = append(errs, c.applySet(set))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	if err := c.check(); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Config) applySet(assignment string) error {
	key, text, ok := strings.Cut(assignment, "=")
	if !ok {
		return fmt.Errorf("--set %s: write KEY=VALUE, such as listen.mqtt=127.0.0.1:1884", assignment)
	}
	v, err := parseYAML(text, func(int) string { return "--set" })
	if err != nil || looksLikeIPv6(text) || v.kind == null && strings.HasPrefix(text, "#") {
		v = &value{kind: scalar, text: text, position: "--set"} // Addresses and filters need no second pair of quotes.
	}
	for _, name := range slices.Backward(strings.Split(strings.TrimSpace(key), ".")) {
		v = &value{kind: mapping, position: "--set", partial: true, entries: []entry{{name, "--set", v}}}
	}
	return c.decode("", v, reflect.ValueOf(c).Elem())
}

func looksLikeIPv6(text string) bool {
	return strings.HasPrefix(text, "[") && !strings.HasSuffix(text, "]") && checkAddress(text) == nil
}

// Item returns the key of an element of a list, for Errorf.
func Item(key string, index int) string { return key + "[" + strconv.Itoa(index) + "]" }

// Errorf returns an error about a key, such as geo.zones.dock or mesh.export[0].topics, with the position that set it.
func (c *Config) Errorf(key, format string, args ...any) error {
	err := fmt.Errorf("%s: %w", key, fmt.Errorf(format, args...))
	for end := len(key); end > 0; end = strings.LastIndexAny(key[:end], ".[") {
		if position, ok := c.positions[key[:end]]; ok && strings.ContainsAny(key[:end], ".[") {
			return fmt.Errorf("%s: %w", position, err)
		}
	}
	return err
}
