package gateway

// This file translates a PUBLISH to $asset/ID/OP into a request to the service, and a refusal back into MQTT.

import (
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/store"
)

// Publish writes an op to the journal, in the batch that the message's acknowledgement waits for. While the journal
// is over half full, it slows publishers to the pace of the ledger's blocks.
func (h handler) Publish(batch *store.Batch, who *auth.Principal, m *mqtt.Message, now mqtt.Millis) (*mqtt.Backpressure, *mqtt.Refusal) {
	to, refusal := returnAddressOf(who, m)
	if refusal != nil {
		return nil, refuse(to, "", refusal)
	}
	authorized, refusal := h.prepare(who, m, to)
	if refusal == nil {
		refusal = h.service.stage(batch, authorized)
	}
	if refusal != nil {
		return nil, refuse(to, authorized.OpID(), refusal)
	}
	if h.Ledger.JournalIsFilling() {
		h.journalBackpressure.Add(1, now)
	}
	return &h.journalBackpressure, nil
}

// prepare parses the op even if the message's flags rule it out, so that the refusal can name its op_id.
func (g *Gateway) prepare(who *auth.Principal, m *mqtt.Message, to returnAddress) (AuthorizedOp, *op.Refusal) {
	root, asset, last := splitTopic(m.Topic)
	name := op.Name(last)
	switch {
	case root != assetRoot, last == "events", last == "state":
		return AuthorizedOp{}, op.Refuse(op.Forbidden, "only the ledger writes this topic: publish an op to $asset/ID/OP")
	case !name.OnAsset():
		return AuthorizedOp{}, op.Refuse(op.Invalid, "publish an op to $asset/ID/OP, where OP is one of %v", op.AssetOps())
	}
	authorized, refusal := g.service.Prepare(who, Request{Op: name, Subject: asset, Body: m.Payload, returnAddress: to.encode()})
	if m.Retain {
		refusal = op.Refuse(op.Invalid, "an op cannot be retained: publish it without the retain flag")
	}
	if m.Fence != nil {
		refusal = op.Refuse(op.Invalid, "an op cannot be fenced, since every member sees the ledger: publish it without a fence")
	}
	return authorized, refusal
}

// refuse reports an op that was not written to the journal, both in the acknowledgement and at its return address.
func refuse(to returnAddress, opID string, why *op.Refusal) *mqtt.Refusal {
	result := ledger.Outcome{Code: why.Code, Detail: why.Detail, OpID: opID}.JSON()
	refusal := mqtt.Refuse(reasonCodeOf(why.Code), mqtt.Cause(why.Code), "%s", why.Detail)
	if to.topic == "" {
		refusal.Reply = result
	} else {
		refusal.Response = to.message(result)
	}
	return refusal
}

func reasonCodeOf(code op.Code) reason.Code {
	switch code {
	case op.Unauthenticated, op.Forbidden:
		return reason.NotAuthorized
	case op.Overloaded:
		return reason.QuotaExceeded // This is the only reason that makes a 3.1.1 client send the op again.
	case op.Invalid:
		return reason.PayloadFormatInvalid
	default:
		return reason.ImplementationError
	}
}
