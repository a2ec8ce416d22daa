package ledger

// Atomic batches. A batch is one item in the journal and one entry in a pack, so nothing can come between its ops.

import (
	"context"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/store"
)

// DoAtomic is Do for ops on assets that must all take effect, or none. If one is refused, the others have the code
// op.Aborted. Its error is an *op.Refusal if the batch as a whole cannot be taken.
func (l *Ledger) DoAtomic(ctx context.Context, ops ...Prepared) ([]Outcome, error) {
	batch := Prepared{Op: machine.Atomic, countsAgainstCap: true}
	entries := make([][]byte, len(ops))
	for i, p := range ops {
		entries[i], batch.item.RetryKey = p.item.Entry, append(batch.item.RetryKey, p.item.RetryKey...)
	}
	batch.Stage = func(b *store.Batch, ticket Ticket) {
		for _, p := range ops {
			if p.Stage != nil {
				p.Stage(b, ticket)
			}
		}
	}
	var refusal *op.Refusal
	if batch.item.Entry, refusal = machine.RulesOf(l.state.Head().Rules).Batch(entries); refusal != nil {
		return nil, refusal
	}
	whole, err := l.Do(ctx, batch)
	switch {
	case whole == nil:
		return nil, err
	case whole[0].batch != nil:
		return whole[0].batch, nil
	case !whole[0].Waiting:
		return nil, whole[0].Err()
	}
	outcomes := make([]Outcome, len(ops))
	for i, p := range ops {
		outcomes[i] = Outcome{Ticket: whole[0].Ticket, Waiting: true, OpID: p.OpID}
	}
	return outcomes, err
}
