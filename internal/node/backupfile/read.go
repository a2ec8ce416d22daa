package backupfile

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/internal/store"
)

// Reader reads a backup once, from its front.
type Reader struct {
	Header Header

	frames     *frameReader
	content    *bufio.Reader
	key, value []byte
}

// NewReader reads as far as the Header.
func NewReader(file io.Reader) (*Reader, error) {
	in := bufio.NewReader(file)
	if err := readFirstLine(in); err != nil {
		return nil, err
	}
	frames, err := newFrameReader(in)
	if err != nil {
		return nil, err
	}
	r := &Reader{frames: frames, content: bufio.NewReader(frames)}
	encoded, err := r.bytes(nil, maxHeaderBytes)
	if err != nil {
		return nil, err
	}
	// A newer header may not fit ours, but it has still given its format.
	err = json.Unmarshal(encoded, &r.Header)
	if format := r.Header.StoreFormat; format > store.FormatVersion {
		return nil, fmt.Errorf("%w (%.40q, with stores of format %d; this one reads up to %d)", ErrTooNew, r.Header.Version, format, store.FormatVersion)
	}
	if err != nil {
		return nil, damaged("its header is malformed")
	}
	return r, nil
}

func readFirstLine(in *bufio.Reader) error {
	line, err := in.ReadSlice('\n')
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return err
	}
	rest, ours := strings.CutPrefix(string(line), Heading)
	number, _ := strconv.Atoi(strings.TrimSuffix(rest, "\n"))
	switch {
	case string(line) == firstLine:
		return nil
	case !ours:
		return ErrNotABackup
	case number > version:
		return fmt.Errorf("%w (backup format %d; this one reads up to %d)", ErrTooNew, number, version)
	}
	return damaged("its first line is malformed")
}

// Sections passes each section to take, which must read its rows once. It returns nil only if the file is whole.
func (r *Reader) Sections(take func(Section, store.Rows) error) error {
	for want := Broker; ; want++ {
		got, err := r.content.ReadByte()
		if want == Audit && Section(got) == Files {
			want = Files
		}
		switch {
		case errors.Is(r.frames.err, io.EOF) && err != nil && want >= Audit:
			return nil
		case err != nil:
			return r.failure()
		case Section(got) != want || want > Files:
			return damaged("section %d is out of place", got)
		}
		if err := take(want, r.rows); err != nil {
			return err
		}
	}
}

// Check reads a whole backup, and keeps only its Header.
func Check(file io.Reader) (*Header, error) {
	r, err := NewReader(file)
	if err != nil {
		return nil, err
	}
	return &r.Header, r.Sections(func(_ Section, rows store.Rows) error {
		return rows(func(_, _ []byte) error { return nil })
	})
}

func (r *Reader) rows(visit func(key, value []byte) error) (err error) {
	for {
		if r.key, err = r.bytes(r.key, maxKeyBytes); err != nil || len(r.key) == 0 {
			return err
		}
		if r.value, err = r.bytes(r.value, maxValueBytes); err != nil {
			return err
		}
		if err := visit(r.key, r.value); err != nil {
			return err
		}
	}
}

// bytes reuses buffer, and grows it only as bytes arrive. What it returns is never nil.
func (r *Reader) bytes(buffer []byte, limit uint64) ([]byte, error) {
	size, err := binary.ReadUvarint(r.content)
	if err != nil || size > limit {
		return nil, r.failure()
	}
	for buffer = slices.Grow(buffer[:0], 1); len(buffer) < int(size); {
		have, more := len(buffer), min(int(size)-len(buffer), frameBytes)
		buffer = slices.Grow(buffer, more)[:have+more]
		if _, err := io.ReadFull(r.content, buffer[have:]); err != nil {
			return nil, r.failure()
		}
	}
	return buffer, nil
}

// failure is why the content could not be read on.
func (r *Reader) failure() error {
	if err := r.frames.err; err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return damaged("its content is malformed")
}
