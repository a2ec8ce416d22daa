package audit

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

func notes(reason mqtt.Cause) query.Filter {
	return query.Filter{Actions: []trail.Action{trail.Note}, Reason: reason}
}

func TestOnlyACrashLeavesAGap(t *testing.T) {
	r := newRig(t)
	r.publish(nil, "kept")
	r.flush()
	if got := r.reopened().records(notes(trail.Crashed)); len(got) != 1 {
		t.Errorf("a crash left %d marks", len(got))
	}
	r.publish(nil, "last")
	assert.NoError(t, r.Close())
	r = r.reopened()
	if marks, last := r.records(notes(trail.Crashed)), r.records(query.Filter{Topic: "last"}); len(marks) != 0 || len(last) != 1 {
		t.Errorf("a clean stop left %d marks and %d of its last record", len(marks), len(last))
	}
}

func TestTrimmingBySizeIsReportedAndKeepsTheChain(t *testing.T) {
	const limit = 20_000
	r, ledger := newRig(t, func(o *Options) { o.MaxSize = limit }), newLedger()
	for i := range 300 {
		r.publish(&mqtt.Client{ID: fmt.Sprint("c", i)}, "t")
		if r.flush(); r.Size() > limit {
			t.Fatalf("the trail holds %d bytes", r.Size())
		}
		if i%20 == 0 {
			assert.NoError(t, r.anchor(t.Context(), ledger))
			r = r.reopened()
		}
	}
	r.clock.Add(trimNoteInterval.Milliseconds())
	r.flush()
	first := r.records(query.Filter{})[0]
	report, err := verify(r.export(ledger))
	assert.NoError(t, err)
	if report.Trimmed < 200 || first.Seq != report.Trimmed+1 || report.PushedOut == 0 {
		t.Errorf("the first record is %d, and the report is %+v", first.Seq, report)
	}
	if stale, err := r.numbers(key(keyTerm, uint64(trail.ClientTerm("c0"))), key(keyTerm, uint64(trail.ClientTerm("c0"))+1)); err != nil || len(stale) > 0 {
		t.Errorf("the index keeps %v for a trimmed client: %v", stale, err)
	}
}

func TestTrimmingByAge(t *testing.T) {
	r := newRig(t, func(o *Options) { o.MaxAge = time.Hour })
	for _, name := range []string{"old", "young", "new"} {
		r.publish(nil, name)
		r.flush()
		if name != "new" {
			r.clock.Add((40 * time.Minute).Milliseconds())
		}
	}
	if got := r.records(query.Filter{}); len(got) != 2 || got[0].Topic != "young" {
		t.Errorf("%d records are left, from %+v", len(got), got[0])
	}
}

func TestFloodOfRefusedLoginsIsCountedAndPushesNothingOut(t *testing.T) {
	const flood = 100_000
	r := newRig(t, func(o *Options) { o.MaxSize = 1 << 20 })
	r.publish(nil, "precious")
	long := strings.Repeat("x", 60_000)
	for i := range flood {
		source := &mqtt.ConnInfo{Remote: netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), uint16(i))}
		r.see(mqtt.Action{Kind: mqtt.Connect, Refused: true, Cause: mqtt.CauseUnauthenticated, Conn: source, Client: &mqtt.Client{ID: fmt.Sprint(i), User: long}})
		r.clock.Add(1)
	}
	r.flush()
	rows, err := query.Denied(t.Context(), r, query.Filter{})
	assert.NoError(t, err)
	var counted uint64
	for _, row := range rows {
		counted += row.Count
	}
	if counted != flood || len(r.records(query.Filter{Topic: "precious"})) != 1 || r.Size() > refusalBurstBytes {
		t.Errorf("%d refusals are counted in %d bytes", counted, r.Size())
	}
}

func TestPublishersWaitWhileTheTrailIsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const total = (maxWaiting + 1) * trail.MaxRecords
		slow := make(chan struct{})
		var stalled atomic.Bool
		r := newRig(t, func(o *Options) {
			o.Now = func() time.Time { // Only the writer asks from now on.
				if stalled.Load() {
					<-slow
				}
				return time.Unix(1, 0)
			}
		})
		stalled.Store(true)
		go r.flush()
		synctest.Wait()
		for range total {
			r.Observe(&mqtt.Action{Kind: mqtt.Subscribe})
		}
		var passed atomic.Bool
		go func() {
			r.Throttle()
			passed.Store(true)
		}()
		if synctest.Wait(); passed.Load() {
			t.Error("a publisher was not held")
		}
		close(slow)
		r.flush()
		if synctest.Wait(); !passed.Load() || r.Head().Records != 1+total {
			t.Errorf("%d records were written", r.Head().Records)
		}
	})
}

// countingLedger tells of each anchor.
type countingLedger struct {
	*memoryLedger
	anchored chan op.Anchor
}

func (l countingLedger) Anchor(ctx context.Context, a op.Anchor) error {
	l.anchored <- a
	return l.memoryLedger.Anchor(ctx, a)
}

func TestOnlyNewsIsAnchored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, ledger := newRig(t), countingLedger{newLedger(), make(chan op.Anchor, 100)}
		anchorsInTenMinutes := func(r *rig) int {
			before := len(ledger.anchored)
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
			defer cancel()
			r.KeepAnchored(ctx, ledger, func() time.Duration { return time.Minute })
			return len(ledger.anchored) - before
		}
		idle := anchorsInTenMinutes(r)
		r.publish(nil, "t")
		busy := anchorsInTenMinutes(r)
		r.publish(nil, "t")
		assert.NoError(t, r.Close())
		r = r.reopened()
		left := anchorsInTenMinutes(r)
		assert.NoError(t, r.Close())
		if again := anchorsInTenMinutes(r.reopened()); idle != 0 || busy != 1 || left != 1 || again != 0 {
			t.Errorf("anchors: %d idle, %d after a record, %d for one left by a stop, %d after an idle restart", idle, busy, left, again)
		}
	})
}
