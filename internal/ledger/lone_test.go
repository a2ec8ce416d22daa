package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/store"
)

// newLone starts a node in an empty directory.
func newLone(t *testing.T, options Options) *site {
	t.Parallel()
	s := &site{t: t, dir: t.TempDir(), options: options}
	t.Cleanup(s.halt)
	s.start()
	return s
}

// awaitIdle waits until the last block proves the present state, so that no other is called for.
func (s *site) awaitIdle() int64 {
	assert.Eventually(s.t, "the ledger is idle", func() bool {
		status := s.Status()
		block, err := s.engine.Block(status.Height)
		return err == nil && block.AppHash == status.AppHash && status.Waiting == 0
	})
	return s.Status().Height
}

func TestAnIdleLedgerWritesNoBlocksAndKeepsTime(t *testing.T) {
	s := newLone(t, Options{})
	s.commit(op.Create, "a", "")
	s.commit(op.Offer, "a", `{"to":"m2","expires":"1h"}`)
	height := s.awaitIdle()
	time.Sleep(1500 * time.Millisecond) // Idling is what is tested. It must outlast the second after which time is stale.
	if now := s.Status().Height; now != height {
		t.Errorf("the height went from %d to %d", height, now)
	}
	before := op.TimeOf(time.Now())
	if event := s.commit(op.Withdraw, "a", ""); event.Time < before {
		t.Errorf("an event after %s has the time %s", before, event.Time)
	}
}

func TestADeadlinePassesWithoutOpsAndAcrossARestart(t *testing.T) {
	s := newLone(t, Options{})
	s.commit(op.Create, "a", "")
	offered := s.commit(op.Offer, "a", `{"to":"m2","expires":"700ms"}`)
	s.halt()
	s.start()
	assert.Eventually(t, "the offer expires", func() bool { return s.Seq() == 3 })
	var event op.Event
	assert.NoError(t, json.Unmarshal(assert.Must(s.Asset("a")).Event, &event))
	if event.Op != op.OfferExpired || event.Time < offered.Time+700 {
		t.Errorf("after an offer at %s: %+v", offered.Time, event)
	}
	s.awaitIdle()
}

func TestResultsComeOnceByCursorAcrossRestarts(t *testing.T) {
	const perRun = releaseEvery/2 + 1
	s := newLone(t, Options{})
	var cursor Ticket
	for run := range 3 {
		s.halt()
		s.open() // The ops are journalled while the ledger is not running.
		var requests []Request
		for i := run * perRun; i < (run+1)*perRun; i++ {
			requests = append(requests, Request{Op: op.Create, Subject: fmt.Sprint(i / 2), Reply: fmt.Append(nil, i)})
		}
		s.enqueue(requests...)
		s.halt()
		s.start()
		s.Release(cursor)
		next := run * perRun
		assert.Eventually(t, "every result is there", func() bool {
			for _, o := range assert.Must(s.Results(cursor, 500)) {
				var result op.Result
				assert.NoError(t, json.Unmarshal(o.JSON(), &result))
				if string(o.Reply) != fmt.Sprint(next) || result.OK != (next%2 == 0) || !result.OK && result.Code != op.Exists {
					t.Fatalf("result %d went to %s: %s", next, o.Reply, o.JSON())
				}
				cursor, next = o.Ticket, next+1
			}
			return next == (run+1)*perRun
		})
	}
}

func TestAFullJournalRefuses(t *testing.T) {
	s := newLone(t, Options{JournalLimit: 1000})
	s.halt()
	s.open()
	taken := uint64(0)
	s.broker.Update(func(batch *store.Batch) {
		for ; ; taken++ {
			if _, refusal := s.Submit(batch, s.prepare(Request{Op: op.Create, Subject: fmt.Sprint(taken)})); refusal != nil {
				if refusal.Code != op.Overloaded || !s.JournalIsFilling() {
					t.Error(refusal)
				}
				return
			}
		}
	})
	assert.NoError(t, s.Start())
	s.awaitIdle()
	if s.commit(op.Create, "more", ""); taken == 0 || s.Seq() != taken+1 {
		t.Errorf("%d ops were taken, and the seq is %d", taken, s.Seq())
	}
}

