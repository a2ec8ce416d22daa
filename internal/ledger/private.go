package ledger

// This file holds what packages private and forget need of the ledger.

import (
	"context"

	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

// ErasedAt is the seq of the last event that erased a series, or 0.
func (l *Ledger) ErasedAt(w row.PrivateSeries) (uint64, error) {
	return state.Read(l.state, func(v state.View) (uint64, error) { return row.Number(v.Get(w.Key())), nil })
}

// Unsettled is the ticket of the first op that may still take effect. Those before it have all their events.
func (l *Ledger) Unsettled() Ticket { return l.journal.First() }

// PurgeResults removes from the disk the released results, whose reply addresses name clients and users.
func (l *Ledger) PurgeResults(ctx context.Context) error {
	l.results.mu.Lock()
	released := l.results.released
	l.results.mu.Unlock()
	return l.state.Purge(ctx, row.Results.Key(), released.Next().Append(row.Results.Key()))
}
