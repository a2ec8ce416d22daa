package gateway

// This file takes ops in.

import (
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/store"
)

// Publish journals an op in the batch that its acknowledgement waits for.
func (h handler) Publish(tx *store.Tx, m *mqtt.Message) *mqtt.Refusal {
	to, refusal := h.returnAddressOf(m)
	if refusal != nil {
		return h.refuse(tx, to, "", refusal)
	}
	prepared, refusal := h.prepare(m, to)
	if refusal == nil {
		_, refusal = h.Ledger.Submit(tx, prepared)
	}
	if refusal != nil {
		return h.refuse(tx, to, prepared.OpID, refusal)
	}
	return nil
}

// Gauge paces publishers by the ledger's blocks while the journal is crowded.
func (h handler) Gauge(_ *store.Tx, now mqtt.Millis) *mqtt.Gauge {
	if h.Ledger.Crowded() {
		h.journal.Add(1, now)
	}
	return &h.journal
}

func (g *Gateway) prepare(m *mqtt.Message, to returnAddress) (ledger.Prepared, *op.Refusal) {
	root, asset, last := levels(m.Topic)
	name := op.Name(last)
	switch {
	case root != assetRoot, last == "events", last == "state":
		return ledger.Prepared{}, op.Refuse(op.Forbidden, "only the ledger writes this topic: publish an op to $asset/ID/OP")
	case !name.OnAsset():
		return ledger.Prepared{}, op.Refuse(op.Invalid, "publish an op to $asset/ID/OP, where OP is one of %v", op.AssetOps())
	}
	prepared, refusal := g.Ledger.Prepare(ledger.Request{
		Op: name, Subject: asset, Body: m.Payload, Reply: to.encode(),
		User: m.From.User, Admin: name == op.Reassign && g.Admin(m.From),
	})
	if m.Retain {
		refusal = op.Refuse(op.Invalid, "an op cannot be retained: publish it without the retain flag")
	}
	if m.Fence != nil {
		refusal = op.Refuse(op.Invalid, "an op cannot be fenced, since every member sees the ledger: publish it without a fence")
	}
	return prepared, refusal
}

// refuse answers an op that was not journalled, both in the acknowledgement and where its result was to go.
func (g *Gateway) refuse(tx *store.Tx, to returnAddress, opID string, why *op.Refusal) *mqtt.Refusal {
	result := ledger.Outcome{Code: why.Code, Detail: why.Detail, OpID: opID}.JSON()
	refusal := mqtt.Refuse(reasonFor(why.Code), mqtt.Cause(why.Code), "%s", why.Detail)
	if to.topic == "" {
		refusal.Reply = result
	} else {
		g.Broker.Inject(tx, to.message(result))
	}
	return refusal
}

func reasonFor(code op.Code) packet.Reason {
	switch code {
	case op.Unauthenticated, op.Forbidden:
		return packet.NotAuthorized
	case op.Overloaded:
		return packet.QuotaExceeded // The only one that makes a 3.1.1 client send the op again.
	case op.Invalid:
		return packet.PayloadFormatInvalid
	default:
		return packet.ImplementationError
	}
}
