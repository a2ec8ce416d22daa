// Package evidence checks the receipt of one message, and writes and checks a signed export: a node's whole audit trail,
// with proof from the ledger.
//
//	file      "waybill audit trail 2\n", then frames
//	frame     kind (1 byte), length (uvarint), content
//	'R'       the ledger's receipt for the node's last anchor; first, if there is one
//	'L'       a siglog.ID: an epoch begins
//	'G'       a siglog.Gap: the first epoch's front was trimmed
//	'E'       a siglog.Entry
//	'A'       an anchor, after the entry that it names: before (32 bytes), epoch and seq (8 bytes each), hash (32 bytes)
//	'P'       a person whom the entries name and who is not forgotten: secret (16 bytes), name. Version 1 has none.
//	'Z'       the node's signature of "waybill audit export", a zero byte, and the SHA-256 of all frames before; last
//
// Every anchor since the last one trimmed is there, so a node cannot hide a changed past behind a newer anchor.
package evidence

import (
	"bufio"
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"io"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/siglog"
)

const (
	// Heading is what the file starts with in every version.
	Heading = "waybill audit trail "
	// Format follows it, and then a line feed.
	Format = 2

	endDomain = "waybill audit export\x00"
	maxFrame  = 256 << 20
)

const (
	frameReceipt = 'R'
	frameEpoch   = 'L'
	frameGap     = 'G'
	frameEntry   = 'E'
	frameAnchor  = 'A'
	framePerson  = 'P'
	frameEnd     = 'Z'
)

// Writer streams an export. After an error it writes nothing more.
type Writer struct {
	out *bufio.Writer
	sum hash.Hash
	err error
}

// NewWriter starts an export. receipt is nil if nothing has been anchored.
func NewWriter(out io.Writer, receipt []byte) *Writer {
	w := &Writer{out: bufio.NewWriter(out), sum: sha256.New()}
	_, w.err = fmt.Fprintf(w.out, "%s%d\n", Heading, Format)
	if receipt != nil {
		w.frame(frameReceipt, receipt)
	}
	return w
}

func frameHeader(kind byte, size int) []byte { return binary.AppendUvarint([]byte{kind}, uint64(size)) }

func (w *Writer) frame(kind byte, content []byte) {
	for _, part := range [...][]byte{frameHeader(kind, len(content)), content} {
		w.sum.Write(part)
		_, w.err = w.out.Write(part) // The buffer keeps the first error.
	}
}

// Epoch begins an epoch.
func (w *Writer) Epoch(id siglog.ID) { w.frame(frameEpoch, id.Append(nil)) }

// Gap says what was trimmed.
func (w *Writer) Gap(gap *siglog.Gap) { w.frame(frameGap, gap.Append(nil)) }

// Entry adds an entry.
func (w *Writer) Entry(e *siglog.Entry) { w.frame(frameEntry, e.Raw) }

// Anchor adds an anchor.
func (w *Writer) Anchor(a *op.Anchored) {
	b := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(bytes.Clone(a.Before[:]), a.Epoch), a.Seq)
	w.frame(frameAnchor, append(b, a.Hash[:]...))
}

// Person adds a row of the table of people.
func (w *Writer) Person(p *trail.Person) {
	w.frame(framePerson, append(bytes.Clone(p.Secret), p.Name...))
}

// Err is the first error so far.
func (w *Writer) Err() error { return w.err }

// Close signs the export with the key of its last epoch.
func (w *Writer) Close(key ed25519.PrivateKey) error {
	w.frame(frameEnd, ed25519.Sign(key, w.sum.Sum([]byte(endDomain))))
	return w.out.Flush()
}
