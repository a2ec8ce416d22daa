package gateway

// This file holds the service's methods that read assets and their receipts.

import (
	"context"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/ledger/query"
)

// Asset returns an asset's latest record.
func (s *Service) Asset(who *auth.Principal, id string) (query.Record, error) {
	if err := authorizeRead(who, id, stateTopic); err != nil {
		return query.Record{}, err
	}
	return s.newViewer(who).asset(s.ledger.Asset(id))
}

// AssetVersion returns the record of one version of an asset.
func (s *Service) AssetVersion(who *auth.Principal, id string, version uint64) (query.Record, error) {
	if err := authorizeRead(who, id, stateTopic); err != nil {
		return query.Record{}, err
	}
	return s.newViewer(who).asset(s.ledger.AssetVersion(id, version))
}

// AssetAt returns an asset's last record at or before a time.
func (s *Service) AssetAt(who *auth.Principal, id string, at op.Time) (query.Record, error) {
	if err := authorizeRead(who, id, stateTopic); err != nil {
		return query.Record{}, err
	}
	return s.newViewer(who).asset(s.ledger.AssetAt(id, at))
}

// Page selects part of a list.
type Page struct {
	After string // the Next of the previous page, or "" for the first
	Limit int
}

// readableOnly returns the ledger's form of the page, which skips the records whose topic the caller may not read.
func (p Page) readableOnly(who *auth.Principal, topicOf func(asset string) string) query.Page {
	return query.Page{After: p.After, Limit: p.Limit, Keep: func(r *query.Record) bool { return who.CanRead(topicOf(r.Asset)) }}
}

// ListAssets returns the latest records of the assets that match a filter and that the caller may read, by id.
func (s *Service) ListAssets(who *auth.Principal, filter query.Filter, page Page) (query.List, error) {
	filter.Holder, filter.OfferedTo = s.toAlias(filter.Holder), s.toAlias(filter.OfferedTo)
	return s.newViewer(who).assets(s.ledger.Assets(filter, page.readableOnly(who, stateTopic)))
}

// AssetVersions returns the records of an asset's versions, oldest first.
func (s *Service) AssetVersions(who *auth.Principal, id string, page Page) (query.List, error) {
	if err := authorizeRead(who, id, stateTopic); err != nil {
		return query.List{}, err
	}
	return s.newViewer(who).assets(s.ledger.AssetVersions(id, query.Page{After: page.After, Limit: page.Limit}))
}

// AssetStates returns the versions at which an asset's state changed, oldest first.
func (s *Service) AssetStates(who *auth.Principal, id string, page Page) (query.StateChanges, error) {
	if err := authorizeRead(who, id, stateTopic); err != nil {
		return query.StateChanges{}, err
	}
	return s.ledger.AssetStates(id, query.Page{After: page.After, Limit: page.Limit})
}

// AssetClusters counts the assets inside a fence that the caller may read, in clusters of about spacing metres.
func (s *Service) AssetClusters(who *auth.Principal, within *geo.Fence, spacing float64) (query.Clusters, error) {
	mayRead := func(id string) bool { return who.CanRead(stateTopic(id)) }
	return s.ledger.AssetClusters(query.ClusterQuery{Within: within, Spacing: spacing, Keep: mayRead})
}

// StateReceipt proves an asset's present state, or that there is no such asset. It waits until the block that proves
// it has been signed, or until ctx ends.
func (s *Service) StateReceipt(ctx context.Context, who *auth.Principal, id string) (*receipt.Receipt, error) {
	if err := authorizeRead(who, id, stateTopic); err != nil {
		return nil, err
	}
	return s.ledger.StateReceipt(ctx, id)
}

// EventReceipt proves the event that made a version of an asset. It waits as StateReceipt does.
func (s *Service) EventReceipt(ctx context.Context, who *auth.Principal, id string, version uint64) (*receipt.Receipt, error) {
	if err := authorizeRead(who, id, eventsTopic); err != nil {
		return nil, err
	}
	return s.ledger.EventReceipt(ctx, id, version)
}
