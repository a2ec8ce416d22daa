package audit

import (
	"fmt"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

func (r *rig) gaps(f query.Filter) (text string) {
	r.flush()
	for _, g := range assert.Must(r.Gaps(r.t.Context(), f)) {
		text += fmt.Sprintf("%s %d-%d; ", g.Reason, g.After, g.Before)
	}
	return text
}

// publishLater returns the time of a message that has an entry of its own, with a minute before and after it.
func (r *rig) publishLater() time.Time {
	r.clock.Add(time.Minute.Milliseconds())
	at := r.now().Time()
	r.publish(nil, "t")
	r.flush()
	r.clock.Add(time.Minute.Milliseconds())
	return at
}

func TestGapsAreThoseThatTheQuestionReaches(t *testing.T) {
	r := newRig(t)
	first := r.publishLater()
	assert.Equal(t, r.gaps(query.Filter{}), "")
	r = r.reopened()
	second := r.publishLater()
	r = r.reopened(func(o *Options) {
		assert.NoError(t, o.Store.UpdateSync(t.Context(), logstore.MarkRestored))
	})
	r.publishLater()
	assert.NoError(t, r.Close())
	r = r.reopened(func(o *Options) { o.Key = assert.Key(2) })
	last := r.publishLater()

	for want, f := range map[string]query.Filter{
		"crash 2-3; restored 5-6; ":                            {},
		"rekeyed 0-6; crash 2-3; restored 5-6; rekeyed 5-10; ": {Digest: "00"},
		"restored 5-6; ":                                       {Since: second},
		"crash 2-3; ":                                          {Through: 4},
		"rekeyed 5-10; ":                                       {Digest: "00", After: 6},
	} {
		assert.Equal(t, r.gaps(f), want)
	}
	assert.Equal(t, r.gaps(query.Filter{Until: first.Add(-time.Second)}), "")
	assert.Equal(t, r.gaps(query.Filter{Since: last, Digest: "00"}), "")
	assert.Equal(t, r.gaps(query.Filter{After: r.Head().Records, Digest: "00"}), "")

	trace := assert.Must(r.Trace(t.Context(), nil, mqtt.MessageID{Run: 9, N: 9}))
	assert.Equal(t, trace.Answers[0].Incomplete, true)
}

func TestTrimmedRecordsAreAGap(t *testing.T) {
	r := newRig(t, func(o *Options) { o.MaxAge = time.Hour })
	old := r.publishLater()
	r.clock.Add((2 * time.Hour).Milliseconds())
	r.publishLater()
	assert.Equal(t, r.gaps(query.Filter{Since: old}), "expired 0-3; ")
	assert.Equal(t, r.gaps(query.Filter{Since: old.Add(time.Minute)}), "")
	assert.Equal(t, r.gaps(query.Filter{After: 2}), "")

	r = newRig(t, func(o *Options) { o.MaxAge, o.MaxSize = time.Hour, 1 })
	r.publishLater() // Trimming the first record adds a note, which pushes out the second.
	assert.Equal(t, r.gaps(query.Filter{}), "trimmed 0-3; ")
}

func TestALostTrailIsAGap(t *testing.T) {
	r := newRig(t, func(o *Options) { o.Anchored = op.Anchor{Epoch: 5, Seq: 9} })
	assert.Equal(t, r.gaps(query.Filter{}), "lost 0-1; ")
	assert.NoError(t, r.Close())
	assert.Equal(t, r.reopened().gaps(query.Filter{}), "lost 0-1; ")
}
