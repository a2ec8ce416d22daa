package ledger

// This file returns the outcomes of this node's ops: to the callers of Do, and through Results for the ops that have a
// reply address.

import (
	"bytes"
	"sync"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/state"
	"github.com/waybill-broker/waybill/internal/ledger/submit"
	"github.com/waybill-broker/waybill/internal/record"
)

const (
	// releaseEvery is how many results are deleted at once, so that range deletions stay rare.
	releaseEvery    = 4096
	maxResultsBytes = 4 << 20
)

// Outcome is what became of one of this node's ops.
type Outcome struct {
	Ticket  Ticket
	Reply   []byte
	Waiting bool    // it is in the journal, and the rest is yet to come
	Code    op.Code // "" if it succeeded
	Detail  string
	OpID    string
	Event   []byte // JSON; nil for an op on the directory, or if the event has been pruned

	batch []Outcome // for an atomic batch, those of its ops
}

// Err is nil, or the *op.Refusal.
func (o Outcome) Err() error {
	return op.Result{OK: o.Code == "", Code: o.Code, Detail: o.Detail}.Err()
}

// JSON is the outcome as an op.Result.
func (o Outcome) JSON() []byte {
	b := append(make([]byte, 0, 64+len(o.Event)+len(o.Detail)), `{"ok":`...)
	switch {
	case o.Event != nil:
		return append(append(append(b, `true,"event":`...), o.Event...), '}')
	case o.Code == "":
		b = append(b, "true"...)
	default:
		b = canon.AppendString(append(canon.AppendString(append(b, `false,"code":`...), o.Code), `,"detail":`...), o.Detail)
	}
	if o.OpID != "" {
		b = canon.AppendString(append(b, `,"op_id":`...), o.OpID)
	}
	return append(b, '}')
}

func outcomeOf(r row.Reader, ticket Ticket, v row.Verdict) Outcome {
	o := Outcome{Ticket: ticket, Code: v.Code, Detail: v.Detail, OpID: v.OpID}
	if v.Seq != 0 {
		found, _ := row.FindRecord(r, v.Seq)
		o.Event = row.FullEvent(r, &found)
	}
	return o
}

// waiter is a call of Do. The lock of results guards it.
type waiter struct {
	outcomes []Outcome
	pending  map[Ticket]int // the indexes of the outcomes that are yet to come
	done     chan struct{}
}

// results is the comet.Observer that picks this node's own ops out of each block.
type results struct {
	ledger *Ledger
	kept   int // since the last deletion

	mu       sync.Mutex
	waiters  map[Ticket]*waiter
	released Ticket
}

func (r *results) addWaiter(w *waiter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for ticket := range w.pending {
		r.waiters[ticket] = w
	}
	if len(w.pending) == 0 {
		close(w.done)
	}
}

// removeWaiter ends a wait, and returns how many outcomes were yet to come.
func (r *results) removeWaiter(w *waiter) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	for ticket := range w.pending {
		delete(r.waiters, ticket)
	}
	return len(w.pending)
}

func (r *results) ownPacks(b *state.Batch) (own []machine.PackResult) {
	for _, result := range b.Packs {
		if result.Node == r.ledger.opt.Identity.Card.Node {
			own = append(own, result)
		}
	}
	return own
}

// Applied stores each result beside its reply address, in the block's own batch. The journal still has the
// address, because it is trimmed only after that batch is on disk.
func (r *results) Applied(b *state.Batch) error {
	if r.kept >= releaseEvery {
		r.mu.Lock()
		b.Drop(row.Results.Key(), r.released.Next().Append(row.Results.Key()))
		r.mu.Unlock()
		r.kept = 0
	}
	for _, result := range r.ownPacks(b) {
		first := Ticket{Epoch: result.Epoch, N: result.First}
		err := r.ledger.journal.Read(first, first.N+uint64(len(result.Verdicts)), func(t Ticket, item submit.Item) bool {
			if len(item.Reply) > 0 {
				b.Set(t.Append(row.Results.Key()), result.Verdicts[t.N-first.N].Append(record.AppendBytes(nil, item.Reply)))
				r.kept++
			}
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Committed gives the waiting calls of Do their outcomes.
func (r *results) Committed(b *state.Batch) {
	for _, result := range r.ownPacks(b) {
		if result.Incomplete {
			r.ledger.sender.Resend()
		}
		for i, verdict := range result.Verdicts {
			r.answer(b, Ticket{Epoch: result.Epoch, N: result.First + uint64(i)}, verdict, result.Batches[i])
		}
	}
}

func (r *results) answer(b *state.Batch, ticket Ticket, verdict row.Verdict, batch []row.Verdict) {
	r.mu.Lock()
	w := r.waiters[ticket]
	r.mu.Unlock()
	if w == nil {
		return
	}
	outcome := outcomeOf(b, ticket, verdict) // A retry's event is read from disk, so not under the lock.
	for _, v := range batch {
		outcome.batch = append(outcome.batch, outcomeOf(b, ticket, v))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiters[ticket] == nil {
		return
	}
	w.outcomes[w.pending[ticket]] = outcome
	delete(r.waiters, ticket)
	delete(w.pending, ticket)
	if len(w.pending) == 0 {
		close(w.done)
	}
}

// Results lists in order the durable outcomes, after a ticket, of the ops that had a reply address.
func (l *Ledger) Results(after Ticket, limit int) ([]Outcome, error) {
	return state.Read(l.state, func(v state.View) (outcomes []Outcome, _ error) {
		size := 0
		v.Scan(row.Results.Key(), after.Next().Append(nil), func(ticket, value []byte) bool {
			in := record.NewReader(value)
			reply := bytes.Clone(in.Bytes())
			o := outcomeOf(v, ParseTicket(ticket), row.ReadVerdict(&in))
			if err := in.End(); err != nil {
				v.Fail(row.Results.Key().Bytes(ticket), err)
			}
			o.Reply = reply
			outcomes, size = append(outcomes, o), size+len(reply)+len(o.Event)
			return len(outcomes) < limit && size < maxResultsBytes
		})
		return outcomes, nil
	})
}

// Release lets the results up to a ticket be deleted. It does not wait.
func (l *Ledger) Release(upTo Ticket) {
	l.results.mu.Lock()
	defer l.results.mu.Unlock()
	l.results.released = upTo
}

// Outcome finds an op by its op_id, if it waits in this node's journal or was committed within the last day.
func (l *Ledger) Outcome(actor op.Actor, opID string) (o Outcome, found bool, err error) {
	// The journal is read first: an op leaves it only after it is in the state.
	key := row.RetryKey(actor, opID)
	ticket, waiting, err := l.journal.Find(key)
	if err != nil {
		return o, false, err
	}
	o, err = state.Read(l.state, func(v state.View) (Outcome, error) {
		var retry row.Retry
		retry, found = row.GetRetry(v, key, v.Time)
		if !found || waiting && retry.Code == op.Aborted { // An op that was aborted may have been sent again.
			return Outcome{Ticket: ticket, Waiting: waiting, OpID: opID}, nil
		}
		retry.OpID = opID // A snapshot does not carry it.
		return outcomeOf(v, Ticket{}, retry.Verdict), nil
	})
	if err == nil && !found && !waiting {
		return l.outcomeOfVote(key, opID)
	}
	return o, true, err
}
