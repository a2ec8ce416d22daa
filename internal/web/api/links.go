package api

// This file serves linked networks, and sets where this node fetches their proofs.

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/web/call"
)

const (
	// proofTime is how long a request waits for the block that proves its answer.
	proofTime   = 20 * time.Second
	maxViaBytes = 1 << 20
)

// countParam parses a whole number, which is 0 if it was not given.
func countParam(r *http.Request, name string) (uint64, error) {
	text := cmp.Or(r.URL.Query().Get(name), "0")
	n, err := strconv.ParseUint(text, 10, 62)
	if err != nil {
		return 0, op.Refuse(op.Invalid, "%s is %s: it must be a whole number", name, canon.Quote(text))
	}
	return n, nil
}

// unavailableIfUnsigned turns the end of the wait for a proof's block into a problem.
func unavailableIfUnsigned(ctx context.Context, err error) error {
	if err != nil && errors.Is(err, ctx.Err()) {
		return call.Refuse("unavailable", "the block that proves it has not been signed yet: ask again when the network has a quorum")
	}
	return err
}

func (h *handlers) getLinkProofs(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	height, heightErr := countParam(r, "height")
	after, afterErr := countParam(r, "after")
	since, sinceErr := timeBoundParam(r, "since")
	wait, waitErr := waitParam(r)
	if err := cmp.Or(heightErr, afterErr, sinceErr, waitErr); err != nil {
		return err
	}
	request := client.ProofRequest{Network: r.PathValue("network"), Height: int64(height), After: after, Since: since, Wait: wait}
	if request.Genesis.UnmarshalText([]byte(r.URL.Query().Get("genesis"))) != nil {
		return op.Refuse(op.Invalid, "genesis must be the hash of the asking network's genesis file, in 64 hexadecimal digits")
	}
	ctx, cancel := context.WithTimeout(r.Context(), wait+proofTime)
	defer cancel()
	proofs, err := h.service.LinkProofs(ctx, caller.Principal, request)
	if err != nil {
		return unavailableIfUnsigned(ctx, err)
	}
	return call.JSON(w, http.StatusOK, call.NewList(proofs, ""))
}

func (h *handlers) getExportReceipt(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	version, err := versionParam(r)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), proofTime)
	defer cancel()
	proof, err := h.service.ExportReceipt(ctx, caller.Principal, r.PathValue("network"), r.URL.Query().Get("asset"), version)
	if err != nil {
		return unavailableIfUnsigned(ctx, err)
	}
	return call.JSON(w, http.StatusOK, proof)
}

func (h *handlers) putVia(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	var via op.Via
	if err := call.ReadJSON(w, r, maxViaBytes, &via); err != nil {
		return err
	}
	if err := h.service.SetVia(r.Context(), caller.Principal, r.PathValue("network"), via); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
