package audit

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// passes is the naive twin of the index and the filter.
func passes(f *query.Filter, r *trail.Record) bool {
	is := func(want, got string) bool { return want == "" || want == got }
	return r.Seq > f.After && is(f.Client, r.Client) && is(f.User, r.User) && is(string(f.Outcome), string(r.Outcome)) &&
		(f.Message.IsZero() || f.Message == r.ID) && (f.Actions == nil || slices.Contains(f.Actions, r.Action)) &&
		(f.Topic == "" || r.Topic != "" && topic.Matches(f.Topic, r.Topic)) && !r.Time.Before(f.Since) && (f.Until.IsZero() || !r.Time.After(f.Until)) &&
		(f.Recipient == "" || slices.ContainsFunc(r.Recipients, func(to trail.Recipient) bool { return to.Client == f.Recipient }))
}

func TestIndexFindsWhatAScanFinds(t *testing.T) {
	r, random := newRig(t), rand.New(rand.NewPCG(1, 1))
	clients := make([]*mqtt.Client, 30)
	for i := range clients {
		clients[i] = &mqtt.Client{ID: fmt.Sprint("c", i), User: fmt.Sprint("u", i%7)}
	}
	pick := func() *mqtt.Client { return clients[random.IntN(len(clients))] }
	for i := range 1500 {
		r.clock.Add(random.Int64N(300))
		*r.ids += random.Uint64N(20)
		switch random.IntN(100) {
		case 0:
			r.clock.Add(-random.Int64N(20_000))
		case 1, 2, 3, 4, 5, 6, 7, 8:
			r.flush()
		case 9, 10:
			r.see(mqtt.Action{Kind: mqtt.Subscribe, Client: pick(), Topic: "t/1", Refused: true})
		default:
			r.publish(pick(), fmt.Sprint("t/", random.IntN(3)), mqtt.Recipient{Client: pick(), Outcome: mqtt.Sent})
		}
		if i%300 == 299 { // Each start begins a segment.
			r.flush()
			r = r.reopened()
		}
	}
	all := r.records(query.Filter{})
	for range 150 {
		var f query.Filter
		for range 1 + random.IntN(3) {
			like := all[random.IntN(len(all))]
			[]func(){
				func() { f.Client = like.Client }, func() { f.User = like.User }, func() { f.Message = like.ID },
				func() { f.Since = like.Time }, func() { f.Until = like.Time }, func() { f.After = like.Seq },
				func() { f.Since, f.Until = like.Time, like.Time.Add(time.Second) }, func() { f.Topic = like.Topic },
				func() { f.Outcome = trail.Refused }, func() { f.Recipient = pick().ID },
				func() { f.Actions = []trail.Action{trail.Note, trail.Subscribe} },
			}[random.IntN(11)]()
		}
		var want []*trail.Record
		for _, rec := range all {
			if passes(&f, rec) {
				want = append(want, rec)
			}
		}
		if got := r.records(f); !reflect.DeepEqual(got, want) {
			t.Fatalf("%+v finds %d records, not %d", f, len(got), len(want))
		}
		f.Through = all[random.IntN(len(all))].Seq
		want = slices.DeleteFunc(want, func(rec *trail.Record) bool { return rec.Seq > f.Through })
		for rec, err := range query.Newest(t.Context(), r, f) {
			if assert.NoError(t, err); len(want) == 0 || rec.Seq != want[len(want)-1].Seq {
				t.Fatalf("%+v finds record %d out of turn", f, rec.Seq)
			}
			want = want[:len(want)-1]
		}
		if len(want) > 0 {
			t.Fatalf("%+v misses %d records backwards", f, len(want))
		}
	}
}

