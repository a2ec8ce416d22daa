package ngsi

// This file writes answers, and turns the errors of other packages into those of NGSI.

import (
	"context"
	"errors"
	"net/http"
	"strconv"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/entity/deliver"
	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi/wire"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	jsonType = "application/json"
	textType = "text/plain"
	// flushBytes is how much of a long list is gathered before it is sent.
	flushBytes = 64 << 10
)

// output returns an empty buffer for the body of the answer.
func (q *request) output() []byte { return (*q.buffer)[:0] }

// send answers with status 200.
func (q *request) send(contentType string, body []byte) error {
	*q.buffer = body
	q.w.Header()["Content-Type"] = []string{contentType}
	_, _ = q.w.Write(body) // It fails only if the caller has gone.
	return nil
}

// sendList answers with a JSON array.
func sendList[T any](q *request, items []T, appendItem func([]byte, *T) []byte) error {
	b := append(q.output(), '[')
	for i := range items {
		if i > 0 {
			b = append(b, ',')
		}
		if b = appendItem(b, &items[i]); len(b) > flushBytes && q.ctx.Err() == nil {
			_ = q.send(jsonType, b)
			b = b[:0]
		} else if len(b) > flushBytes {
			panic(http.ErrAbortHandler) // The caller must not take a part of the list for the whole.
		}
	}
	return q.send(jsonType, append(b, ']'))
}

func (q *request) setCount(total int) {
	if q.has(optionCount) {
		q.w.Header().Set(wire.CountHeader, strconv.Itoa(total))
	}
}

func (q *request) waitForWrites() error {
	return q.opt.Broker.Wait(q.ctx, broker.Result{Commit: q.pending.Commit, Full: q.pending.Full})
}

// acknowledge answers without a body, once the request's writes are on disk.
func (q *request) acknowledge(status int) error {
	err := q.waitForWrites()
	if err == nil {
		q.w.WriteHeader(status)
	}
	return err
}

func writeError(w http.ResponseWriter, e *wire.Error) {
	switch e.Name {
	case wire.Unauthorized:
		w.Header().Set("WWW-Authenticate", `Basic realm="Waybill", charset="UTF-8"`)
	case wire.TooManyRequests, wire.ServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(e.Status)
	_, _ = w.Write(e.Append(nil)) // It fails only if the caller has gone.
}

// errorOf gives an error its NGSI name. It logs one that is not the caller's to mend.
func (q *request) errorOf(err error) *wire.Error {
	if refusal := refusalOf(err); refusal != nil {
		return refusal
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return wire.Errorf(wire.ServiceUnavailable, "the request took too long: narrow it, or try again later")
	}
	if q.ctx.Err() != nil || errors.Is(err, store.ErrClosed) {
		return wire.Errorf(wire.ServiceUnavailable, "the node is stopping: try again when it is back")
	}
	q.opt.Log.Error("an NGSI call failed", "method", q.r.Method, "path", q.r.URL.Path, "error", err)
	return wire.Errorf(wire.InternalServerError, "the node failed to answer: its log says why")
}

// refusalOf returns nil for an error that is not a refusal.
func refusalOf(err error) *wire.Error {
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		return refusal
	}
	if refusal, ok := errors.AsType[*model.Error](err); ok {
		return wire.Errorf(nameOfCode(refusal.Code), "%v", refusal)
	}
	if refusal, ok := errors.AsType[*mqtt.Refusal](err); ok {
		return wire.Errorf(nameOfCause(refusal.Cause), "the entity cannot be published: %v", refusal)
	}
	if refusal, ok := errors.AsType[*op.Refusal](err); ok {
		return wire.Errorf(nameOfOpCode(refusal.Code), "the ledger refuses: %v", refusal)
	}
	if errors.Is(err, deliver.ErrNotAllowed) {
		return wire.Errorf(wire.Forbidden, "%v", err)
	}
	return nil
}

func nameOfCode(code model.Code) wire.Name {
	switch code {
	case model.NotFound:
		return wire.NotFound
	case model.Exists:
		return wire.Unprocessable
	case model.SecondLocation, model.OverLimit:
		return wire.NoResourcesAvailable
	case model.TypeMismatch:
		return wire.InternalServerError
	default:
		return wire.BadRequest
	}
}

func nameOfCause(cause mqtt.Cause) wire.Name {
	switch cause {
	case mqtt.CauseLimit, mqtt.CauseDiskLow, mqtt.CauseTooLarge:
		return wire.NoResourcesAvailable
	case mqtt.CauseInvalid, mqtt.CauseFence:
		return wire.Unprocessable
	default:
		return wire.ServiceUnavailable
	}
}

func nameOfOpCode(code op.Code) wire.Name {
	switch code {
	case op.Invalid:
		return wire.BadRequest
	case op.Forbidden, op.Unauthenticated, op.NotHolder, op.NotAddressee:
		return wire.Forbidden
	case op.NotFound:
		return wire.NotFound
	case op.TooLarge:
		return wire.RequestEntityTooLarge
	case op.Overloaded:
		return wire.TooManyRequests
	default:
		return wire.Unprocessable
	}
}
