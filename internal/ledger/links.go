package ledger

// What this node serves to linked networks, and the receipts that lead through them.

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

const (
	// pulseInterval is the least time between two blocks that this node makes only because a fresh header was asked for.
	pulseInterval = time.Second
	// maxWayCrossings bounds the requests that one receipt causes.
	maxWayCrossings = 100
)

// LinkProofs is what this network has for another. It waits for up to r.Wait until that includes a packet, a change of
// validators or a header from r.Since, and then for the block that proves it until ctx ends.
func (l *Ledger) LinkProofs(ctx context.Context, r client.ProofRequest) ([]receipt.LinkProof, error) {
	prove := func(v state.View) (query.LinkProofs, error) { return query.ProveLink(v, r) }
	proofs, err := state.Read(l.state, prove)
	if err == nil && len(proofs.ValidatorChanges) == 0 && l.awaitNewProof(ctx, r, proofs.Height) {
		proofs, err = state.Read(l.state, prove)
	}
	if err != nil {
		return nil, err
	}
	block, err := l.blockThatProves(ctx, proofs.Proof)
	if err != nil {
		return nil, err
	}
	return proofs.WithHeaders(block, l.engine.Block)
}

// awaitNewProof reports whether the ledger is past a height when the wait ends.
func (l *Ledger) awaitNewProof(ctx context.Context, r client.ProofRequest, height int64) bool {
	ctx, cancel := context.WithTimeout(ctx, r.Wait)
	defer cancel()
	// Waiting packets end the loop at once, but a relayer that cannot accept them still needs the header that it asked for.
	if r.Since > l.state.Head().Time && r.Wait > 0 {
		l.pulse(ctx, r.Since)
	}
	for {
		head := l.state.Head()
		link := head.Link(r.Network)
		if link != nil && link.Sent > r.After || r.Since != 0 && head.Time >= r.Since || ctx.Err() != nil {
			return head.Height > height
		}
		var again <-chan time.Time
		if r.Since != 0 {
			again = time.After(pollInterval)
			l.pulse(ctx, r.Since)
		}
		select {
		case <-ctx.Done():
		case <-head.Replaced:
		case <-again:
		}
	}
}

// pulse has an idle ledger make a block, once a time has come. An op that waits already will do that anyway.
func (l *Ledger) pulse(ctx context.Context, due op.Time) {
	now, last := time.Now(), l.lastPulse.Load()
	if op.TimeOf(now) < due || l.journal.Len() > 0 || last != nil && now.Sub(*last) < pulseInterval {
		return
	}
	if l.lastPulse.CompareAndSwap(last, &now) {
		_ = l.do(ctx, machine.Pulse, nil) // The ledger's time says whether it worked.
	}
}

// LinkVotes lists the open votes to link or unlink.
func (l *Ledger) LinkVotes() []op.OpenVote {
	now := op.TimeOf(time.Now())
	return slices.DeleteFunc(slices.Clone(l.state.Head().LinkVotes), func(open op.OpenVote) bool { return open.Expires <= now })
}

// ExportReceipt proves the event that exported an asset to a network, with the asset's way until then.
func (l *Ledger) ExportReceipt(ctx context.Context, network, id string, version uint64) (*receipt.Receipt, error) {
	var a op.Asset
	record, err := l.AssetVersion(id, version)
	switch refusal := op.RefusalOf(err); {
	case err != nil && (refusal == nil || refusal.Code == op.Pruned):
		return nil, err
	case err != nil || json.Unmarshal(record.State, &a) != nil || a.Export == nil || a.Export.Network != network:
		return nil, op.Refuse(op.NotFound, "version %d of %s was not exported to %s", version, canon.Quote(id), network)
	}
	r, err := l.EventReceipt(ctx, id, version)
	if err != nil {
		return nil, err
	}
	return r, l.AddWay(ctx, r)
}

// AddWay gives one of this node's receipts the proofs of each crossing that brought its asset here. It asks the network
// that the asset came from, which asks the one before. What they answer is checked by whoever verifies the receipt.
func (l *Ledger) AddWay(ctx context.Context, r *receipt.Receipt) error {
	from, err := l.originIn(r)
	if err != nil || from == nil {
		return err
	}
	if from.Crossings > maxWayCrossings {
		return op.Refuse(op.TooLarge, "the asset has crossed %d times, and a receipt holds at most %d crossings", from.Crossings, maxWayCrossings)
	}
	arrival, err := l.EventReceipt(ctx, r.Asset, from.Arrived)
	if err != nil {
		return err
	}
	var departure *receipt.Receipt
	err = errors.New("this node has no --via for it")
	for _, c := range l.relayers.clientsOf(from.Network) {
		if departure, err = c.ExportReceipt(ctx, l.opt.Identity.Genesis.Network, from.Asset, from.Version); err == nil {
			break
		}
	}
	if err != nil {
		return op.Refuse(op.Unreachable, "the network %s did not prove its part of the way (%.500v): ask a node that relays for it, or leave the way out", from.Network, err)
	}
	r.Way, departure.Way = departure.Way, nil
	r.Way = append(r.Way, *departure, *arrival)
	return nil
}

// originIn is where the asset in one of this node's receipts had last come from, or nil.
func (l *Ledger) originIn(r *receipt.Receipt) (*op.Origin, error) {
	text := r.State
	if r.Event != nil {
		var event op.Event
		if err := json.Unmarshal(r.Event, &event); err != nil {
			return nil, err
		}
		record, err := l.AssetVersion(event.Asset, event.Version)
		if err != nil {
			return nil, err
		}
		text = record.State
	}
	if text == nil {
		return nil, nil
	}
	var a op.Asset
	err := json.Unmarshal(text, &a)
	return a.Origin, err
}
