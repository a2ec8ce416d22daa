package query

// This file applies later progress to the recipients of one record.

import (
	"cmp"
	"slices"

	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// indexThreshold is the number of recipients from which a record's are indexed by name.
const indexThreshold = 16

// HandedOver is the reason for a member of a shared subscription whose unacknowledged message went to another.
const HandedOver mqtt.Cause = "handed_over"

// pending is a record that awaits progress. One progress record costs the same however many recipients the record has.
type pending struct {
	*trail.Record
	unsettled int
	byName    map[string][]int // the places of each client id and each group; nil until it is needed
}

func newPending(r *trail.Record) *pending {
	p := &pending{Record: r}
	for i := range r.Recipients {
		if !r.Recipients[i].Settled() {
			p.unsettled++
		}
	}
	return p
}

func (p *pending) settled() bool { return p.unsettled == 0 }

// find returns the place of an unsettled recipient that matches, or -1. Any that does has name as its client or group.
func (p *pending) find(name string, matches func(*trail.Recipient) bool) int {
	if len(p.Recipients) < indexThreshold {
		return slices.IndexFunc(p.Recipients, func(to trail.Recipient) bool { return !to.Settled() && matches(&to) })
	}
	if p.byName == nil {
		p.byName = make(map[string][]int, len(p.Recipients))
		for at := range p.Recipients {
			p.index(at)
		}
	}
	for _, at := range p.byName[name] {
		if to := &p.Recipients[at]; !to.Settled() && matches(to) {
			return at
		}
	}
	return -1
}

func (p *pending) index(at int) {
	for _, name := range [...]string{p.Recipients[at].Client, p.Recipients[at].Group} {
		if name != "" && p.byName != nil {
			p.byName[name] = append(p.byName[name], at)
		}
	}
}

// setOutcome changes an unsettled recipient.
func (p *pending) setOutcome(at int, outcome trail.Outcome, reason mqtt.Cause) {
	to := &p.Recipients[at]
	to.Outcome, to.Reason = outcome, reason
	if to.Settled() {
		p.unsettled--
	}
}

// advance reports whether the record awaited this progress.
func (p *pending) advance(progress trail.Recipient) bool {
	// An acknowledgement names no group, and is for a copy that was sent.
	answer := progress.Outcome == trail.Acknowledged || progress.Reason == mqtt.CauseRejected
	at := p.find(cmp.Or(progress.Client, progress.Group), func(to *trail.Recipient) bool {
		return to.Client == progress.Client && to.User == progress.User && (answer && to.Sent || !answer && to.Group == progress.Group)
	})
	if at >= 0 {
		p.Recipients[at].Sent = p.Recipients[at].Sent || progress.Sent
		p.setOutcome(at, progress.Outcome, progress.Reason)
		return true
	}
	if progress.Group == "" {
		return false
	}
	at = p.find(progress.Group, func(to *trail.Recipient) bool { return to.Group == progress.Group })
	if at < 0 {
		return false
	}
	if p.Recipients[at].Client != "" { // A member left without acknowledging it, and it went back to the group.
		p.setOutcome(at, trail.Dropped, HandedOver)
		at, p.Recipients = len(p.Recipients), append(p.Recipients, trail.Recipient{})
		p.unsettled++
	}
	p.Recipients[at] = progress // It has left the group's queue.
	p.setOutcome(at, progress.Outcome, progress.Reason)
	p.index(at)
	return true
}

// discard marks as dropped the copies that a session or a group had not received when it ended or was purged.
func (p *pending) discard(end *trail.Record) {
	belongsToEnded := func(to *trail.Recipient) bool {
		return to.Client == end.Client && (to.Client != "" && to.User == end.User || to.Group == end.Topic)
	}
	name := cmp.Or(end.Client, end.Topic)
	for at := p.find(name, belongsToEnded); at >= 0; at = p.find(name, belongsToEnded) {
		p.setOutcome(at, trail.Dropped, cmp.Or(end.Reason, mqtt.CauseSessionEnded))
	}
}
