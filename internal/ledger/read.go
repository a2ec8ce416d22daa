package ledger

// Queries and receipts. They see only what is on disk. Their errors are an *op.Refusal, or the store's.

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/ledger/comet"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

// Events is the next few events that this node has after a seq, or none if there are no more yet. It is how the ledger
// is followed. The first has a later seq than after+1 if those between are pruned.
func (l *Ledger) Events(after uint64, limit int) ([]query.Record, error) {
	list, err := l.KeptEvents(query.EventFilter{}, after, limit)
	return list.Items, err
}

// KeptEvents is ListEvents for a follower that passes over what is pruned.
func (l *Ledger) KeptEvents(f query.EventFilter, after uint64, limit int) (query.List, error) {
	return state.Read(l.state, func(v state.View) (query.List, error) {
		pruned, _ := row.LastPruned(v)
		return query.Events(v, f, query.Page{After: strconv.FormatUint(max(after, pruned), 10), Limit: limit})
	})
}

// ListEvents lists events in order. With an asset in the filter, that is its history.
func (l *Ledger) ListEvents(f query.EventFilter, p query.Page) (query.List, error) {
	return state.Read(l.state, func(v state.View) (query.List, error) { return query.Events(v, f, p) })
}

// Asset is an asset's latest record.
func (l *Ledger) Asset(id string) (query.Record, error) {
	return state.Read(l.state, func(v state.View) (query.Record, error) { return query.Asset(v, id) })
}

// AssetVersion is the record of the event that made a version.
func (l *Ledger) AssetVersion(id string, version uint64) (query.Record, error) {
	return state.Read(l.state, func(v state.View) (query.Record, error) { return query.AssetVersion(v, id, version) })
}

// AssetAt is an asset's last record at or before a time.
func (l *Ledger) AssetAt(id string, t op.Time) (query.Record, error) {
	return state.Read(l.state, func(v state.View) (query.Record, error) { return query.AssetAt(v, id, t) })
}

// Assets lists assets' latest records by id.
func (l *Ledger) Assets(f query.Filter, p query.Page) (query.List, error) {
	return state.Read(l.state, func(v state.View) (query.List, error) { return query.Assets(v, f, p) })
}

// AssetVersions lists the records of an asset's versions, oldest first.
func (l *Ledger) AssetVersions(id string, p query.Page) (query.List, error) {
	return state.Read(l.state, func(v state.View) (query.List, error) { return query.Versions(v, id, p) })
}

// AssetStates lists the versions at which an asset's state changed, oldest first.
func (l *Ledger) AssetStates(id string, p query.Page) (query.StateChanges, error) {
	return state.Read(l.state, func(v state.View) (query.StateChanges, error) { return query.States(v, id, p) })
}

// AssetClusters counts the assets in an area, in clusters.
func (l *Ledger) AssetClusters(q query.ClusterQuery) (query.Clusters, error) {
	return state.Read(l.state, func(v state.View) (query.Clusters, error) { return query.AssetClusters(v, q), nil })
}

// OpenAsks lists in order the events that still ask exactly this addressee to act, or anyone if it is empty.
func (l *Ledger) OpenAsks(to op.Addressee, after uint64, limit int) ([]query.Record, error) {
	return state.Read(l.state, func(v state.View) ([]query.Record, error) { return query.OpenAsks(v, to, after, limit), nil })
}

// Actors lists the registered actors.
func (l *Ledger) Actors() ([]op.ActorInfo, error) {
	return state.Read(l.state, func(v state.View) ([]op.ActorInfo, error) { return query.Actors(v), nil })
}

// Actor finds a registered actor.
func (l *Ledger) Actor(actor op.Actor) (op.ActorInfo, error) {
	return state.Read(l.state, func(v state.View) (op.ActorInfo, error) { return query.Actor(v, actor) })
}

// Models lists the latest revision of each model.
func (l *Ledger) Models() ([]op.ModelInfo, error) {
	return state.Read(l.state, func(v state.View) ([]op.ModelInfo, error) { return query.Models(v), nil })
}

// Model finds one revision of a type's model, or with 0 the latest.
func (l *Ledger) Model(assetType string, revision uint64) (op.ModelInfo, error) {
	return state.Read(l.state, func(v state.View) (op.ModelInfo, error) { return query.Model(v, assetType, revision) })
}

// Anchors lists at most limit of a node's anchors, in order, from the one after a place.
func (l *Ledger) Anchors(node string, after op.Anchor, limit int) ([]op.Anchored, error) {
	return state.Read(l.state, func(v state.View) ([]op.Anchored, error) { return query.Anchors(v, node, after, limit), nil })
}

// LastAnchor is the last anchor of a node's audit log, or zero.
func (l *Ledger) LastAnchor(node string) (op.Anchored, error) {
	last, err := state.Read(l.state, func(v state.View) (*op.Anchored, error) {
		return row.GetJSON[op.Anchored](v, row.AnchorTips.Key().Name(node)), nil
	})
	if last == nil {
		return op.Anchored{}, err
	}
	return *last, nil
}

// StateReceipt proves an asset's present state, or that there is no such asset.
func (l *Ledger) StateReceipt(ctx context.Context, id string) (*receipt.Receipt, error) {
	return l.receipt(ctx, func(v state.View) (query.Proof, error) { return query.ProveState(v, id) })
}

// EventReceipt proves the event that made a version of an asset.
func (l *Ledger) EventReceipt(ctx context.Context, id string, version uint64) (*receipt.Receipt, error) {
	return l.receipt(ctx, func(v state.View) (query.Proof, error) { return query.ProveEvent(v, id, version) })
}

// AnchorReceipt proves an anchor, and the key that its node had.
func (l *Ledger) AnchorReceipt(ctx context.Context, node string, epoch, seq uint64) (*receipt.Receipt, error) {
	return l.receipt(ctx, func(v state.View) (query.Proof, error) { return query.ProveAnchor(v, node, epoch, seq) })
}

func (l *Ledger) receipt(ctx context.Context, prove func(state.View) (query.Proof, error)) (*receipt.Receipt, error) {
	proof, err := state.Read(l.state, prove)
	if err != nil {
		return nil, err
	}
	if proof.Block, err = l.blockThatProves(ctx, proof); err != nil {
		return nil, err
	}
	for _, height := range proof.ValidatorChanges {
		if height < proof.Block.Height {
			block, err := l.engine.Block(height)
			if err != nil {
				return nil, err
			}
			proof.Changes = append(proof.Changes, block)
		}
	}
	return proof.Receipt, nil
}

// blockThatProves finds a header with the proof's app hash. That is the header of the proof's own block if the
// block changed nothing, and otherwise that of the next, which consensus commits at once.
func (l *Ledger) blockThatProves(ctx context.Context, proof query.Proof) (receipt.Block, error) {
	for {
		changed := l.Changed()
		for _, height := range []int64{proof.Height, proof.Height + 1} {
			block, err := l.engine.Block(height)
			if err == nil && block.AppHash == proof.Commitment.Hash() || err != nil && !errors.Is(err, comet.ErrNoBlock) {
				return block, err
			}
		}
		select {
		case <-changed:
		case <-time.After(pollInterval): // The engine may be starting.
		case <-l.ctx.Done():
			return receipt.Block{}, context.Canceled
		case <-ctx.Done():
			return receipt.Block{}, fmt.Errorf("a receipt needs the next block, and so a quorum: %w", ctx.Err())
		}
	}
}
