package audit

// This file proves one message without the rest of the trail.

import (
	"context"
	"errors"
	"fmt"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/audit/evidence"
	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

// Errors of Receipt, besides trail.ErrNoRoot.
var (
	ErrNoRecord = errors.New("this node has no record of the message")
	ErrNoAnchor = errors.New("no anchor follows the record closely in its epoch")
)

// SetEvidence chooses the topics whose payloads get a salted digest from now on.
func (r *Recorder) SetEvidence(filters []string) {
	if len(filters) == 0 {
		r.evidence.Store(nil)
	} else {
		r.evidence.Store(&filters)
	}
}

// Receipt proves the first record of a message, and the later ones that the same anchor covers. It anchors the trail if
// it must, and waits for the ledger until ctx ends.
func (r *Recorder) Receipt(ctx context.Context, ledger Ledger, id mqtt.MessageID) (*evidence.MessageReceipt, error) {
	receipt := &evidence.MessageReceipt{Format: evidence.MessageFormat, Kind: evidence.MessageKind, Message: id.String()}
	var first, anchor op.Anchor
	err := r.search(ctx, query.Scope{Terms: []trail.Term{trail.MessageTerm(id)}}, func(s *summary) error {
		at := op.Anchor{Epoch: s.epoch, Seq: s.seq}
		if len(receipt.Records) > 0 && (at.Compare(anchor) > 0 || len(receipt.Records) == evidence.MaxExcerpts) {
			return errStopSearch
		}
		excerpts, err := r.excerpts(s, id, evidence.MaxExcerpts-len(receipt.Records))
		if err == nil && len(excerpts) > 0 && len(receipt.Records) == 0 {
			first = at
			anchor, err = r.anchorAfter(ctx, ledger, at)
		}
		receipt.Records = append(receipt.Records, excerpts...)
		return err
	})
	switch {
	case err != nil && !errors.Is(err, errStopSearch):
		return nil, err
	case len(receipt.Records) == 0:
		return nil, ErrNoRecord
	}
	log := r.logOf(first.Epoch)
	if log == nil {
		return nil, ErrNoRecord
	}
	receipt.Log = log.ID().Append(nil)
	for seq := first.Seq; seq <= anchor.Seq; seq++ {
		seal, err := log.Seal(seq)
		if err != nil {
			return nil, fmt.Errorf("cannot read entry %d of the trail: %w", seq, err)
		}
		receipt.Seals = seal.Append(receipt.Seals)
	}
	receipt.Anchor, err = ledger.Receipt(ctx, anchor)
	return receipt, err
}

func (r *Recorder) excerpts(s *summary, id mqtt.MessageID, limit int) ([]trail.Excerpt, error) {
	entry, err := r.entry(s)
	if err != nil || entry == nil {
		return nil, err
	}
	return r.codec.Excerpts(entry.Body, id, limit)
}

// anchorAfter returns the first anchor that covers an entry. An early one leaves the node the least time
// to rewrite the entry.
func (r *Recorder) anchorAfter(ctx context.Context, ledger Ledger, entry op.Anchor) (op.Anchor, error) {
	last, err := ledger.Last()
	if err == nil && last.Compare(entry) < 0 {
		err = r.anchor(ctx, ledger)
	}
	if err != nil {
		return op.Anchor{}, err
	}
	for a, err := range ledger.All() {
		if err != nil {
			return op.Anchor{}, err
		}
		if a.Epoch == entry.Epoch && a.Seq >= entry.Seq && a.Seq-entry.Seq < evidence.MaxSeals {
			return a.Anchor, nil
		}
	}
	return op.Anchor{}, ErrNoAnchor
}

// logOf returns the log of an epoch, or nil if that has been trimmed.
func (r *Recorder) logOf(epoch uint64) *logstore.Log {
	for _, log := range r.logs.All() {
		if log.ID().Epoch == epoch {
			return log
		}
	}
	return nil
}
