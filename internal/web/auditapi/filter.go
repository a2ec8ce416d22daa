package auditapi

import (
	"encoding/hex"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/web/call"
)

func pagedFilterOf(r *http.Request, others ...string) (query.Filter, call.Page, error) {
	page, err := call.PageParams(r)
	if err != nil {
		return query.Filter{}, page, err
	}
	f, err := filterOf(r, append(others, "limit")...)
	return f, page, err
}

// filterOf refuses a parameter that is neither a filter nor one of others: a misspelt filter would select too much.
func filterOf(r *http.Request, others ...string) (f query.Filter, err error) {
	q := r.URL.Query()
	known := append([]string{
		"action", "outcome", "reason", "topic", "client", "user", "search", "recipient", "message", "digest", "since", "until", "after",
	}, others...)
	for name := range q {
		if !slices.Contains(known, name) {
			return f, call.Refuse("invalid", "there is no parameter %q here; there are %s", name, strings.Join(known, ", "))
		}
	}
	f = query.Filter{
		Outcome: trail.Outcome(q.Get("outcome")), Reason: mqtt.Cause(q.Get("reason")), Topic: q.Get("topic"),
		Client: q.Get("client"), User: q.Get("user"), Recipient: q.Get("recipient"), Digest: strings.ToLower(q.Get("digest")),
		Search: q.Get("search"),
	}
	for name := range strings.FieldsFuncSeq(strings.Join(q["action"], ","), func(r rune) bool { return r == ',' || r == ' ' }) {
		if f.Actions = append(f.Actions, trail.Action(name)); !slices.Contains(trail.Actions(), trail.Action(name)) {
			return f, call.Refuse("invalid", "action is %q: it must be one of %v", name, trail.Actions())
		}
	}
	if f.Outcome != "" && f.Outcome != trail.Done && f.Outcome != trail.Refused {
		return f, call.Refuse("invalid", "outcome is %q: it must be done or refused", f.Outcome)
	}
	if err := topic.CheckFilter(f.Topic); f.Topic != "" && err != nil {
		return f, call.Refuse("invalid", "topic is %q: %v; in a URL, write + as %%2B and # as %%23", f.Topic, err)
	}
	if digest, err := hex.DecodeString(f.Digest); f.Digest != "" && (err != nil || len(digest) != 8 && len(digest) != 32) {
		return f, call.Refuse("invalid", "digest is %q: it must be 16 or 64 hexadecimal digits", f.Digest)
	}
	if text := q.Get("message"); text != "" {
		if f.Message, err = messageID(text); err != nil {
			return f, err
		}
	}
	if f.Since, err = call.TimeParam(r, "since"); err != nil {
		return f, err
	}
	if f.Until, err = call.TimeParam(r, "until"); err != nil {
		return f, err
	}
	f.After, err = numberOf(r, "after")
	return f, err
}

func messageID(text string) (mqtt.MessageID, error) {
	id, err := mqtt.ParseMessageID(text)
	if err != nil {
		return id, call.Refuse("invalid", "%v", err)
	}
	if id.IsZero() {
		return id, call.Refuse("not_found", "no message has the id %s: take one from the trail's records", text)
	}
	return id, nil
}

// numberOf is 0 for a parameter that was not given.
func numberOf(r *http.Request, name string) (uint64, error) {
	text := r.URL.Query().Get(name)
	n, err := strconv.ParseUint(text, 10, 62)
	if text != "" && err != nil {
		return 0, call.Refuse("invalid", "%s is %q: it must be a whole number", name, text)
	}
	return n, nil
}
