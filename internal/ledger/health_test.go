package ledger

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/assert"
)

// testLog keeps what a ledger logs.
type testLog struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *testLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *testLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// recordLog comes before the site starts.
func (s *site) recordLog() *testLog {
	log := &testLog{}
	s.options.Log = slog.New(slog.NewTextHandler(log, nil))
	return log
}

func (s *site) awaitStatus(what string, done func(op.LedgerStatus) bool) (status op.LedgerStatus) {
	s.t.Helper()
	assert.Eventually(s.t, s.card.Node+": "+what, func() bool {
		status = s.Status()
		return done(status)
	})
	return status
}

func TestASoleValidatorGoesOnAfterItsClockWasAhead(t *testing.T) {
	t.Parallel()
	s := newSite(t, op.Card{Member: "m1", Node: "n1"}, nil)
	// A first run with the clock ahead leaves such a genesis file, and every block is later than that.
	assert.NoError(t, Join(s.dir, assert.Must(op.NewGenesis([]op.Card{s.card}, time.Now().Add(2*time.Hour))), nil))
	for _, id := range []string{"a", "b"} {
		log := s.recordLog()
		s.start()
		s.commit(op.Create, id, "")
		status := s.awaitStatus("it names the clock", func(s op.LedgerStatus) bool { return s.Clock != "" && s.Quorum })
		assert.Contains(t, status.Clock, "ahead of this node's clock", "ops commit")
		s.halt()
		assert.Contains(t, log.String(), "a clock is wrong")
	}
}

func TestAWrongClockStallsANetworkByNameUntilItIsSet(t *testing.T) {
	t.Parallel()
	sites, _ := newNetwork(t, 2)
	right, slow := sites[0], sites[1]
	var offset atomic.Int64
	slow.options.hooks.Now = func() time.Time { return time.Now().Add(time.Duration(offset.Load())) }
	log := slow.recordLog()
	for _, s := range sites {
		s.options.hooks.StallTimeout = 300 * time.Millisecond
	}
	startAll(sites)
	right.commit(op.Create, "a", "")
	agree(t, sites...)
	slow.awaitIdle()

	offset.Store(int64(-10 * time.Minute))
	right.enqueue(Request{Op: op.Create, Subject: "b"})
	namesTheClock := func(s op.LedgerStatus) bool { return strings.Contains(s.Stalled, "ahead of this node's clock") }
	assert.Equal(t, slow.awaitStatus("it names the clock", namesTheClock).Quorum, false)
	assert.Equal(t, right.awaitStatus("it is stalled", func(s op.LedgerStatus) bool { return strings.Contains(s.Stalled, "overdue") }).Quorum, false)
	slow.halt() // It restarts in the middle of a height, with a proposal from its future in the log.
	assert.Contains(t, log.String(), "the ledger is stalled", "this node's clock")
	slow.start()
	slow.awaitStatus("it is back in consensus", func(s op.LedgerStatus) bool { return namesTheClock(s) && !s.CatchingUp })
	assert.Equal(t, right.Seq(), 1)

	offset.Store(0)
	for _, s := range sites {
		s.awaitStatus("it recovers", func(s op.LedgerStatus) bool { return s.Seq == 2 && s.Quorum && s.Stalled+s.Clock+s.Failure == "" })
	}
}

func TestAConsensusLogThatCannotBeOpenedStopsTheLedgerAlone(t *testing.T) {
	for _, members := range []int{1, 2} {
		t.Run(fmt.Sprint(members, " members"), func(t *testing.T) {
			t.Parallel()
			sites, _ := newNetwork(t, members)
			s := sites[0]
			wal := filepath.Join(s.dir, DataDir, "wal", "wal")
			assert.NoError(t, os.MkdirAll(wal, 0o700))
			startAll(sites)
			status := s.awaitStatus("the ledger stops", func(s op.LedgerStatus) bool { return s.Failure != "" })
			assert.Contains(t, status.Failure, wal, "is a directory")
			assert.Equal(t, status.Quorum, false)
			sites[members-1].awaitStatus("nobody counts on it", func(s op.LedgerStatus) bool { return s.Peers == 0 && !s.Quorum })
			s.enqueue(Request{Op: op.Create, Subject: "a"})
			s.halt()
			assert.NoError(t, os.Remove(wal))
			s.start()
			assert.Eventually(t, "the op is committed", func() bool { return s.Seq() == 1 })
		})
	}
}

func TestOldFilesOfTheConsensusLogAreDeleted(t *testing.T) {
	s := newLone(t, Options{})
	s.commit(op.Create, "a", "")
	s.halt()
	wal := filepath.Join(s.dir, DataDir, "wal", "wal")
	for _, suffix := range []string{".999", ".1000"} {
		assert.NoError(t, os.WriteFile(wal+suffix, nil, 0o600))
	}
	s.start()
	assert.Eventually(t, "only the newest file is left", func() bool {
		s.commit(op.Update, "a", "")
		return len(assert.Must(filepath.Glob(wal+"*"))) == 1
	})
	s.halt()
	s.start()
	s.commit(op.Update, "a", "")
}

func TestTheTrustValueAfterARekeyRefusesTheOldKey(t *testing.T) {
	s := newLone(t, Options{})
	genesis := s.Identity().Genesis
	s.commit(op.Create, "a", "")
	s.halt()
	clone := &site{t: t, dir: t.TempDir()}
	t.Cleanup(clone.halt)
	assert.NoError(t, os.CopyFS(clone.dir, os.DirFS(s.dir)))

	s.start()
	assert.NoError(t, os.Remove(filepath.Join(s.dir, NodeKeyFile)))
	s.change(s, op.NodeChange{Rekey: new(assert.Must(Init(s.dir, s.Identity().Card, nil)))})
	s.awaitIdle()
	verify := func(s *site, trust receipt.Trust) (*receipt.Proven, error) {
		return receipt.Verify(assert.Must(s.StateReceipt(s.context(), "a")), genesis, trust)
	}
	trust := assert.Must(verify(s, receipt.Trust{})).Trust
	assert.Must(verify(s, trust))
	s.awaitStatus("it shows the same value", func(s op.LedgerStatus) bool { return s.Trust == trust.String() })
	s.halt()
	s.start()
	s.commit(op.Update, "a", "")
	assert.Must(verify(s, trust))

	clone.start()
	for clone.Status().Height < trust.Height+2 {
		clone.commit(op.Update, "a", "")
		assert.Must(verify(clone, receipt.Trust{}))
		_, err := verify(clone, trust)
		assert.ErrorContains(t, err, "trusted point")
	}
}
