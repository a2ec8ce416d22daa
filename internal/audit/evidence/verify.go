package evidence

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/siglog"
)

// Why an export proves nothing. Errors of package siglog come too.
var (
	ErrMalformed   = errors.New("the export is damaged or cut short: export it again")
	ErrUnanchored  = errors.New("no record in the export is anchored, so it rests on the node's word alone: export it again once the ledger has a quorum")
	ErrRewritten   = errors.New("the trail is not the one that was anchored in the ledger")
	ErrMissing     = errors.New("anchored records are missing, as they are after a lost disk or a restored backup")
	ErrUnknownFile = errors.New("not a signed audit export that this Waybill reads")
)

// verifier follows an export from front to back.
type verifier struct {
	format int
	report Report
	codec  *trail.Codec
	prove  func(receipt []byte) (Proof, error)
	sum    hash.Hash

	proven bool
	id     siglog.ID
	head   siglog.Position
	link   string    // what the epoch's Meta must be: the last hash of the one before
	start  op.Anchor // the place before the first entry held
	latest time.Time // of the last record

	anchor  *op.Anchored // the last one read
	matched bool         // it names an entry that is held
	earlier bool         // one named a place before the first entry held
	missing error        // the first that named an entry which is not
}

// Verify reads an export to its end, in constant memory. prove checks the receipt in it against a genesis file.
// With ErrMissing there may be a report too, on the records that are there.
func Verify(file io.Reader, prove func(receipt []byte) (Proof, error)) (*Report, error) {
	codec, err := trail.NewCodec()
	if err != nil {
		return nil, err
	}
	v := &verifier{codec: codec, prove: prove, sum: sha256.New(), report: Report{Crashes: []Crash{}}}
	in := bufio.NewReader(file)
	if v.format, err = readHeading(in); err != nil {
		return nil, err
	}
	var content bytes.Buffer
	for before := byte(0); ; {
		kind, err := readFrame(in, &content)
		if err != nil {
			return nil, err
		}
		if kind == frameEnd {
			if _, err := in.ReadByte(); !errors.Is(err, io.EOF) {
				return nil, ErrMalformed
			}
			return v.finish(content.Bytes())
		}
		v.sum.Write(frameHeader(kind, content.Len()))
		v.sum.Write(content.Bytes())
		if err := v.checkFrame(before, kind, content.Bytes()); err != nil {
			return nil, err
		}
		before = kind
	}
}

func readHeading(in *bufio.Reader) (format int, err error) {
	line, _ := in.ReadSlice('\n')
	if _, err := fmt.Sscanf(string(line), Heading+"%d", &format); err != nil || string(line) != fmt.Sprintf("%s%d\n", Heading, format) {
		return 0, ErrUnknownFile
	}
	return format, canon.CheckFormat("the export", format, Format)
}

// readFrame lets content grow only as far as there are bytes to fill it.
func readFrame(in *bufio.Reader, content *bytes.Buffer) (kind byte, err error) {
	header, err := in.Peek(1 + binary.MaxVarintLen32)
	if err != nil {
		return 0, fmt.Errorf("%w (%w)", ErrMalformed, err)
	}
	kind = header[0]
	size, n := binary.Uvarint(header[1:])
	if n <= 0 || size > maxFrame || len(frameHeader(kind, int(size))) != 1+n {
		return 0, ErrMalformed
	}
	_, _ = in.Discard(1 + n) // It has been read.
	content.Reset()
	if _, err := io.CopyN(content, in, int64(size)); err != nil {
		return 0, fmt.Errorf("%w (%w)", ErrMalformed, err)
	}
	return kind, nil
}

func (v *verifier) checkFrame(before, kind byte, content []byte) (err error) {
	epochs := len(v.report.Epochs)
	switch {
	case kind == frameReceipt && before == 0:
		v.report.Proof, err = v.prove(content)
		v.proven = err == nil
		return err
	case kind == frameEpoch:
		return v.checkEpoch(content)
	case kind == frameGap && before == frameEpoch && epochs == 1:
		gap, err := siglog.VerifyGap(v.id, content)
		v.head, v.start.Seq, v.report.Trimmed = gap.Last.Position, gap.Last.Seq, gap.Last.Records
		return err
	case kind == frameEntry && epochs > 0:
		if err := v.checkEntry(content); err != nil {
			return fmt.Errorf("after record %d: %w", v.head.Records, err)
		}
		return nil
	case kind == frameAnchor && epochs > 0:
		return v.checkAnchor(content)
	case kind == framePerson && len(content) > trail.SecretSize:
		return nil // A token binds its person, so a wrong row matches none.
	}
	return ErrMalformed
}

