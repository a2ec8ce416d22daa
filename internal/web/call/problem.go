package call

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// Problem is an error response in the format of RFC 9457, with a stable Code.
type Problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Code   string `json:"code"`
	Detail string `json:"detail"`
	OpID   string `json:"op_id,omitempty"`
}

// Refuse makes the Problem for a code, such as "not_found". The detail says what to do about it.
func Refuse[Code ~string](code Code, format string, args ...any) *Problem {
	status := statusOf(string(code))
	return &Problem{
		Type: "about:blank", Title: http.StatusText(status), Status: status,
		Code: string(code), Detail: fmt.Sprintf(format, args...),
	}
}

func statusOf(code string) int {
	switch code {
	case "invalid", "unknown_reader", "digest_mismatch":
		return http.StatusBadRequest
	case "unauthenticated":
		return http.StatusUnauthorized
	case "forbidden", "not_holder", "not_addressee":
		return http.StatusForbidden
	case "not_found":
		return http.StatusNotFound
	case "method_not_allowed":
		return http.StatusMethodNotAllowed
	case "exists", "version_conflict", "op_id_conflict", "closed", "no_offer", "offer_open", "pending",
		"packed", "not_packed", "cycle", "leased", "aborted",
		"exported", "not_linked", "link_frozen", "link_expired", "replayed_proof", "proof_gap", "stale_proof":
		return http.StatusConflict
	case "pruned", "erased":
		return http.StatusGone
	case "too_large":
		return http.StatusRequestEntityTooLarge
	case "model_violation", "bad_proof":
		return http.StatusUnprocessableEntity
	case "overloaded", "limit", "disk_low":
		return http.StatusTooManyRequests
	case "unavailable", "link_unreachable":
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}

func (p *Problem) Error() string { return p.Code + ": " + p.Detail }

// Write sends the problem as the response.
func (p *Problem) Write(w http.ResponseWriter) {
	switch p.Status {
	case http.StatusUnauthorized:
		if w.Header().Get("WWW-Authenticate") == "" {
			w.Header().Set("WWW-Authenticate", `Basic realm="Waybill", charset="UTF-8"`)
		}
	case http.StatusTooManyRequests:
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // It fails only if the caller has gone.
}
