// Package auditapi serves the audit trail over HTTP, to admins and auditors.
package auditapi

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"net/http"
	"slices"
	"strconv"

	"github.com/waybill-broker/waybill/internal/audit"
	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/web/call"
)

const (
	maxPayload = 256 << 20
	// maxPageRecipients ends a page early, so that a thousand messages to a million subscribers do not fill the memory.
	maxPageRecipients = 200_000
)

// API is what the routes need.
type API struct {
	Recorder  *audit.Recorder // nil if the trail is turned off
	NetworkID string
	Ledger    audit.Ledger
	Network   audit.Network
	Log       *slog.Logger
}

// Routes lists the routes.
func (a *API) Routes() []call.Route {
	route := func(pattern string, handle func(http.ResponseWriter, *http.Request) error) call.Route {
		return call.Route{Pattern: pattern, Access: call.Auditor, Handle: func(w http.ResponseWriter, r *http.Request, _ *call.Caller) error {
			if a.Recorder == nil {
				return call.Refuse("not_found", "this node keeps no audit trail: set audit.enabled and start it again")
			}
			if err := a.Recorder.Flush(r.Context()); err != nil {
				return err
			}
			return handle(w, r)
		}}
	}
	return []call.Route{
		route("GET /v1/audit/records", a.records),
		route("GET /v1/audit/undelivered", a.undelivered),
		route("GET /v1/audit/who", a.tally(query.Who)),
		route("GET /v1/audit/denied", a.tally(query.Denied)),
		route("GET /v1/audit/dropouts", a.tally(query.Dropouts)),
		route("GET /v1/audit/gaps", a.gaps),
		route("POST /v1/audit/check", a.check),
		route("POST /v1/audit/digest", a.digest),
		route("GET /v1/audit/messages/{id}", a.trace),
		route("GET /v1/audit/messages/{id}/receipt", a.receipt),
		route("GET /v1/audit/stream", a.stream),
		route("GET /v1/audit/export", a.export),
		route("GET /v1/audit/plans", a.plans),
	}
}

func itself(r *trail.Record) *trail.Record { return r }

func (a *API) records(w http.ResponseWriter, r *http.Request) error {
	f, page, err := pagedFilterOf(r, "order", "replays")
	if err != nil {
		return err
	}
	var records iter.Seq2[*trail.Record, error]
	switch order := r.URL.Query().Get("order"); order {
	case "", "oldest":
		records = query.Records(r.Context(), a.Recorder, f)
	case "newest":
		if f.Through = a.Recorder.Head().Records; f.After != 0 {
			f.After, f.Through = 0, min(f.Through, f.After-1)
		}
		records = query.Newest(r.Context(), a.Recorder, f)
	default:
		return call.Refuse("invalid", "order is %q: it must be oldest or newest", order)
	}
	switch replays := r.URL.Query().Get("replays"); replays {
	case "", "false":
	case "true":
		records = query.WithReplays(r.Context(), a.Recorder, records)
	default:
		return call.Refuse("invalid", "replays is %q: it must be true or false", replays)
	}
	return writePage(a, w, r, f, page, records, itself)
}

func (a *API) undelivered(w http.ResponseWriter, r *http.Request) error {
	f, page, err := pagedFilterOf(r)
	if err != nil {
		return err
	}
	return writePage(a, w, r, f, page, query.Undelivered(r.Context(), a.Recorder, f), itself)
}

func writePage[T any](
	a *API, w http.ResponseWriter, r *http.Request, f query.Filter, page call.Page, all iter.Seq2[T, error], recordOf func(T) *trail.Record,
) error {
	var items []T
	var next string
	recipients := 0
	for item, err := range all {
		if err != nil {
			return err
		}
		if len(items) == page.Limit || recipients > maxPageRecipients {
			next = strconv.FormatUint(recordOf(items[len(items)-1]).Seq, 10)
			break
		}
		items, recipients = append(items, item), recipients+len(recordOf(item).Recipients)
	}
	return writeList(a, w, r, f, items, next)
}

// tally's cursor is the number of rows already seen.
func (a *API) tally(ask func(context.Context, query.Source, query.Filter) ([]query.Tally, error)) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		f, page, err := pagedFilterOf(r, "min")
		if err != nil {
			return err
		}
		least, err := numberOf(r, "min")
		if err != nil {
			return err
		}
		seen := f.After
		f.After = 0
		rows, err := ask(r.Context(), a.Recorder, f)
		if errors.Is(err, query.ErrTooMany) {
			return call.Refuse("too_large", "%v", err)
		}
		if err != nil {
			return err
		}
		rows = slices.DeleteFunc(rows, func(t query.Tally) bool { return t.Count < least })
		var next string
		if rows = rows[min(seen, uint64(len(rows))):]; len(rows) > page.Limit {
			rows, next = rows[:page.Limit], strconv.FormatUint(seen+uint64(page.Limit), 10)
		}
		return writeList(a, w, r, f, rows, next)
	}
}

func (a *API) check(w http.ResponseWriter, r *http.Request) error {
	f, page, err := pagedFilterOf(r)
	if err != nil {
		return err
	}
	body, err := call.ReadBody(w, r, query.MaxPolicy)
	if err != nil {
		return err
	}
	policy, err := query.ParsePolicy(body)
	if err != nil {
		return call.Refuse("invalid", "%v", err)
	}
	members := map[string]string{}
	for _, peer := range a.Network.Peers() {
		members[peer.Name] = peer.Member
	}
	breaches := query.Check(r.Context(), a.Recorder, f, policy, func(node string) string { return members[node] })
	return writePage(a, w, r, f, page, breaches, func(b *query.Breach) *trail.Record { return &b.Record })
}

// Digest is the answer of POST /v1/audit/digest.
type Digest struct {
	Digest string `json:"digest"`
}

func (a *API) digest(w http.ResponseWriter, r *http.Request) error {
	payload, err := call.ReadBody(w, r, maxPayload)
	if err != nil {
		return err
	}
	return call.JSON(w, http.StatusOK, Digest{a.Recorder.Digest(payload)})
}

func (a *API) trace(w http.ResponseWriter, r *http.Request) error {
	id, err := messageID(r.PathValue("id"))
	if err != nil {
		return err
	}
	trace, err := a.Recorder.Trace(r.Context(), a.Network, id)
	if err != nil {
		return err
	}
	if len(trace.Unanswered) == 0 && !slices.ContainsFunc(trace.Answers, func(a audit.Answer) bool { return a.Known }) {
		if slices.ContainsFunc(trace.Answers, func(a audit.Answer) bool { return a.Incomplete }) {
			return call.Refuse("not_found", "no node of this member has a record of message %s, but it may have been trimmed or lost: "+
				"'waybill audit records --message %[1]s' names the parts of a node's trail that cannot be searched", id)
		}
		return call.Refuse("not_found", "no node of this member has a record of message %s", id)
	}
	return call.JSON(w, http.StatusOK, trace)
}
