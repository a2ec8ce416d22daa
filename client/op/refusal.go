package op

import (
	"fmt"
	"net/http"
)

// Code is a stable word for why an op or a request was refused. Every node gives the same one.
type Code string

// The codes.
const (
	Invalid         Code = "invalid"
	Unauthenticated Code = "unauthenticated" // also a forged, expired or missing signature
	Forbidden       Code = "forbidden"
	NotHolder       Code = "not_holder"
	NotAddressee    Code = "not_addressee"
	NotFound        Code = "not_found"
	Exists          Code = "exists"
	VersionConflict Code = "version_conflict"
	OpIDConflict    Code = "op_id_conflict"
	Closed          Code = "closed"
	NoOffer         Code = "no_offer"
	OfferOpen       Code = "offer_open"
	Pending         Code = "pending"
	TooLarge        Code = "too_large"
	ModelViolation  Code = "model_violation"
	Overloaded      Code = "overloaded"
)

// HTTPStatus is the status that goes with the code.
func (c Code) HTTPStatus() int {
	switch c {
	case Unauthenticated:
		return http.StatusUnauthorized
	case Forbidden, NotHolder, NotAddressee:
		return http.StatusForbidden
	case NotFound:
		return http.StatusNotFound
	case Exists, VersionConflict, OpIDConflict, Closed, NoOffer, OfferOpen, Pending:
		return http.StatusConflict
	case TooLarge:
		return http.StatusRequestEntityTooLarge
	case ModelViolation:
		return http.StatusUnprocessableEntity
	case Overloaded:
		return http.StatusTooManyRequests
	default:
		return http.StatusBadRequest
	}
}

// Refusal is an op or a request that was turned away and changed nothing. The wording of Detail may change.
type Refusal struct {
	Code   Code
	Detail string
}

// Refuse makes a Refusal.
func Refuse(code Code, format string, args ...any) *Refusal {
	return &Refusal{Code: code, Detail: fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string { return string(r.Code) + ": " + r.Detail }

// Result is what the ledger made of an op. Ops on the directory succeed without an event.
type Result struct {
	OK     bool   `json:"ok"`
	Event  *Event `json:"event,omitempty"`
	Code   Code   `json:"code,omitempty"`
	Detail string `json:"detail,omitempty"`
	OpID   string `json:"op_id,omitempty"`
}

// Err is nil, or the *Refusal.
func (r Result) Err() error {
	if r.OK {
		return nil
	}
	return &Refusal{Code: r.Code, Detail: r.Detail}
}
