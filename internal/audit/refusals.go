package audit

// This file limits the space that refused logins and HTTP calls take in the trail, since anyone who can reach a
// listener can cause any number of them.

import (
	"net/netip"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt"
)

const (
	// Each refusal gets a record of its own while a token bucket of bytes has room for it.
	refusalBurstBytes     = 512 << 10
	refusalBytesPerSecond = 256
	refusalRecordBytes    = 48  // the size of a record without its texts
	maxRefusalTextBytes   = 256 // a longer name or detail is truncated

	// Further refusals are only counted. Up to maxAggregates records keep a name and an address, and the rest are
	// counted without them.
	maxAggregates     = 16
	aggregateInterval = 30 * time.Second
	aggregateDetail   = "too many to record one by one"
)

// refusalLimiter is the token bucket, and the counts of the refusals that did not fit it.
type refusalLimiter struct {
	spentBytes int64 // as of updated
	updated    mqtt.Millis
	aggregates []mqtt.Action // each has its count in Discarded
	due        mqtt.Millis   // when the aggregates are to be recorded, in node time
}

// addRefusal records or counts a refused login or HTTP call.
func (r *Recorder) addRefusal(original *mqtt.Action) {
	a, l := *original, &r.refusals
	var who mqtt.Client
	if a.Client != nil {
		who = mqtt.Client{ID: truncateText(a.Client.ID), User: truncateText(a.Client.User)}
	}
	a.Client, a.Detail = &who, truncateText(a.Detail)
	if seconds := int64(a.Time-l.updated) / 1000; seconds != 0 {
		l.spentBytes, l.updated = max(0, l.spentBytes-max(0, seconds)*refusalBytesPerSecond), a.Time
	}
	if cost := int64(refusalRecordBytes + len(who.ID) + len(who.User) + len(a.Detail)); l.spentBytes+cost <= refusalBurstBytes {
		l.spentBytes += cost
		r.add(&a)
		return
	}
	source := mqtt.ConnInfo{Listener: a.Conn.Listener, Remote: netip.AddrPortFrom(a.Conn.Remote.Addr(), 0)}
	if !l.count(&a, who, source, len(l.aggregates) < maxAggregates) {
		l.count(&a, mqtt.Client{}, mqtt.ConnInfo{}, true)
	}
}

// count adds a refusal to the aggregate with the same kind, cause, client and source. It reports false if there is
// none and it may not create one.
func (l *refusalLimiter) count(a *mqtt.Action, who mqtt.Client, source mqtt.ConnInfo, mayCreate bool) bool {
	for i := range l.aggregates {
		aggregate := &l.aggregates[i]
		if aggregate.Kind == a.Kind && aggregate.Cause == a.Cause && *aggregate.Client == who && *aggregate.Conn == source {
			aggregate.Discarded++
			return true
		}
	}
	if mayCreate {
		l.aggregates = append(l.aggregates, mqtt.Action{
			Kind: a.Kind, Refused: true, Cause: a.Cause, Detail: aggregateDetail, Client: new(who), Conn: new(source), Discarded: 1,
		})
	}
	return mayCreate
}

// addAggregates records the counted refusals, and starts the next interval.
func (r *Recorder) addAggregates(date, now mqtt.Millis) {
	l := &r.refusals
	for i := range l.aggregates {
		l.aggregates[i].Time = date
		r.add(&l.aggregates[i])
	}
	l.aggregates, l.due = nil, now.Add(aggregateInterval)
}

func truncateText(s string) string {
	if len(s) <= maxRefusalTextBytes {
		return s
	}
	return strings.ToValidUTF8(s[:maxRefusalTextBytes], "") + "…"
}
