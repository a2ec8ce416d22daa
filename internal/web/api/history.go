package api

// This file serves an asset's past versions and states, and the revisions of models.

import (
	"net/http"

	"github.com/waybill-broker/waybill/internal/gateway"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/web/call"
)

func (h *handlers) listVersions(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	page, err := pageParams(r)
	if err != nil {
		return err
	}
	return h.assetList().serve(w, r, page, func(page gateway.Page) (query.List, error) {
		return h.service.AssetVersions(caller.Principal, r.PathValue("id"), page)
	})
}

func (h *handlers) listStates(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	page, err := pageParams(r)
	if err != nil {
		return err
	}
	changes, err := h.service.AssetStates(caller.Principal, r.PathValue("id"), page)
	if err != nil {
		return err
	}
	return call.JSON(w, http.StatusOK, call.NewList(changes.Items, changes.Next))
}

func (h *handlers) getModel(w http.ResponseWriter, r *http.Request, _ *call.Caller) error {
	revision, err := countParam(r, "revision")
	if err != nil {
		return err
	}
	model, err := h.service.Model(r.PathValue("type"), revision)
	if err != nil {
		return err
	}
	return call.JSON(w, http.StatusOK, model)
}
