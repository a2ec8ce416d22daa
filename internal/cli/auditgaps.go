package cli

// This file tells of the parts of the audit trail that a question could not search.

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// auditGaps are the gaps in one answer.
type auditGaps []query.Gap

// add leaves out those that an earlier page had.
func (gaps *auditGaps) add(more []query.Gap) {
	for _, gap := range more {
		if !slices.ContainsFunc(*gaps, func(known query.Gap) bool { return known.Reason == gap.Reason && known.Before == gap.Before }) {
			*gaps = append(*gaps, gap)
		}
	}
}

// inconclusive reports whether the answer to the question q cannot be relied on: it is a search for a payload across
// a rekey, or it is empty although what it asks for may lie in a gap. A question that names no time, record or message
// is taken to be about the time for which records are kept.
func (gaps auditGaps) inconclusive(q url.Values, empty bool) bool {
	specific := slices.ContainsFunc([]string{"since", "until", "after", "message", "digest"}, q.Has)
	return slices.ContainsFunc(gaps, func(gap query.Gap) bool {
		return gap.Reason == query.GapRekeyed || empty && (specific || gap.Reason != query.GapExpired)
	})
}

// report prints the gaps on standard error, and fails if the answer is inconclusive.
func (gaps auditGaps) report(cmd *cobra.Command, q url.Values, empty bool) error {
	for _, gap := range gaps {
		part := "up to " + auditTime(gap.Until)
		if !gap.Since.IsZero() {
			part = "from " + auditTime(gap.Since) + " to " + auditTime(gap.Until)
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "waybill: warning: cannot search the trail %s, before record %d: %s\n", part, gap.Before, harmless(gap.Detail))
	}
	if gaps.inconclusive(q, empty) {
		return errors.New("the answer may be incomplete: to ask only about the rest of the trail, use --since or --until")
	}
	return nil
}

// reportAuditGaps is for the questions whose answer is a stream.
func reportAuditGaps(cmd *cobra.Command, e *endpoint, q url.Values) error {
	var list call.List[query.Gap]
	err := e.call(cmd.Context(), http.MethodGet, "/v1/audit/gaps?"+q.Encode(), nil, &list)
	if problem := new(call.Problem); errors.As(err, &problem) && problem.Status == http.StatusNotFound {
		return nil // A node of the first release lacks the route.
	}
	return errors.Join(err, auditGaps(list.Items).report(cmd, q, false))
}
