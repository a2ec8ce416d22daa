package machine

import (
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/machine/asset"
	"github.com/waybill-broker/waybill/internal/ledger/machine/parse"
)

// rules2 lists what differs from rules 1. It changes a copy, so rules 1 stays as it is.
func rules2() *Rules {
	rules := rules1()
	rules.version, rules.migrate = 2, (*run).migrateToRules2
	rules.hashesAllState, rules.chargesAllBytes, rules.metersModels, rules.bindsRefusedOps = true, true, true, true
	rules.syntax.JWTClaims, rules.syntax.NoNonCharacters = true, true
	rules.limits.validators, rules.limits.modelWork = 400, 16<<20
	rules.costs.transaction, rules.costs.op, rules.costs.signedOp, rules.costs.freeCompiling = 64, 32, 1<<10, 256<<10

	ops := rules.ops
	ops[CastVote] = adminOp((*run).voteByValidator, ops[CastVote].fields...).with("serial", "signature")
	ops[CastVote].uncapped = true
	ops[ChangeNode].with("new_key", "new_key_signature")

	rules.fullEvents, rules.atomicBatches, rules.ordersEpochs = true, true, true
	ops[op.Create].with("as")
	ops[op.Accept].with("as")
	ops[op.Pack] = assetOp(asset.Pack, "assets")
	ops[op.Unpack] = assetOp(asset.Unpack, "assets")
	ops[op.Create].with(op.PrivateField)
	ops[op.Update].with(op.PrivateField, op.FilesField)
	ops[op.Erase] = assetOp(asset.Erase, op.PrivateField, op.FilesField)
	ops[PutModel].with("transitions.holder", "transitions.fields", "write_once", "close_in",
		"custody", "custody.from", "custody.to", "custody.state", "custody.sets")

	ops[op.Export] = assetOp(asset.Export, "network", parse.SignedNetworkField, "to", "expires")
	ops[CastVote].with("unlink", "link", "link.network", "link.genesis", "link.height", "link.trust")
	ops[Relay], ops[Pulse] = relayRule(), adminOp((*run).pulse)
	return rules
}
