package machine

import (
	"math"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/machine/asset"
	"github.com/waybill-broker/waybill/internal/ledger/machine/parse"
)

// rules1 is what the first release runs. Nothing here, and nothing that it leads to, may change.
func rules1() *Rules {
	vote := adminOp((*run).vote, "expel").with(cardFields("admit")...)
	vote.uncapped = true
	// A change of nodes carries its own authority, the member's signature.
	node := adminOp((*run).changeNode, "network", "member", "serial", "remove", "signature").with(cardFields("add")...).with(cardFields("rekey")...)
	node.uncapped, node.adminOnly = true, false

	return &Rules{
		version: 1,
		ops: map[op.Name]*opRule{
			op.Create:   assetOp(asset.Create, "type", "data", "state", "location"),
			op.Update:   assetOp(asset.Update, "data", "state", "location", "confirm_by", "expires"),
			op.Offer:    assetOp(asset.Offer, "to", "expires", "lease"),
			op.Accept:   assetOp(asset.Accept),
			op.Decline:  assetOp(asset.Decline),
			op.Withdraw: assetOp(asset.Withdraw),
			op.Confirm:  assetOp(asset.Confirm),
			op.Reassign: assetOp(asset.Reassign, "to"),
			op.Close:    assetOp(asset.Close),

			Register: adminOp((*run).register, "key", "services"),
			Revoke:   adminOp((*run).revoke),
			PutModel: adminOp((*run).putModel, "type", "schema", "initial",
				"transitions", "transitions.from", "transitions.to", "transitions.by", "transitions.confirm_by"),
			AnchorLog:  adminOp((*run).anchor, "epoch", "seq", "hash"),
			CastVote:   vote,
			ChangeNode: node,
			Ready:      {run: (*run).ready, adminOnly: true, uncapped: true},
		},
		syntax: parse.Syntax{MaxBodyBytes: 64 << 10, MaxSignedBytes: 96 << 10, MaxDepth: 32, MaxAddressees: 64},
		limits: limits{blockWork: 32 << 20, expiries: 1000, dataBytes: 128 << 10, services: 64, validators: math.MaxInt},
		costs:  costs{signature: 16 << 10, schemaStep: 16, putModel: 1 << 20},
	}
}
