package api

// This file takes ops in, and says what became of them.

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/gateway"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/ledger/machine/parse"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/web/call"
)

const (
	defaultWait = 10 * time.Second
	maxWait     = 5 * time.Minute
	// A batch is held in memory until it has committed.
	maxBatchOps   = 1000
	maxBatchBytes = 16 << 20
)

// waitOf reads the parameter wait: a duration, or a number of seconds.
func waitOf(r *http.Request) (time.Duration, error) {
	text := r.URL.Query().Get("wait")
	if text == "" {
		return defaultWait, nil
	}
	wait, err := time.ParseDuration(text)
	if err != nil {
		wait, err = time.ParseDuration(text + "s")
	}
	if err != nil || wait < 0 || wait > maxWait {
		return 0, op.Refuse(op.Invalid, "wait is %s: it must be from 0s to %v, such as 30s", canon.Quote(text), maxWait)
	}
	return wait, nil
}

func (l *Ledger) postOp(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	name := op.Name(r.PathValue("op"))
	if !name.OnAsset() {
		return op.Refuse(op.Invalid, "%s is not an op: use one of %v", canon.Quote(name), op.AssetOps())
	}
	return l.submit(w, r, caller, name, r.PathValue("id"))
}

// change serves an op on the directory, whose subject is that part of the path.
func (l *Ledger) change(name op.Name, subject string) handleFunc {
	return func(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
		return l.submit(w, r, caller, name, r.PathValue(subject))
	}
}

func (l *Ledger) submit(w http.ResponseWriter, r *http.Request, caller *call.Caller, name op.Name, subject string) error {
	body, err := call.Body(w, r, op.MaxSignedBytes)
	if err != nil {
		return err
	}
	prepared, refusal := l.prepare(caller, name, subject, body)
	if refusal != nil {
		return problemOf(refused(refusal, prepared.OpID))
	}
	outcomes, err := l.commit(r, prepared)
	if err != nil {
		return err
	}
	switch outcome := outcomes[0]; {
	case outcome.Waiting:
		w.Header().Set("Location", l.resultPath(caller, prepared))
		return writeRaw(w, http.StatusAccepted, resultJSON(outcome))
	case outcome.Code != "":
		return problemOf(outcome)
	case outcome.Event == nil:
		return writeRaw(w, http.StatusOK, outcome.JSON())
	default:
		return writeRaw(w, http.StatusOK, outcome.Event)
	}
}

// prepare gives each op an op_id, by which its result can be asked for if the wait ends first.
func (l *Ledger) prepare(caller *call.Caller, name op.Name, subject string, body []byte) (ledger.Prepared, *op.Refusal) {
	given := rand.Text()
	prepared, refusal := l.Ledger.Prepare(ledger.Request{
		Op: name, Subject: subject, Body: parse.WithOpID(body, given), User: caller.User, Admin: caller.Admin,
	})
	if topic := gateway.OpTopic(prepared.Subject, prepared.Op); refusal == nil && prepared.Op.OnAsset() && !caller.CanWrite(topic) {
		refusal = op.Refuse(op.Forbidden, "this op needs the right to write %s: ask the node's operator for an ACL rule", topic)
	}
	if refusal != nil && prepared.OpID == given {
		prepared.OpID = ""
	}
	return prepared, refusal
}

// commit journals ops in order, and waits for as long as the request asks.
func (l *Ledger) commit(r *http.Request, ops ...ledger.Prepared) ([]ledger.Outcome, error) {
	wait, err := waitOf(r)
	if err != nil || len(ops) == 0 {
		return nil, err
	}
	ctx, stop := context.WithTimeout(r.Context(), wait)
	defer stop()
	outcomes, err := l.Ledger.Do(ctx, ops...)
	if outcomes == nil {
		return nil, err
	}
	return outcomes, nil // If the wait was cut short, those that are Waiting say so.
}

func (l *Ledger) postOps(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	body, err := call.Body(w, r, maxBatchBytes)
	if err != nil {
		return err
	}
	items, err := splitBatch(body)
	if err != nil {
		return err
	}
	results := make([]ledger.Outcome, len(items))
	var ops []ledger.Prepared
	var places []int
	for i, item := range items {
		var prepared ledger.Prepared
		name, asset, body, refusal := parse.Item(item)
		if refusal == nil {
			prepared, refusal = l.prepare(caller, name, asset, body)
		}
		if refusal != nil {
			results[i] = refused(refusal, prepared.OpID)
		} else {
			ops, places = append(ops, prepared), append(places, i)
		}
	}
	outcomes, err := l.commit(r, ops...)
	if err != nil {
		return err
	}
	status := http.StatusOK
	for i, outcome := range outcomes {
		if results[places[i]] = outcome; outcome.Waiting {
			status = http.StatusAccepted
		}
	}
	return writeRaw(w, status, jsonArray(results, resultJSON))
}

// splitBatch stops at the first item too many, however many follow.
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

// getResult waits for an op as the request that brought it did.
func (l *Ledger) getResult(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	wait, err := waitOf(r)
	if err != nil {
		return err
	}
	actor, opID := cmp.Or(op.Actor(r.URL.Query().Get("actor")), l.actorOf(caller)), r.PathValue("op_id")
	for timeout := time.After(wait); ; {
		changed := l.Ledger.Changed()
		outcome, found, err := l.Ledger.Outcome(actor, opID)
		switch {
		case err != nil:
			return err
		case !found:
			return op.Refuse(op.NotFound, "%s has sent no op %s in the last 24 hours that this node knows of", canon.Quote(actor), canon.Quote(opID))
		case !outcome.Waiting:
			return l.writeResult(w, caller, actor, outcome)
		}
		select {
		case <-changed:
			continue
		case <-timeout:
		case <-r.Context().Done():
		}
		return writeRaw(w, http.StatusAccepted, resultJSON(outcome))
	}
}

// writeResult shows another actor's result only as far as the caller could have seen it anyway.
func (l *Ledger) writeResult(w http.ResponseWriter, caller *call.Caller, actor op.Actor, outcome ledger.Outcome) error {
	if actor != l.actorOf(caller) {
		var event op.Event
		if json.Unmarshal(outcome.Event, &event) != nil {
			outcome.Detail = "ask as that actor, or submit the op again, for the reason"
		} else if !caller.CanWrite(gateway.OpTopic(event.Asset, event.Op)) {
			if err := mayRead(caller, gateway.EventsTopic(event.Asset)); err != nil {
				return op.Refuse(op.Forbidden, "that op is another actor's, on an asset whose events you may not read")
			}
		}
	}
	return writeRaw(w, http.StatusOK, outcome.JSON())
}

func (l *Ledger) actorOf(caller *call.Caller) op.Actor {
	return op.Actor(mqtt.ActorOf(l.Ledger.Identity().Card.Member, caller.User))
}

func (l *Ledger) resultPath(caller *call.Caller, p ledger.Prepared) string {
	// A path loses a level that is only dots.
	path := "/v1/ops/" + url.PathEscape(p.OpID)
	if strings.Trim(p.OpID, ".") == "" {
		path = strings.ReplaceAll(path, ".", "%2E")
	}
	if p.Actor != l.actorOf(caller) {
		path += "?actor=" + url.QueryEscape(string(p.Actor))
	}
	return path
}

func refused(refusal *op.Refusal, opID string) ledger.Outcome {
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
