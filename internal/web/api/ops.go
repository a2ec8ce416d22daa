package api

// This file accepts ops, singly or in batches, and serves their results.

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/gateway"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/machine/parse"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// A batch is limited because it stays in memory until it has been committed.
const (
	maxBatchOps   = 1000
	maxBatchBytes = 16 << 20
)

func (h *handlers) postOp(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	name := op.Name(r.PathValue("op"))
	if !name.OnAsset() {
		return op.Refuse(op.Invalid, "%s is not an op: use one of %v", canon.Quote(name), op.AssetOps())
	}
	return h.serveOp(w, r, caller, name, r.PathValue("id"))
}

// directoryOp returns the handler of an op on the directory. subjectWildcard names the part of the path that holds the
// op's subject, and is "" for an op that has none.
func (h *handlers) directoryOp(name op.Name, subjectWildcard string) call.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
		return h.serveOp(w, r, caller, name, r.PathValue(subjectWildcard))
	}
}

func (h *handlers) serveOp(w http.ResponseWriter, r *http.Request, caller *call.Caller, name op.Name, subject string) error {
	body, err := call.ReadBody(w, r, op.MaxSignedBytes)
	if err != nil {
		return err
	}
	authorized, refusal := h.prepare(caller, name, subject, body)
	if refusal != nil {
		return problemOf(refusedOutcome(refusal, authorized.OpID()))
	}
	return h.serveOutcome(w, r, caller, authorized)
}

// serveOutcome submits one op, and answers with what became of it.
func (h *handlers) serveOutcome(w http.ResponseWriter, r *http.Request, caller *call.Caller, authorized gateway.AuthorizedOp) error {
	outcomes, err := h.submit(r, false, authorized)
	if err != nil {
		return err
	}
	switch outcome := outcomes[0]; {
	case outcome.Waiting:
		w.Header().Set("Location", h.resultPath(caller, authorized))
		return writeRawJSON(w, http.StatusAccepted, resultJSON(outcome))
	case outcome.Code != "":
		return problemOf(outcome)
	case outcome.Event == nil:
		return writeRawJSON(w, http.StatusOK, outcome.JSON())
	default:
		return writeRawJSON(w, http.StatusOK, outcome.Event)
	}
}

// prepare has every op given an op_id, by which the caller can ask for its result if the wait ends first.
func (h *handlers) prepare(caller *call.Caller, name op.Name, subject string, body []byte) (gateway.AuthorizedOp, *op.Refusal) {
	return h.service.Prepare(caller.Principal, gateway.Request{Op: name, Subject: subject, Body: body, AssignOpID: true})
}

// submit submits ops, and waits for their outcomes for as long as the request's wait parameter says.
func (h *handlers) submit(r *http.Request, atomic bool, ops ...gateway.AuthorizedOp) ([]ledger.Outcome, error) {
	wait, err := waitParam(r)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), wait)
	defer cancel()
	if atomic {
		return h.service.SubmitAtomic(ctx, ops...)
	}
	return h.service.Submit(ctx, ops...)
}

func (h *handlers) postBatch(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	atomicParam, err := boolParam(r, "atomic")
	if err != nil {
		return err
	}
	atomic := atomicParam != nil && *atomicParam
	body, err := call.ReadBody(w, r, maxBatchBytes)
	if err != nil {
		return err
	}
	items, err := splitBatch(body)
	if err != nil {
		return err
	}
	results := make([]ledger.Outcome, len(items))
	var ops []gateway.AuthorizedOp
	var indexes []int // the index in items of each of ops
	for i, item := range items {
		var authorized gateway.AuthorizedOp
		name, asset, body, refusal := parse.Item(item)
		if refusal == nil {
			authorized, refusal = h.prepare(caller, name, asset, body)
		}
		if refusal != nil {
			results[i] = refusedOutcome(refusal, authorized.OpID())
			continue
		}
		ops = append(ops, authorized)
		indexes = append(indexes, i)
	}
	if atomic && len(ops) < len(items) {
		refused := slices.IndexFunc(results, func(o ledger.Outcome) bool { return o.Code != "" })
		for i, authorized := range ops {
			results[indexes[i]] = refusedOutcome(machine.Abort(refused, results[refused].Code), authorized.OpID())
		}
		ops = nil
	}
	outcomes, err := h.submit(r, atomic, ops...)
	if err != nil {
		return err
	}
	status := http.StatusOK
	for i, outcome := range outcomes {
		results[indexes[i]] = outcome
		if outcome.Waiting {
			status = http.StatusAccepted
		}
	}
	return writeRawJSON(w, status, jsonArray(results, resultJSON))
}

// splitBatch returns the items of a JSON array. It stops at the first item over the limit, however many follow.
func splitBatch(body []byte) (items []json.RawMessage, err error) {
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(body, []byte(canon.ByteOrderMark))))
	if first, _ := decoder.Token(); first != json.Delim('[') {
		return nil, op.Refuse(op.Invalid, "the body must be a JSON array of ops")
	}
	for decoder.More() {
		if len(items) == maxBatchOps {
			return nil, op.Refuse(op.TooLarge, "a batch holds at most %d ops: send several", maxBatchOps)
		}
		var item json.RawMessage
		if err := decoder.Decode(&item); err != nil {
			return nil, op.Refuse(op.Invalid, "item %d is not JSON (%v); no op was taken", len(items)+1, err)
		}
		items = append(items, item)
	}
	last, _ := decoder.Token()
	if _, err := decoder.Token(); last != json.Delim(']') || !errors.Is(err, io.EOF) {
		return nil, op.Refuse(op.Invalid, "the body must end where its array does; no op was taken")
	}
	return items, nil
}

// getResult waits for the result of an earlier op in the same way as the request that submitted it.
func (h *handlers) getResult(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	wait, err := waitParam(r)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), wait)
	defer cancel()
	actor := cmp.Or(op.Actor(r.URL.Query().Get("actor")), h.service.ActorOf(caller.Principal))
	outcome, err := h.service.Outcome(ctx, caller.Principal, actor, r.PathValue("op_id"))
	if err != nil {
		return err
	}
	status := http.StatusOK
	if outcome.Waiting {
		status = http.StatusAccepted
	}
	return writeRawJSON(w, status, resultJSON(outcome))
}

// resultPath returns the path at which getResult serves an op's result.
func (h *handlers) resultPath(caller *call.Caller, authorized gateway.AuthorizedOp) string {
	path := "/v1/ops/" + url.PathEscape(authorized.OpID())
	if strings.Trim(authorized.OpID(), ".") == "" {
		path = strings.ReplaceAll(path, ".", "%2E") // Clients and servers remove the path segments "." and "..".
	}
	if authorized.Actor() != h.service.ActorOf(caller.Principal) {
		path += "?actor=" + url.QueryEscape(string(authorized.Actor()))
	}
	return path
}

func refusedOutcome(refusal *op.Refusal, opID string) ledger.Outcome {
	return ledger.Outcome{Code: refusal.Code, Detail: refusal.Detail, OpID: opID}
}

func problemOf(outcome ledger.Outcome) error {
	problem := call.Refuse(outcome.Code, "%s", outcome.Detail)
	problem.OpID = outcome.OpID
	return problem
}

func resultJSON(outcome ledger.Outcome) []byte {
	if outcome.Waiting {
		const detail = "the op is on this node's disk and has not committed yet: ask /v1/ops/OP_ID for its result"
		outcome = ledger.Outcome{Code: op.Waiting, Detail: detail, OpID: outcome.OpID}
	}
	return outcome.JSON()
}
