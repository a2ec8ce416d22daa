package audit

// Anyone who can reach a listener can be refused, as often as they like. This file keeps that from filling the trail.

import (
	"net/netip"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt"
)

const (
	// Refused logins and calls each get a record while they stay within a budget of bytes.
	strangerBurst     = 512 << 10
	strangerPerSecond = 256
	strangerCost      = 48  // a record, before its texts
	maxStrangerText   = 256 // bytes kept of a name or a detail
	// Beyond the budget they are counted: in this many records with a name and an address, and one for all the rest.
	maxFolded    = 16
	foldInterval = 30 * time.Second
	foldedDetail = "too many to record one by one"
)

type flood struct {
	spent   int64 // of the budget, as of updated
	updated mqtt.Millis
	folded  []mqtt.Action
	due     mqtt.Millis // when they are to be recorded, in node time
}

// addStranger records a refused login or HTTP call.
func (r *Recorder) addStranger(original *mqtt.Action) {
	a, f := *original, &r.flood
	var who mqtt.Client
	if a.Client != nil {
		who = mqtt.Client{ID: clip(a.Client.ID), User: clip(a.Client.User)}
	}
	a.Client, a.Detail = &who, clip(a.Detail)
	if seconds := int64(a.Time-f.updated) / 1000; seconds != 0 {
		f.spent, f.updated = max(0, f.spent-max(0, seconds)*strangerPerSecond), a.Time
	}
	if cost := int64(strangerCost + len(who.ID) + len(who.User) + len(a.Detail)); f.spent+cost <= strangerBurst {
		f.spent += cost
		r.add(&a)
		return
	}
	door := mqtt.ConnInfo{Listener: a.Conn.Listener, Remote: netip.AddrPortFrom(a.Conn.Remote.Addr(), 0)}
	if !f.count(&a, who, door, len(f.folded) < maxFolded) {
		f.count(&a, mqtt.Client{}, mqtt.ConnInfo{}, true)
	}
}

// count adds one to the folded record that is like this, if there is one or it may start one.
func (f *flood) count(a *mqtt.Action, who mqtt.Client, door mqtt.ConnInfo, mayStart bool) bool {
	for i := range f.folded {
		if like := &f.folded[i]; like.Kind == a.Kind && like.Cause == a.Cause && *like.Client == who && *like.Conn == door {
			like.Discarded++
			return true
		}
	}
	if mayStart {
		f.folded = append(f.folded, mqtt.Action{
			Kind: a.Kind, Refused: true, Cause: a.Cause, Detail: foldedDetail, Client: new(who), Conn: new(door), Discarded: 1,
		})
	}
	return mayStart
}

func (r *Recorder) addFolded(date, now mqtt.Millis) {
	f := &r.flood
	for i := range f.folded {
		f.folded[i].Time = date
		r.add(&f.folded[i])
	}
	f.folded, f.due = nil, now.Add(foldInterval)
}

func clip(s string) string {
	if len(s) <= maxStrangerText {
		return s
	}
	return strings.ToValidUTF8(s[:maxStrangerText], "") + "…"
}
