package private

// The ledger takes an op with a known op_id for a retry whatever its digests, since each try has salts of its own.
// This file finds out whether the content was the same.

import (
	"bytes"
	"context"
	"io"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger"
)

// Conflicts reports whether the op with a ticket, which the ledger has answered with an event, had other content than the
// op that made this event. It is false if the node holds only one of the two.
func (v *Vault) Conflicts(ctx context.Context, ticket ledger.Ticket, event []byte) (conflicts bool, err error) {
	if !bytes.Contains(event, []byte(`,"op_id":`)) {
		return false, nil
	}
	err = v.eachEntry(event, func(first Ref, p op.Private) error {
		return v.scan(tableStaged, first.appendSeries(nil), func(key []byte, staged *Item) (err error) {
			if !conflicts && staged.Digest != first.Digest && ledger.ParseTicket(key[len(key)-ticketSize:]) == ticket {
				conflicts, err = v.differs(ctx, staged, first, p.Seq)
			}
			return err
		})
	})
	return conflicts, err
}

func (v *Vault) differs(ctx context.Context, staged *Item, first Ref, seq uint64) (bool, error) {
	original, err := v.Lookup(ctx, first, seq)
	if err != nil || !original.HasContent() {
		return false, err
	}
	if first.Kind == Value {
		return !bytes.Equal(original.Content, staged.Content), nil
	}
	file, err := v.Open(staged)
	if err != nil {
		return false, err
	}
	defer file.Close()
	digest := op.NewFileDigest(original.Salt)
	_, err = io.Copy(digest, file)
	return err == nil && op.Hash(digest.Sum(nil)) != first.Digest, err
}
