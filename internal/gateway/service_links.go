package gateway

// This file holds the service's methods for linked networks. A user who may read $link/NETWORK gets all that is
// addressed to that network, and nothing else.

import (
	"context"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/auth"
)

func authorizeLink(who *auth.Principal, network string) error {
	if err := op.CheckName("network", network); err != nil {
		return err
	}
	return authorizeRead(who, network, func(network string) string { return "$link/" + network })
}

// LinkProofs returns what this network has for another. See ledger.Ledger.LinkProofs.
func (s *Service) LinkProofs(ctx context.Context, who *auth.Principal, r client.ProofRequest) ([]receipt.LinkProof, error) {
	if err := authorizeLink(who, r.Network); err != nil {
		return nil, err
	}
	return s.ledger.LinkProofs(ctx, r)
}

// ExportReceipt proves the event that exported an asset to a network, with the asset's way until then.
func (s *Service) ExportReceipt(ctx context.Context, who *auth.Principal, network, id string, version uint64) (*receipt.Receipt, error) {
	if err := authorizeLink(who, network); err != nil {
		return nil, err
	}
	return s.ledger.ExportReceipt(ctx, network, id, version)
}

// AddWay gives a receipt that the caller was given the proofs of its asset's crossings. Those are events.
func (s *Service) AddWay(ctx context.Context, who *auth.Principal, r *receipt.Receipt) error {
	if err := authorizeRead(who, r.Asset, eventsTopic); err != nil {
		return err
	}
	return s.ledger.AddWay(ctx, r)
}

// SetVia says where this node fetches a network's proofs. It takes an admin.
func (s *Service) SetVia(ctx context.Context, who *auth.Principal, network string, via op.Via) error {
	if !who.IsAdmin() {
		return op.Refuse(op.Forbidden, "only an admin may do that: name the user in auth.admins")
	}
	return s.ledger.SetVia(ctx, network, via)
}
