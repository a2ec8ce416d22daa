package query

// A record says how far each recipient had got when it was written. This file reads on through the trail for the rest.

import (
	"context"
	"maps"
	"slices"

	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// maxEndTerms is how many terms a search for progress has before it reads the end of every session instead.
const maxEndTerms = 1024

// awaited are the records that have a recipient who is not settled.
type awaited map[mqtt.MessageID][]*pending

// update brings the recipients of some records, which are in order, up to date.
func update(ctx context.Context, source Source, records []*trail.Record) error {
	open, terms := awaited{}, map[trail.Term]bool{}
	var after uint64
	for _, r := range records {
		p := newPending(r)
		if !r.Action.Carries() || p.settled() {
			continue
		}
		if len(open) == 0 {
			after = r.Seq
		}
		open[r.ID], terms[trail.MessageTerm(r.ID)] = append(open[r.ID], p), true
		for i := range r.Recipients {
			switch to := &r.Recipients[i]; {
			case to.Settled():
			case to.Group != "", len(terms) >= maxEndTerms: // A group's message may yet go to any member.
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
				open.applyRun(run)
			}
			if len(open) == 0 {
				return nil
			}
		}
	}
	return nil
}

func (open awaited) applyRun(run *trail.Run) {
	switch run.Like.Action {
	case trail.Delivery:
		for i := range run.Len {
			id := mqtt.MessageID{Run: run.ID.Run, N: run.ID.N + i}
			for _, progress := range run.Audience.Recipients {
				open.advance(id, run.Seq+i, progress)
			}
		}
	case trail.SessionEnd:
		for id, records := range open {
			for _, r := range records {
				if r.Seq < run.Seq {
					r.discard(run.Like)
				}
			}
			open.removeSettled(id)
		}
	default:
	}
}

// advance gives progress, which is record seq, to the first earlier record of the message that awaits it.
func (open awaited) advance(id mqtt.MessageID, seq uint64, progress trail.Recipient) {
	for _, r := range open[id] {
		if r.Seq < seq && r.advance(progress) {
			open.removeSettled(id)
			return
		}
	}
}

func (open awaited) removeSettled(id mqtt.MessageID) {
	if open[id] = slices.DeleteFunc(open[id], (*pending).settled); len(open[id]) == 0 {
		delete(open, id)
	}
}
