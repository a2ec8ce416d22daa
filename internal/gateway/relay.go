package gateway

// This file carries committed events and results from the ledger's log into the broker.

import (
	"context"
	"time"

	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	// relayBatch bounds how long the relay holds the broker's lock.
	relayBatch = 512
	// readRetry is the pause after the ledger could not be read.
	readRetry = 5 * time.Second
)

func (g *Gateway) relay(ctx context.Context, at position) {
	g.Ledger.Release(at.ticket)
	for ctx.Err() == nil {
		changed, before := g.Ledger.Changed(), at
		var retry <-chan time.Time
		if err := g.relayNext(ctx, &at); err != nil {
			g.Log.Error("cannot read the ledger: its events and results wait until it can be read", "error", err)
			changed, retry = nil, time.After(readRetry)
		} else if at != before {
			continue
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-retry:
		}
	}
}

// relayNext relays a batch of results, and before them all the events so far. So a client that has its result
// finds the change in any replay that it then starts.
func (g *Gateway) relayNext(ctx context.Context, at *position) error {
	results, err := g.Ledger.Results(at.ticket, relayBatch)
	if err != nil {
		return err
	}
	for end := g.Ledger.Seq(); ctx.Err() == nil; {
		events, err := g.Ledger.Events(at.seq, relayBatch)
		if err != nil {
			return err
		}
		if len(events) == 0 || events[len(events)-1].Seq >= end {
			g.deliver(at, events, results)
			break
		}
		g.deliver(at, events, nil)
	}
	return nil
}

func (g *Gateway) deliver(at *position, events []query.Record, results []ledger.Outcome) {
	if len(events) == 0 && len(results) == 0 {
		return
	}
	g.Store.Throttle()
	g.Store.Update(func(tx *store.Tx) {
		for i := range events {
			g.deliverEvent(tx, &events[i])
			at.seq = events[i].Seq
		}
		for i := range results {
			g.deliverResult(tx, &results[i])
			at.ticket = results[i].Ticket
		}
		tx.Set(at.key(), at.encode())
		if ticket := at.ticket; len(results) > 0 {
			tx.AfterSync(func() { g.Ledger.Release(ticket) })
			g.journal.Remove(g.journal.Used())
		}
		g.relayed = *at
		g.progress.advance(at.seq)
	})
}

func (g *Gateway) deliverEvent(tx *store.Tx, r *query.Record) {
	if g.listeners.events > 0 {
		g.Broker.Inject(tx, about(r, EventsTopic(r.Asset), r.Event))
	}
	if g.listeners.states > 0 {
		g.Broker.Inject(tx, about(r, StateTopic(r.Asset), r.State))
	}
	for _, m := range g.listeners.asks(r) {
		g.Broker.Inject(tx, m)
	}
}

func (g *Gateway) deliverResult(tx *store.Tx, result *ledger.Outcome) {
	to, err := decodeReturnAddress(result.Reply)
	if err != nil {
		g.Log.Error("an op's result cannot be delivered: its return address is unreadable", "op_id", result.OpID, "error", err)
		return
	}
	g.Broker.Inject(tx, to.message(result.JSON()))
}
