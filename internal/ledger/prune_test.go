package ledger

import (
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/sys/clock"
)

// A test cannot set the machine's clock, so it tells the node that its last run was a year ago.
func TestAJumpOfTheClockPrunesNoEvents(t *testing.T) {
	t.Parallel()
	s := newSite(t, op.Card{Member: "m1", Node: "n1"}, nil)
	assert.NoError(t, Join(s.dir, assert.Must(op.NewGenesis([]op.Card{s.card}, time.Now())), nil))
	s.options.KeepEvents = time.Millisecond
	s.options.Clock = assert.Must(clock.Open(clock.Options{LastWrite: time.Now().AddDate(-1, 0, 0)}))
	s.start()
	event := s.commit(op.Create, "a", "{}")
	assert.Eventually(t, "the event is old by the system clock", func() bool { return time.Since(event.Time.Std()) > 10*s.options.KeepEvents })
	s.ReleaseEvents(event.Seq)
	assert.NoError(t, s.pruneOldEvents())
	assert.Equal(t, s.PrunedTo(), 0)

	s.halt()
	s.options.Clock = nil
	s.start()
	s.ReleaseEvents(event.Seq)
	assert.Eventually(t, "the event is pruned without a jump", func() bool { return s.PrunedTo() == event.Seq })
}
