package query

// The questions of "Towards Transparency of IoT Message Brokers", but for the policy check.

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// MaxTallies is the most rows in the answer of Who, Denied or Dropouts.
const MaxTallies = 200_000

// ErrTooMany is the error for an answer with more rows than that.
var ErrTooMany = errors.New("the answer names too many clients: narrow it by time, topic or user")

// Subject is what a Tally counts.
type Subject struct {
	Node   string       `json:"node"`
	Client string       `json:"client"`
	User   string       `json:"user"`
	Action trail.Action `json:"action,omitempty"`
	Reason mqtt.Cause   `json:"reason,omitempty"`
}

// Tally says how often something happened. Topic and Address are those of the last time.
type Tally struct {
	Subject
	Count   uint64    `json:"count"`
	First   time.Time `json:"first"`
	Last    time.Time `json:"last"`
	Topic   string    `json:"topic,omitempty"`
	Address string    `json:"address,omitempty"`
}

// Who counts the messages that were sent to each client, and forwarded to each peer. A peer's row has no client.
func Who(ctx context.Context, source Source, f Filter) ([]Tally, error) {
	return tally(Records(ctx, source, f.messages()), func(r *trail.Record, count func(Subject)) {
		for _, to := range r.Recipients {
			if to.Sent && unsetOr(f.Recipient, to.Client) {
				count(Subject{Node: to.Node, Client: to.Client, User: to.User})
			}
		}
		for _, hop := range r.Hops {
			if hop.Outcome == trail.Forwarded && f.Recipient == "" {
				count(Subject{Node: hop.Node})
			}
		}
	})
}

// Denied counts refusals, by client, action and reason.
func Denied(ctx context.Context, source Source, f Filter) ([]Tally, error) {
	f.Outcome = trail.Refused
	return tally(Records(ctx, source, f), func(r *trail.Record, count func(Subject)) {
		count(Subject{Node: r.Node, Client: r.Client, User: r.User, Action: r.Action, Reason: r.Reason})
	})
}

// Dropouts counts the connections of each client that fell silent and were timed out.
func Dropouts(ctx context.Context, source Source, f Filter) ([]Tally, error) {
	f.Actions, f.Reason = []trail.Action{trail.Disconnect}, cmp.Or(f.Reason, mqtt.CauseTimeout)
	return tally(Records(ctx, source, f), func(r *trail.Record, count func(Subject)) {
		count(Subject{Node: r.Node, Client: r.Client, User: r.User, Reason: r.Reason})
	})
}

// tally returns the highest count first, and equal ones in the order in which they first happened.
func tally(records iter.Seq2[*trail.Record, error], subjects func(*trail.Record, func(Subject))) ([]Tally, error) {
	var rows []Tally
	index := map[Subject]int{}
	for r, err := range records {
		if err != nil {
			return nil, err
		}
		subjects(r, func(s Subject) {
			at, ok := index[s]
			if !ok {
				at, index[s] = len(rows), len(rows)
				rows = append(rows, Tally{Subject: s, First: r.Time})
			}
			row := &rows[at]
			row.Count, row.Last, row.Topic, row.Address = row.Count+max(1, r.Count), r.Time, r.Topic, r.Address
		})
		if len(rows) > MaxTallies {
			return nil, ErrTooMany
		}
	}
	slices.SortStableFunc(rows, func(a, b Tally) int { return cmp.Compare(b.Count, a.Count) })
	return rows, nil
}

// Undelivered yields the messages whose plan was not carried out in full.
func Undelivered(ctx context.Context, source Source, f Filter) iter.Seq2[*trail.Record, error] {
	return keep(Records(ctx, source, f.messages()), func(r *trail.Record) bool { return len(Shortfalls(r)) > 0 })
}

// Shortfall is one way in which a message fell short. To is a client, a group or a peer; or "", for everyone.
type Shortfall struct {
	To     string
	Reason mqtt.Cause
}

// Unacknowledged is the Shortfall of a QoS 1 or 2 message that was sent and has not been answered.
const Unacknowledged mqtt.Cause = "unacknowledged"

// Shortfalls says why a message's plan is not complete.
func Shortfalls(r *trail.Record) []Shortfall {
	var all []Shortfall
	if r.Action.Carries() && r.Reason != "" {
		all = append(all, Shortfall{Reason: r.Reason})
	}
	for _, to := range r.Recipients {
		name := cmp.Or(to.Client, to.Group)
		switch {
		case to.Outcome == trail.Dropped && to.Reason != HandedOver:
			all = append(all, Shortfall{name, to.Reason})
		case to.Outcome == trail.Queued:
			all = append(all, Shortfall{name, mqtt.Cause(trail.Queued)})
		case !to.Settled():
			all = append(all, Shortfall{name, Unacknowledged})
		}
	}
	for _, hop := range r.Hops {
		if hop.Outcome == trail.Withheld {
			all = append(all, Shortfall{hop.Node, hop.Reason})
		}
	}
	return all
}
