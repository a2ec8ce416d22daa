// Package backup saves the backup that a node sends, and makes a node's directory from one.
package backup

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/node/backupfile"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

// Summary says what a backup is of.
type Summary struct {
	Node    string    `json:"node"`
	Member  string    `json:"member"`
	Network string    `json:"network"`
	Taken   time.Time `json:"taken"`
	Height  int64     `json:"height"`
	Seq     uint64    `json:"seq"`
	Bytes   int64     `json:"bytes"`
}

// checked is a backup that has been read to its end.
type checked struct {
	Summary
	header  *backupfile.Header
	card    op.Card
	genesis op.Genesis
}

func check(from *countingReader) (c checked, err error) {
	if c.header, err = backupfile.Check(from); err != nil {
		return c, err
	}
	if c.card, err = op.ParseCard(c.header.Card); err != nil {
		return c, err
	}
	if c.genesis, err = op.ParseGenesis(c.header.Genesis); err != nil {
		return c, err
	}
	c.Summary = Summary{c.card.Node, c.card.Member, c.genesis.Network, c.header.Taken, c.header.Height, c.header.Seq, from.read}
	return c, nil
}

// countingReader counts what is read. An error from seen, if that is set, ends the reading.
type countingReader struct {
	from io.Reader
	seen func(read int64) error
	read int64
}

func (m *countingReader) Read(p []byte) (int, error) {
	n, err := m.from.Read(p)
	m.read += int64(n)
	if err == nil && m.seen != nil {
		err = m.seen(m.read)
	}
	return n, err
}

// Source asks a node for a backup.
type Source func() (io.ReadCloser, error)

// Copy passes a backup on, and fails unless it is whole.
func Copy(to io.Writer, source Source) (Summary, error) {
	from, err := source()
	if err != nil {
		return Summary{}, err
	}
	defer from.Close()
	c, err := check(&countingReader{from: io.TeeReader(from, to)})
	switch {
	case errors.Is(err, backupfile.ErrTooNew):
		err = fmt.Errorf("the node's backup is %w: take it with the node's own binary", err)
	case errors.As(err, new(*fs.PathError)):
		err = fmt.Errorf("cannot save the backup: %w", err)
	case err != nil:
		err = fmt.Errorf("the backup is incomplete (%w): see the node's log, and try again", err)
	}
	return c.Summary, err
}

// Save is Copy to a file for its owner alone, which appears only once it is whole and on disk.
func Save(path string, source Source) (summary Summary, err error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if err := checkReplaceable(path); err != nil {
		return summary, err
	}
	started := false
	err = durable.Replace(path, func(file *os.File) error {
		started = true
		summary, err = Copy(file, source)
		return err
	})
	if failed := new(fs.PathError); !started && errors.As(err, &failed) {
		err = fmt.Errorf("cannot write in %s (%w): name a file in a directory that you may write in", filepath.Dir(path), failed.Err)
	}
	return summary, err
}

// checkReplaceable keeps a mistyped name from overwriting a key or a config.
func checkReplaceable(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return nil // Writing will tell if it is for another reason than that there is none.
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file: name the file to write, or - for standard output", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	front, err := io.ReadAll(io.LimitReader(file, int64(len(backupfile.Heading))))
	if err == nil && len(front) > 0 && string(front) != backupfile.Heading {
		err = fmt.Errorf("%s exists and is not a backup, so it is not replaced: choose another name", path)
	}
	return err
}
