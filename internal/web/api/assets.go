package api

// This file serves assets and their receipts.

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/gateway"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/web/call"
)

func (h *handlers) getAsset(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	version, versionErr := versionParam(r)
	at, atErr := call.TimeParam(r, "at")
	err := cmp.Or(versionErr, atErr)
	if err != nil {
		return err
	}
	id := r.PathValue("id")
	var record query.Record
	switch {
	case version != 0 && !at.IsZero():
		err = op.Refuse(op.Invalid, "give version or at, not both")
	case version != 0:
		record, err = h.service.AssetVersion(caller.Principal, id, version)
	case !at.IsZero():
		record, err = h.service.AssetAt(caller.Principal, id, op.TimeOf(at))
	default:
		record, err = h.service.Asset(caller.Principal, id)
	}
	if err != nil {
		return err
	}
	return writeRawJSON(w, http.StatusOK, record.State)
}

func (h *handlers) listAssets(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	page, pageErr := pageParams(r)
	within, withinErr := call.WithinParam(r, h.atlas)
	closed, closedErr := boolParam(r, "closed")
	if err := cmp.Or(pageErr, withinErr, closedErr); err != nil {
		return err
	}
	params := r.URL.Query()
	filter := query.Filter{
		IDPrefix: params.Get("prefix"), Type: params.Get("type"), State: params.Get("state"), Holder: params.Get("holder"),
		OfferedTo: params.Get("offered_to"), Hash: params.Get("hash"), Data: map[string]string{}, Within: within,
		Parent: params.Get("parent"), Closed: closed,
	}
	for name := range params {
		if field, ok := strings.CutPrefix(name, dataPrefix); ok {
			filter.Data[field] = params.Get(name)
		}
	}
	return h.assetList().serve(w, r, page, func(page gateway.Page) (query.List, error) {
		return h.service.ListAssets(caller.Principal, filter, page)
	})
}

func (h *handlers) getReceipt(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	version, versionErr := versionParam(r)
	wait, waitErr := waitParam(r)
	way, wayErr := boolParam(r, "way")
	err := cmp.Or(versionErr, waitErr, wayErr)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), wait)
	defer cancel()
	var proof *receipt.Receipt
	if version != 0 {
		proof, err = h.service.EventReceipt(ctx, caller.Principal, r.PathValue("id"), version)
	} else {
		proof, err = h.service.StateReceipt(ctx, caller.Principal, r.PathValue("id"))
	}
	if err == nil && way != nil && *way {
		err = h.service.AddWay(ctx, caller.Principal, proof)
	}
	if err != nil {
		return unavailableIfUnsigned(ctx, err)
	}
	if r.URL.Query().Has("disclose") {
		err = h.service.Disclose(ctx, caller.Principal, proof, r.URL.Query().Get("disclose"))
	}
	if err != nil {
		return unavailableIfMissing(err)
	}
	return call.JSON(w, http.StatusOK, proof)
}
