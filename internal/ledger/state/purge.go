package state

import (
	"context"

	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/store"
)

// Purge deletes the rows in [start, end), which belong to this node alone, and removes them from the store's files.
// It must return before Close is called.
func (s *Store) Purge(ctx context.Context, start, end row.Key) error {
	s.db.Update(func(batch *store.Batch) {
		batch.DeleteRange(start, end)
		batch.MarkForPurge(start, end)
	})
	return s.db.Purge(ctx)
}
