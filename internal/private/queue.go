package private

// This file decides when to fetch. A want is an item whose content this node lacks. Each writer has a queue of wants for
// values and one for files, so a member that names content and withholds it delays only its own. New wants go first, and
// those that failed are tried again in rounds.

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	// The pause between two rounds doubles from the first of these to the second.
	minRetryPause = 100 * time.Millisecond
	maxRetryPause = 4 * time.Second
	// After a slow round the pause is retryShare times as long as that took, up to maxSlowRoundPause. So wants that
	// cannot be met take little of the time, however many there are.
	retryShare        = 5
	maxSlowRoundPause = time.Minute
)

type queueID struct {
	kind   Kind
	writer string
}

type queue struct {
	queueID
	started bool // Vault.mu guards it
	wake    chan struct{}
	tried   atomic.Uint64 // the wants up to this seq have had their first try
	late    atomic.Bool   // a want may have been added among those
}

func (v *Vault) queueOf(id queueID) *queue {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.queues[id] == nil {
		v.queues[id] = &queue{queueID: id, wake: make(chan struct{}, 1)}
		signal(v.queueAdded)
	}
	return v.queues[id]
}

func (v *Vault) loadQueues() error {
	return v.opt.Store.ScanPrefix(v.table(tableWants), func(key, _ []byte) (bool, error) {
		id, seq, _ := bytes.Cut(key[len(v.prefix)+1:], []byte{0})
		if len(id) == 0 {
			return false, store.Damaged("the list of missing private values", record.ErrMalformed)
		}
		v.queueOf(queueID{Kind(id[0]), string(id[1:])})
		v.missing.Add(1)
		v.newestWant = max(v.newestWant, row.Number(seq))
		return true, nil
	})
}

// position is a place in a queue: the rest of a want's key. nil is the front.
type position []byte

// nextWants returns the items that fit one request, from after a position, and the position of the last.
func (v *Vault) nextWants(q *queue, after position) (items []*Item, last position, err error) {
	prefix, size := v.wantsPrefix(q.queueID), 0
	err = v.opt.Store.Scan(append(slices.Concat(prefix, after), 0), store.PrefixEnd(prefix), func(key, _ []byte) (bool, error) {
		last = bytes.Clone(key[len(prefix):])
		ref, _ := parseRef(last[min(8, len(last)):]) // A damaged key names no item.
		it, err := v.item(ref)
		if it != nil && !it.HasContent() {
			items = append(items, it)
		}
		size += len(last)
		return size < maxRequestBytes && q.kind == Value, err
	})
	return items, last, err
}

// fetchNext tries the wants after a position. It returns that of the last, or nil if there is none.
func (v *Vault) fetchNext(ctx context.Context, q *queue, after position) (last position, complete bool) {
	items, last, err := v.nextWants(q, after)
	if err == nil && len(items) > 0 {
		err = v.fetch(ctx, items)
	}
	if err != nil && ctx.Err() == nil {
		problem := fmt.Sprintf("of what %s wrote: %v", q.writer, err)
		if old := v.problem.Swap(&problem); old == nil || *old != problem {
			v.opt.Log.Warn("cannot fetch a private value or a file yet, and will try again", "writer", q.writer, "reason", err)
		}
	}
	return last, err == nil
}

func (v *Vault) fetchAll(ctx context.Context, q *queue) {
	var fresh position
	round := retryRound{pause: minRetryPause}
	for ctx.Err() == nil {
		last, complete := v.fetchNext(ctx, q, fresh)
		if last != nil {
			fresh = last
			q.tried.Store(row.Number(last))
			v.notifyWaiters()
		}
		if late := q.late.Swap(false); late || !complete {
			round.schedule()
		}
		if round.due.IsZero() || time.Now().Before(round.due) {
			if last == nil {
				round.wait(ctx, q.wake)
			}
			continue
		}
		began := time.Now()
		round.at, complete = v.fetchNext(ctx, q, round.at)
		round.advance(complete, time.Since(began))
		v.notifyWaiters()
	}
}

// retryRound is a pass over all of a queue's wants.
type retryRound struct {
	due   time.Time // zero if none is needed
	at    position
	again bool // another must follow
	took  time.Duration
	pause time.Duration
}

func (r *retryRound) schedule() {
	if r.due.IsZero() {
		r.due = time.Now().Add(r.pause)
	} else if r.at != nil {
		r.again = true
	}
}

func (r *retryRound) advance(complete bool, took time.Duration) {
	r.again, r.took = r.again || !complete, r.took+took
	switch {
	case r.at != nil:
	case r.again:
		*r = retryRound{due: time.Now().Add(max(r.pause, min(retryShare*r.took, maxSlowRoundPause))), pause: min(2*r.pause, maxRetryPause)}
	default:
		*r = retryRound{pause: minRetryPause}
	}
}

func (r *retryRound) wait(ctx context.Context, wake <-chan struct{}) {
	var due <-chan time.Time
	if !r.due.IsZero() {
		due = time.After(time.Until(r.due))
	}
	select {
	case <-ctx.Done():
	case <-wake:
	case <-due:
	}
}
