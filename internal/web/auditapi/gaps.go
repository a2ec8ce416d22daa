package auditapi

// Every answer says which parts of the trail it could not search.

import (
	"net/http"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// gapsHeader lists the reasons of the gaps, for an answer whose body has no place for them.
const gapsHeader = "Waybill-Audit-Gaps"

// List is one page of an answer. Gaps is left out if there is none.
type List[T any] struct {
	call.List[T]
	Gaps []query.Gap `json:"gaps,omitempty"`
}

func writeList[T any](a *API, w http.ResponseWriter, r *http.Request, f query.Filter, items []T, next string) error {
	gaps, err := a.Recorder.Gaps(r.Context(), f)
	if err != nil {
		return err
	}
	return call.JSON(w, http.StatusOK, List[T]{call.NewList(items, next), gaps})
}

func (a *API) gaps(w http.ResponseWriter, r *http.Request) error {
	f, err := filterOf(r)
	if err != nil {
		return err
	}
	gaps, err := a.Recorder.Gaps(r.Context(), f)
	if err != nil {
		return err
	}
	return call.JSON(w, http.StatusOK, call.NewList(gaps, ""))
}

func (a *API) setGapsHeader(w http.ResponseWriter, r *http.Request, f query.Filter) error {
	gaps, err := a.Recorder.Gaps(r.Context(), f)
	var reasons []string
	for _, gap := range gaps {
		reasons = append(reasons, string(gap.Reason))
	}
	slices.Sort(reasons)
	if len(reasons) > 0 {
		w.Header().Set(gapsHeader, strings.Join(slices.Compact(reasons), ", "))
	}
	return err
}
