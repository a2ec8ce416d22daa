// Package textfile reads the files that people write, however their editor saved them, and replaces them safely.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns the text of a file of at most limit bytes, after passing it through Clean.
func Read(path string, limit int64) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return ReadFrom(f, path, limit)
}

// ReadFrom is like Read, for a file that is already open. path is its name in errors.
func ReadFrom(f io.Reader, path string, limit int64) (string, error) {
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if err != nil {
		return "", err
	}
	if int64(len(data)) > limit {
		return "", fmt.Errorf("%s is larger than the limit of %d bytes: check that it is the right file", path, limit)
	}
	text, err := Clean(data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// Clean decodes UTF-16 that has a byte order mark, drops byte order marks, and ends every line with \n.
func Clean(data []byte) (string, error) {
	data, _, err := transform.Bytes(textunicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", fmt.Errorf("it cannot be decoded (%w): save it as UTF-8", err)
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return "", errors.New("it is not text: save it as UTF-8")
	}
	// Concatenated files have a byte order mark in the middle, and DOS ends a file with Ctrl-Z.
	text := strings.NewReplacer("\ufeff", "", "\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(string(data))
	return strings.TrimSuffix(text, "\x1a"), nil
}

// Lines yields the number and the trimmed text of each line that is neither empty nor a # comment.
func Lines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.Lines(text) {
			number++
			line = strings.TrimSpace(line)
			if line != "" && line[0] != '#' && !yield(number, line) {
				return
			}
		}
	}
}

// Word splits a trimmed line after its first word.
func Word(line string) (word, rest string) {
	end := strings.IndexFunc(line, unicode.IsSpace)
	if end < 0 {
		return line, ""
	}
	return line[:end], strings.TrimSpace(line[end:])
}