func TestQueryReadsOnlyWhatCanHoldTheAnswer(t *testing.T) {
	r := newRig(t)
	var id mqtt.MessageID
	var at time.Time
	for i := range 200 {
		r.clock.Add(5000)
		*r.ids += 5000
		if made := r.publish(&mqtt.Client{ID: fmt.Sprint("c", i)}, "t"); i == 77 {
			id, at = made, r.now().Time()
		}
		r.flush()
	}
	for name, scope := range map[string]query.Scope{
		"message": {Terms: []trail.Term{trail.MessageTerm(id)}}, "client": {Terms: []trail.Term{trail.ClientTerm("c77")}}, "time": {Since: at, Until: at},
	} {
		read := 0
		assert.NoError(t, r.search(t.Context(), scope, func(*summary) error { read++; return nil }))
		if read != 1 {
			t.Errorf("by %s, %d blocks are read", name, read)
		}
	}
}

func TestRecipientsFollowLaterNews(t *testing.T) {
	r := newRig(t)
	a, b := &mqtt.Client{ID: "a"}, &mqtt.Client{ID: "b"}
	to := func(c *mqtt.Client, group string, outcome mqtt.Outcome, cause mqtt.Cause) mqtt.Recipient {
		return mqtt.Recipient{Client: c, Group: group, Outcome: outcome, Cause: cause, QoS: 1}
	}
	ended := r.publish(a, "ended", to(b, "", mqtt.Sent, ""), to(a, "", mqtt.Queued, ""), to(nil, "old", mqtt.Queued, ""))
	r.flush()
	r.see(mqtt.Action{Kind: mqtt.SessionEnd, Client: b, Discarded: 1})
	r.see(mqtt.Action{Kind: mqtt.SessionEnd, Topic: "old", Discarded: 1})
	late := r.publish(a, "late", to(b, "", mqtt.Queued, ""), to(a, "", mqtt.Queued, ""))
	shared := r.publish(a, "shared", to(nil, "g", mqtt.Queued, ""))
	r.flush()
	r = r.reopened()
	r.progress(late, to(b, "", mqtt.Sent, ""))
	r.progress(late, to(a, "", mqtt.Dropped, mqtt.CauseExpired))
	r.progress(shared, to(a, "g", mqtt.Sent, ""))
	r.flush()
	r.progress(late, to(b, "", mqtt.Acknowledged, ""))
	r.progress(shared, to(b, "g", mqtt.Sent, ""))
	r.progress(shared, to(b, "", mqtt.Acknowledged, ""))
	for id, want := range map[mqtt.MessageID]string{
		ended:  "b dropped session_ended true; a queued  false;  dropped session_ended false",
		late:   "b acknowledged  true; a dropped expired false",
		shared: "a dropped handed_over true; b acknowledged  true",
	} {
		var got []string
		for _, to := range r.records(query.Filter{Message: id})[0].Recipients {
			got = append(got, fmt.Sprint(to.Client, " ", to.Outcome, " ", to.Reason, " ", to.Sent))
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
	if got := r.records(query.Filter{Recipient: "b", Topic: "shared"}); len(got) != 1 {
		t.Errorf("a group's message is found %d times by its recipient", len(got))
	}
}

func goldenSummary() []byte {
	s := summary{count: 1, epoch: 2, seq: 3, segment: 4, earliest: 5, latest: 6, reach: 7, cost: 8, total: 300, bloom: make([]byte, 4)}
	for i := range uint64(bloomProbes) {
		at, bit := s.probe(trail.ClientTerm("a"), i)
		s.bloom[at] |= bit
	}
	return s.encode()
}

func TestGoldenSummary(t *testing.T) {
	if got := hex.EncodeToString(goldenSummary()); got != "0102030405060708ac020a0c0c06" {
		t.Errorf("summary is %s", got)
	}
}

func FuzzSummary(f *testing.F) {
	f.Add(key(keySummary, 1), goldenSummary())
	f.Fuzz(func(_ *testing.T, key, value []byte) {
		if s, err := decodeSummary(key, value); err == nil {
			s.mayHave(trail.Term(s.total))
		}
	})
}