func (v *verifier) checkEpoch(content []byte) error {
	r := record.NewReader(content)
	id := siglog.ReadID(&r)
	switch first := len(v.report.Epochs) == 0; {
	case r.End() != nil || !first && (id.Epoch <= v.id.Epoch || v.head.Seq == 0):
		return ErrMalformed
	case first:
		v.start.Epoch = id.Epoch
	default:
		v.link = string(v.head.Hash[:])
	}
	v.id, v.head = id, siglog.Position{Records: v.head.Records}
	v.report.Epochs = append(v.report.Epochs, Epoch{Epoch: id.Epoch, Network: id.Network, Key: op.PublicKey(id.Producer).String()})
	return nil
}

func (v *verifier) checkEntry(content []byte) error {
	e, err := siglog.Verify(v.id, content)
	if err != nil {
		return err
	}
	if v.head.Seq == 0 && v.link == "" {
		v.report.Trimmed = e.First() - 1
	}
	link, root := SplitMeta(e.Meta)
	if v.link != "" && (link != v.link || e.First() != v.head.Records+1) {
		return siglog.ErrChain
	}
	if err := e.Follows(v.head); err != nil {
		return err
	}
	block, err := v.codec.Decode(e.Body, e.First(), e.Records)
	if err != nil {
		return err
	}
	if root != nil {
		if actual, err := v.codec.Root(e.Body); err != nil || v.format == 1 || actual != *root {
			return fmt.Errorf("%w: an entry's root is not that of its records", ErrRewritten)
		}
	}
	v.head = e.Position
	v.count(block)
	return nil
}

func (v *verifier) count(block *trail.Block) {
	epoch := &v.report.Epochs[len(v.report.Epochs)-1]
	for i := range block.Runs {
		run := &block.Runs[i]
		at := run.Time.Time()
		if restored := run.Like.Reason == trail.Restored; run.Like.Action == trail.Note && (restored || run.Like.Reason == trail.Crashed) {
			v.report.Crashes = append(v.report.Crashes, Crash{Seq: run.Seq, Since: v.latest, Until: at, Restored: restored})
		}
		if run.Like.Action == trail.Note && run.Like.Reason == trail.Trimmed {
			v.report.PushedOut += run.Like.Count
		}
		if epoch.Records == 0 {
			epoch.Since = at
		}
		epoch.Records, epoch.Until, v.latest = epoch.Records+run.Len, at, at
	}
}

func (v *verifier) checkAnchor(content []byte) error {
	var a op.Anchored
	r := record.NewReader(content)
	copy(a.Before[:], r.Take(sha256.Size))
	a.Epoch, a.Seq = r.Uint64(), r.Uint64()
	copy(a.Hash[:], r.Take(sha256.Size))
	if r.End() != nil {
		return ErrMalformed
	}
	trimmed := a.Compare(v.start) <= 0
	if v.anchor == nil && !trimmed && a.Before != (op.Hash{}) || v.anchor != nil && a.Before != v.anchor.Chain(v.anchor.Before) {
		return fmt.Errorf("%w: the export leaves out an anchor", ErrRewritten)
	}
	here := a.Epoch == v.id.Epoch && a.Seq == v.head.Seq
	v.earlier = v.earlier || trimmed
	v.anchor, v.matched = &a, here && !trimmed
	switch {
	case here && a.Hash != op.Hash(v.head.Hash):
		return fmt.Errorf("%w: a record after %d, up to %d, has been changed, removed or moved",
			ErrRewritten, max(v.report.AnchoredTo, v.report.Trimmed), v.head.Records)
	case v.matched:
		v.report.Anchors++
		v.report.AnchoredTo = v.head.Records
	case !trimmed && v.missing == nil:
		v.missing = fmt.Errorf("%w: they came after record %d", ErrMissing, v.head.Records)
	}
	return nil
}

func (v *verifier) finish(signature []byte) (*Report, error) {
	if v.earlier && v.report.Trimmed == 0 {
		v.missing = fmt.Errorf("%w: an earlier trail was anchored, and this one starts again from record 1", ErrMissing)
	}
	last := &v.report.Anchor
	switch {
	case len(v.report.Epochs) == 0 || !ed25519.Verify(v.id.Producer[:], v.sum.Sum([]byte(endDomain)), signature):
		return nil, fmt.Errorf("%w (%w)", ErrMalformed, siglog.ErrSignature)
	case !v.proven:
		return nil, ErrUnanchored
	case v.anchor == nil || v.anchor.Anchor != last.Anchor || v.anchor.Before != last.Before:
		return nil, fmt.Errorf("%w: its anchors are not those of the receipt", ErrRewritten)
	case !v.matched:
		return nil, cmp.Or(v.missing, ErrUnanchored)
	case op.PublicKey(v.id.Producer) != last.Key || v.id.Network != v.report.Network:
		return nil, fmt.Errorf("%w: it is not signed with the key that %s had at its last anchor", ErrRewritten, last.Node)
	}
	v.report.Last, v.report.Unanchored = v.head.Records, v.head.Records-v.report.AnchoredTo
	return &v.report, v.missing
}
