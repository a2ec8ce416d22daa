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
	// readRetryDelay is how long the relay waits after it has failed to read the ledger.
	readRetryDelay = 5 * time.Second
)

func (g *Gateway) relay(ctx context.Context, position relayPosition) {
	g.Ledger.Release(position.ticket)
	for ctx.Err() == nil {
		changed, before := g.Ledger.Changed(), position
		var retry <-chan time.Time
		if err := g.relayNext(ctx, &position); err != nil {
			g.Log.Error("cannot read the ledger: its events and results wait until it can be read", "error", err)
			changed, retry = nil, time.After(readRetryDelay)
		} else if position != before {
			continue
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-retry:
		}
	}
}

// relayNext relays all the events so far, and then one batch of results. That order ensures that a client that has
// received its result finds the change in any replay that it then starts.
func (g *Gateway) relayNext(ctx context.Context, position *relayPosition) error {
	settled := g.Ledger.Seq() // The results of these events are among those read next, unless that is a full batch.
	results, err := g.Ledger.Results(position.ticket, relayBatch)
	if err != nil {
		return err
	}
	for i := range results {
		g.service.checkRetry(ctx, &results[i])
	}
	end := g.Ledger.Seq()
	for ctx.Err() == nil {
		g.skipMissingEvents(position)
		events, err := g.Ledger.Events(position.seq, relayBatch)
		if err != nil {
			return err
		}
		if len(events) == 0 || events[len(events)-1].Seq >= end {
			g.deliver(position, events, results)
			break
		}
		g.deliver(position, events, nil)
	}
	if len(results) < relayBatch {
		g.Ledger.ReleaseEvents(min(settled, position.seq))
	}
	return nil
}

// skipMissingEvents moves the relay past the events before a snapshot that the ledger has taken. Pruning alone leaves no
// gap, since it waits for the relay.
func (g *Gateway) skipMissingEvents(position *relayPosition) {
	missing := g.Ledger.PrunedTo()
	if position.seq >= missing {
		return
	}
	if position.seq > 0 {
		g.Log.Warn("the ledger went on from a snapshot, so subscribers will not get the events before it", "from", position.seq+1, "to", missing)
	}
	g.Store.Update(func(batch *store.Batch) {
		position.seq = missing
		g.savePosition(batch, position)
	})
}

func (g *Gateway) savePosition(batch *store.Batch, position *relayPosition) {
	batch.Set(position.key(), position.encode())
	g.relayed = *position
	g.progress.advance(position.seq)
}

func (g *Gateway) deliver(position *relayPosition, events []query.Record, results []ledger.Outcome) {
	if len(events) == 0 && len(results) == 0 {
		return
	}
	g.Store.Throttle()
	g.Store.Update(func(batch *store.Batch) {
		for i := range events {
			g.deliverEvent(batch, &events[i])
			position.seq = events[i].Seq
		}
		for i := range results {
			g.deliverResult(batch, &results[i])
			position.ticket = results[i].Ticket
		}
		g.savePosition(batch, position)
		if len(results) > 0 {
			ticket := position.ticket
			batch.AfterSync(func() { g.Ledger.Release(ticket) })
			g.journalBackpressure.Remove(g.journalBackpressure.Used())
		}
	})
}

func (g *Gateway) deliverEvent(batch *store.Batch, r *query.Record) {
	if g.subscribers.events > 0 {
		g.broker.Inject(batch, assetMessage(r, eventsTopic(r.Asset), r.Event))
	}
	if g.subscribers.states > 0 {
		g.broker.Inject(batch, assetMessage(r, stateTopic(r.Asset), r.State))
	}
	g.service.resolveAliases(r)
	for _, m := range g.subscribers.askMessages(r) {
		g.broker.Inject(batch, m)
	}
}

func (g *Gateway) deliverResult(batch *store.Batch, result *ledger.Outcome) {
	to, err := decodeReturnAddress(result.Reply)
	if err != nil {
		g.Log.Error("an op's result cannot be delivered: its return address is unreadable", "op_id", result.OpID, "error", err)
		return
	}
	g.broker.Respond(batch, &to.client, to.message(result.JSON()))
}
