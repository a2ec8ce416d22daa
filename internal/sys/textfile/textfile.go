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
)

// Read returns the text of a file of at most limit bytes, as Clean leaves it.
func Read(path string, limit int64) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return ReadFrom(f, path, limit)
}

// ReadFrom is Read for a file that is open already.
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
	if bytes.HasPrefix(data, []byte{0xff, 0xfe}) || bytes.HasPrefix(data, []byte{0xfe, 0xff}) {
		var err error
		if data, err = textunicode.UTF16(textunicode.LittleEndian, textunicode.ExpectBOM).NewDecoder().Bytes(data); err != nil {
			return "", fmt.Errorf("its UTF-16 is broken (%w): save it as UTF-8", err)
		}
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return "", errors.New("it is not text: save it as UTF-8")
	}
	// Files that were joined have a mark in the middle. DOS ends a file with ^Z.
	text := strings.NewReplacer("\ufeff", "", "\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(string(data))
	return strings.TrimSuffix(text, "\x1a"), nil
}

// Lines yields the number and the trimmed text of each line that is neither empty nor a # comment.
func Lines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.Lines(text) {
			number++
			if line = strings.TrimSpace(line); line != "" && line[0] != '#' && !yield(number, line) {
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
