// Package query answers questions about an audit trail.
package query

import (
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// Filter selects records. A zero field selects all.
type Filter struct {
	Actions        []trail.Action // none is all but trail.Delivery
	Outcome        trail.Outcome
	Reason         mqtt.Cause
	Topic          string // a filter
	Client, User   string // who acted
	Search         string // a part of the client id or the user, in any letter case
	Recipient      string // a client id
	Message        mqtt.MessageID
	Digest         string
	Since, Until   time.Time // inclusive
	After, Through uint64    // records' Seq
}

// scope is the part of the trail that can hold an answer, going by the narrowest term.
func (f *Filter) scope() Scope {
	s := Scope{After: f.After, Through: f.Through, Since: f.Since, Until: f.Until}
	switch {
	case !f.Message.IsZero():
		s.Terms = []trail.Term{trail.MessageTerm(f.Message)}
	case f.Client != "":
		s.Terms = []trail.Term{trail.ClientTerm(f.Client)}
	case f.Recipient != "":
		s.Terms = []trail.Term{trail.RecipientTerm(f.Recipient)}
		// A shared message names its recipient only in later progress records, so the blocks of every group must be read.
		s.Terms = append(s.Terms, trail.GroupTerm())
	case f.User != "":
		s.Terms = []trail.Term{trail.UserTerm(f.User)}
	case f.Outcome == trail.Refused:
		s.Terms = []trail.Term{trail.RefusedTerm()}
	default:
		for _, action := range f.Actions {
			s.Terms = append(s.Terms, trail.ActionTerm(action))
		}
	}
	return s
}

// within returns the offsets in a run of the records that may pass.
func (f *Filter) within(run *trail.Run) (from, to uint64) {
	to = run.Len
	if f.After >= run.Seq {
		from = min(to, f.After-run.Seq+1)
	}
	if !f.Message.IsZero() {
		offset := f.Message.N - run.ID.N
		if f.Message.Run != run.ID.Run || offset >= to {
			return 0, 0
		}
		from, to = max(from, offset), offset+1
	}
	if f.Through != 0 {
		to = min(to, f.Through+1-min(run.Seq, f.Through+1))
	}
	if from >= to || !f.passesShared(run.Like) || !during(run.Time, f.Since, f.Until) {
		return 0, 0
	}
	if f.Recipient != "" && !slices.ContainsFunc(run.Audience.Recipients, func(r trail.Recipient) bool {
		return r.Client == f.Recipient || r.Group != ""
	}) {
		return 0, 0
	}
	return from, to
}

func (f *Filter) passesShared(r *trail.Record) bool {
	wanted := slices.Contains(f.Actions, r.Action) || len(f.Actions) == 0 && r.Action != trail.Delivery
	return wanted && unsetOr(f.Outcome, r.Outcome) && unsetOr(f.Reason, r.Reason) && unsetOr(f.Client, r.Client) &&
		unsetOr(f.User, r.User) && (f.Topic == "" || r.Topic != "" && topic.Covers(f.Topic, r.Topic)) &&
		(f.Search == "" || mqtt.Client{ID: r.Client, User: r.User}.Contains(f.Search))
}

func (f *Filter) passesRecipients(r *trail.Record) bool {
	return f.Recipient == "" || slices.ContainsFunc(r.Recipients, func(r trail.Recipient) bool { return r.Client == f.Recipient })
}

func unsetOr[T ~string](want, got T) bool { return want == "" || want == got }

func during(t mqtt.Millis, since, until time.Time) bool {
	return (since.IsZero() || t >= mqtt.MillisOf(since)) && (until.IsZero() || t <= mqtt.MillisOf(until))
}

// messages narrows a filter that names no action to those that send a message.
func (f Filter) messages() Filter {
	if len(f.Actions) == 0 {
		f.Actions = []trail.Action{trail.Publish, trail.Will, trail.Replay, trail.Forward}
	}
	return f
}
