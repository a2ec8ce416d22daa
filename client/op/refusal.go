package op

import (
	"errors"
	"fmt"

	"github.com/waybill-broker/waybill/client/op/canon"
)

// ErrTooNew is in the error for a card, a genesis file or a receipt of a later release.
var ErrTooNew = canon.ErrTooNew

// Code is a stable word for why an op or a request was refused. Every node gives the same one.
type Code string

// The codes. A later release may add more.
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
	Pruned          Code = "pruned"          // this node no longer has that part of the history
	InContainer     Code = "packed"          // the asset is packed, and follows its container
	NotPacked       Code = "not_packed"      // the asset is not in that container
	Cycle           Code = "cycle"           // an asset would contain itself
	Leased          Code = "leased"          // the asset is held on a lease
	Aborted         Code = "aborted"         // another op of the same atomic batch was refused; this op_id can be used again
	UnknownReader   Code = "unknown_reader"  // a reader of a private value or a file is not a member
	DigestMismatch  Code = "digest_mismatch" // a private value or a file does not match the digest that came with it
	Erased          Code = "erased"          // the private value or the file has been erased
)

// Waiting is the code of a Result for an op that is on its node's disk and has not committed yet. It is no refusal.
const Waiting Code = "waiting"

// Refusal is an op or a request that was turned away and changed nothing. The wording of Detail may change.
type Refusal struct {
	Code   Code
	Detail string
}

// Refuse makes a Refusal.
func Refuse(code Code, format string, args ...any) *Refusal {
	return &Refusal{Code: code, Detail: fmt.Sprintf(format, args...)}
}

// RefusalOf is the refusal in err, or nil if there is none.
func RefusalOf(err error) *Refusal {
	refusal, _ := errors.AsType[*Refusal](err)
	return refusal
}

// Error is the code and the detail.
func (r *Refusal) Error() string { return string(r.Code) + ": " + r.Detail }

// Result is what the ledger made of an op. Ops on the directory succeed without an event.
type Result struct {
	OK     bool   `json:"ok"`
	Event  *Event `json:"event,omitempty"`
	Code   Code   `json:"code,omitempty"`
	Detail string `json:"detail,omitempty"`
	OpID   string `json:"op_id,omitempty"`
}

// Err is nil if the op took effect, and otherwise a *Refusal with the result's code, which may be Waiting.
func (r Result) Err() error {
	if r.OK {
		return nil
	}
	return &Refusal{Code: r.Code, Detail: r.Detail}
}
