package api

// This file serves the assets in an area, in clusters for a map.

import (
	"net/http"
	"strconv"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/web/call"
)

func (h *handlers) getAssetClusters(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	within, err := call.WithinParam(r, h.atlas)
	if err != nil {
		return err
	}
	if within == nil {
		return op.Refuse(op.Invalid, "within is missing: give the area, such as circle:52.52,13.405,500")
	}
	text := r.URL.Query().Get("spacing")
	spacing, err := strconv.ParseFloat(text, 64)
	inRange := spacing > 0 && spacing <= geo.MaxRadius
	if err != nil || !inRange {
		return op.Refuse(op.Invalid, "spacing is %s: it must be the width of a cluster in metres, above 0 and at most %d", canon.Quote(text), geo.MaxRadius)
	}
	clusters, err := h.service.AssetClusters(caller.Principal, within, spacing)
	if err != nil {
		return err
	}
	return call.JSON(w, http.StatusOK, clusters)
}