func TestARestoredJournalNeitherRepeatsNorLosesOps(t *testing.T) {
	s := newLone(t, Options{})
	s.commit(op.Create, "a", "")
	s.halt()
	s.open()
	s.enqueue(Request{Op: op.Update, Subject: "a", User: "u"})
	s.halt()
	journal, backup := filepath.Join(s.dir, "broker"), t.TempDir()
	assert.NoError(t, os.CopyFS(backup, os.DirFS(journal)))
	s.start()
	s.commit(op.Update, "a", "")
	s.halt()
	// The state is lost too, and is rebuilt from the blocks.
	assert.NoError(t, errors.Join(os.RemoveAll(journal), os.CopyFS(journal, os.DirFS(backup)), os.RemoveAll(filepath.Join(s.dir, DataDir, stateDir))))
	s.start()
	if event := s.commit(op.Update, "a", ""); event.Version != 4 {
		t.Errorf("version %d, want 4", event.Version)
	}
}

func TestADamagedLedgerFailsAloneAndKeepsOps(t *testing.T) {
	s := newLone(t, Options{})
	s.commit(op.Create, "a", "")
	s.halt()
	path := assert.Must(filepath.Glob(filepath.Join(s.dir, DataDir, "signed-*.json")))[0]
	sound := assert.Must(os.ReadFile(path))
	assert.NoError(t, os.WriteFile(path, []byte("{"), 0o600))
	s.start()
	assert.Eventually(t, "the failure shows", func() bool { return strings.Contains(s.Status().Failure, "signing twice") })
	ended, end := context.WithCancel(context.Background())
	end()
	outcomes, err := s.Do(ended, s.prepare(Request{Op: op.Create, Subject: "b"}))
	if !errors.Is(err, context.Canceled) || !outcomes[0].Waiting || s.Status().Quorum || assert.Must(s.Asset("a")).Version != 1 {
		t.Fatalf("%+v, %v", outcomes, err)
	}
	s.halt()
	assert.NoError(t, os.WriteFile(path, sound, 0o600))
	s.start()
	assert.Eventually(t, "the op is committed", func() bool { return s.Seq() == 2 })
}

func TestJoinArchivesALoneLedger(t *testing.T) {
	s := newLone(t, Options{})
	s.commit(op.Create, "old", "")
	left := s.Identity().Genesis.Network
	genesis := assert.Must(op.NewGenesis([]op.Card{assert.Must(Init(s.dir, op.Card{Member: "acme", Node: "dock"}, nil))}, time.Now()))
	if err := Join(s.dir, genesis, nil); err == nil || !strings.Contains(err.Error(), "running") {
		t.Fatalf("joining while it runs: %v", err)
	}
	s.halt()
	assert.NoError(t, Join(s.dir, genesis, []string{"seed.example:7883"}))
	s.start()
	event := s.commit(op.Create, "old", "")
	if event.Seq != 1 || event.Actor != "acme/u" || len(s.Identity().Seeds) != 1 || !exists(filepath.Join(s.dir, ArchiveDir, left, DataDir, stateDir)) {
		t.Errorf("after joining: %+v", event)
	}
}

func TestTheOnlyValidatorTakesANewKeyInPlace(t *testing.T) {
	s := newLone(t, Options{})
	assert.NoError(t, os.Remove(filepath.Join(s.dir, NodeKeyFile)))
	card := assert.Must(Init(s.dir, s.Identity().Card, nil))
	s.change(s, op.NodeChange{Rekey: &card})
	s.awaitIdle()
	s.halt()
	s.start()
	s.commit(op.Create, "a", "")
}
