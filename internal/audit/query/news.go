package query

// A record says how far each recipient had got when it was written. This file reads on through the trail for the rest.

import (
	"context"
	"maps"
	"slices"

	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// awaited are the records that have a recipient who is not settled.
type awaited map[mqtt.MessageID][]*trail.Record

// update brings the recipients of some records, which are in order, up to date.
func update(ctx context.Context, source Source, records []*trail.Record) error {
	open, terms := awaited{}, map[trail.Term]bool{}
	var after uint64
	for _, r := range records {
		if !r.Action.Carries() || settled(r) {
			continue
		}
		if len(open) == 0 {
			after = r.Seq
		}
		open[r.ID], terms[trail.MessageTerm(r.ID)] = append(open[r.ID], r), true
		for i := range r.Recipients {
			switch to := &r.Recipients[i]; {
			case to.Settled():
			case to.Group != "": // It may yet go to any member.
				terms[trail.ActionTerm(trail.SessionEnd)] = true
			default:
				terms[trail.EndTerm(to.Client)] = true
			}
		}
	}
	if len(open) == 0 {
		return nil
	}
	for block, err := range source.Blocks(ctx, Scope{After: after, Terms: slices.Collect(maps.Keys(terms))}) {
		if err != nil {
			return err
		}
		for i := range block.Runs {
			if run := &block.Runs[i]; run.Seq+run.Len > after {
				open.hear(run)
			}
			if len(open) == 0 {
				return nil
			}
		}
	}
	return nil
}

func settled(r *trail.Record) bool {
	return !slices.ContainsFunc(r.Recipients, func(to trail.Recipient) bool { return !to.Settled() })
}

func (open awaited) hear(run *trail.Run) {
	switch run.Like.Action {
	case trail.Delivery:
		for i := range run.Len {
			id := mqtt.MessageID{Run: run.ID.Run, N: run.ID.N + i}
			for _, news := range run.Audience.Recipients {
				open.advance(id, run.Seq+i, news)
			}
		}
	case trail.SessionEnd:
		for id, records := range open {
			for _, r := range records {
				if r.Seq < run.Seq {
					discard(r, run.Like)
				}
			}
			open.tidy(id)
		}
	default:
	}
}

// advance gives news, which is record seq, to the first earlier record of the message that awaits it.
func (open awaited) advance(id mqtt.MessageID, seq uint64, news trail.Recipient) {
	for _, r := range open[id] {
		if r.Seq < seq && advance(r, news) {
			open.tidy(id)
			return
		}
	}
}

func (open awaited) tidy(id mqtt.MessageID) {
	if open[id] = slices.DeleteFunc(open[id], settled); len(open[id]) == 0 {
		delete(open, id)
	}
}

func advance(r *trail.Record, news trail.Recipient) bool {
	// An acknowledgement names no group, and is for a copy that was sent.
	answer := news.Outcome == trail.Acknowledged || news.Reason == mqtt.CauseRejected
	same := func(to trail.Recipient) bool {
		return !to.Settled() && to.Client == news.Client && to.User == news.User
	}
	at := slices.IndexFunc(r.Recipients, func(to trail.Recipient) bool {
		return same(to) && (answer && to.Sent || !answer && to.Group == news.Group)
	})
	if at >= 0 {
		to := &r.Recipients[at]
		to.Outcome, to.Reason, to.Sent = news.Outcome, news.Reason, to.Sent || news.Sent
		return true
	}
	if news.Group == "" {
		return false
	}
	at = slices.IndexFunc(r.Recipients, func(to trail.Recipient) bool { return !to.Settled() && to.Group == news.Group })
	switch {
	case at < 0:
		return false
	case r.Recipients[at].Client == "": // It has left the group's queue.
		r.Recipients[at] = news
	default: // A member left without acknowledging it, and it went back to the group.
		r.Recipients[at].Outcome, r.Recipients[at].Reason = trail.Dropped, HandedOver
		r.Recipients = append(r.Recipients, news)
	}
	return true
}

// HandedOver is the reason for a member of a shared subscription whose unacknowledged message went to another.
const HandedOver mqtt.Cause = "handed_over"

// discard drops what a session or a group was still owed when it ended.
func discard(r, end *trail.Record) {
	for i := range r.Recipients {
		to := &r.Recipients[i]
		if !to.Settled() && to.Client == end.Client && (to.Client != "" && to.User == end.User || to.Group == end.Topic) {
			to.Outcome, to.Reason = trail.Dropped, mqtt.CauseSessionEnded
		}
	}
}
