// Package backupfile is the format of a backup. Writing and reading one take memory for a frame and a row.
//
//	file      "waybill backup 1\n", frames, and a last frame of size 0
//	frame     size (4 bytes, big-endian), that many bytes of Zstandard, sum (32 bytes)
//	sum       SHA-256 of the sum before, the size and those bytes; before the first is that of the first line
//
// Each frame unpacks to at most 1 MiB. Joined, they are:
//
//	content   the Header as JSON (bytes), then sections
//	section   its Section (1 byte), rows, and a 0
//	row       key (bytes, not empty), value (bytes)
//
// Bytes stand behind their length, a uvarint. Sections come in the order of their numbers, and only the audit trail
// and the files may be missing. A backup with files has stores of format 2, so the first release refuses it.
// The sums show damage, not who wrote the file.
package backupfile

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// Heading is how a backup of any version begins.
const Heading = "waybill backup "

const (
	version   = 1
	firstLine = Heading + "1\n"

	maxHeaderBytes = 64 << 20
	maxKeyBytes    = 16 << 20
	maxValueBytes  = 1<<31 - 1 // a queue's value holds all the messages of one commit
)

// Errors of reading.
var (
	ErrNotABackup = errors.New("not a Waybill backup")
	ErrDamaged    = errors.New("damaged")
	ErrTooNew     = store.ErrTooNew
)

// Header says what a backup is of, and holds the node's public files.
type Header struct {
	Taken       time.Time `json:"taken"`   // all that was acknowledged before this is in the backup
	Version     string    `json:"version"` // of the Waybill that took it
	StoreFormat int       `json:"store_format"`
	Height      int64     `json:"height"`
	Seq         uint64    `json:"seq"`
	Nodes       []Node    `json:"nodes"`              // the directory at that height
	Links       []string  `json:"links,omitempty"`    // the networks that were linked at that height, or before
	Replicas    int       `json:"replicas,omitempty"` // how many the node had

	Card    []byte   `json:"card"`
	Genesis []byte   `json:"genesis"`
	Config  []byte   `json:"config"` // nil if the node has no file
	Seeds   []string `json:"seeds"`
}

// Node is what a restore needs to know of one in the directory.
type Node struct {
	Name      string       `json:"name"`
	Key       op.PublicKey `json:"key"`
	Mesh      string       `json:"mesh"`
	Validator bool         `json:"validator"`
}

// NodesOf lists a directory.
func NodesOf(d *op.Directory) (nodes []Node) {
	for _, n := range d.Nodes {
		nodes = append(nodes, Node{n.Name, n.Key, n.Mesh, n.Power > 0})
	}
	return nodes
}

// Section is one store.
type Section byte

// The sections.
const (
	Broker Section = iota + 1 // with the mesh and the journal of ops
	LedgerState
	LedgerBlocks
	Audit
	Files // see package private
)

// Write writes a backup of these stores, which are the sections in order. One that is nil is left out.
func Write(out io.Writer, header *Header, sections ...store.Rows) error {
	encoded, err := json.Marshal(header)
	if err != nil {
		return err
	}
	w, err := newFrameWriter(out)
	if err != nil {
		return err
	}
	if err := w.write(record.AppendBytes(nil, encoded)); err != nil {
		return err
	}
	for i, rows := range sections {
		if rows == nil {
			continue
		}
		if err := writeSection(w, Broker+Section(i), rows); err != nil {
			return err
		}
	}
	return w.close()
}

func writeSection(w *frameWriter, section Section, rows store.Rows) error {
	if err := w.write([]byte{byte(section)}); err != nil {
		return err
	}
	var front []byte
	err := rows(func(key, value []byte) error {
		front = binary.AppendUvarint(record.AppendBytes(front[:0], key), uint64(len(value)))
		return w.write(front, value)
	})
	if err != nil {
		return err
	}
	return w.write([]byte{0})
}
