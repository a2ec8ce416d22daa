package audit

import (
	"fmt"
	"slices"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

func TestTheQuestionsSeeWhatWasForwardedOrDroppedLater(t *testing.T) {
	r := newRig(t)
	m := &mqtt.Message{ID: r.publish(nil, "t")}
	r.see(mqtt.Action{Kind: mqtt.Forward, Topic: "t", Message: m, Hops: []mqtt.Hop{{Node: "n2"}}})
	r.see(mqtt.Action{Kind: mqtt.Forward, Topic: "t", Message: m, Hops: []mqtt.Hop{{Node: "n3", Cause: mqtt.CauseForbidden}}})
	r.see(mqtt.Action{Kind: mqtt.Forward, Discarded: 5, Hops: []mqtt.Hop{{Node: "n4", Cause: "peer_removed"}}})
	r.flush()

	var got []string
	who, err := query.Who(t.Context(), r, query.Filter{Message: m.ID})
	assert.NoError(t, err)
	for _, row := range who {
		got = append(got, "who "+row.Node)
	}
	policy := &query.Policy{Rules: []query.Rule{{Name: "nobody", Topics: []string{"t"}}}}
	for breach, err := range query.Check(t.Context(), r, query.Filter{}, policy, func(string) string { return "m2" }) {
		assert.NoError(t, err)
		got = append(got, "check "+breach.Hops[0].Node)
	}
	for rec, err := range query.Undelivered(t.Context(), r, query.Filter{}) {
		assert.NoError(t, err)
		got = append(got, fmt.Sprintf("%s %d %v", rec.Action, rec.Count, query.Shortfalls(rec)))
	}
	trace, err := r.Trace(t.Context(), nil, m.ID)
	assert.NoError(t, err)
	got = append(got, fmt.Sprint("trace ", trace.forwardedTo()))
	want := []string{"who n2", "check n2", "forward 0 [{n3 forbidden}]", "forward 5 [{n4 peer_removed}]", "trace [n2]"}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}
