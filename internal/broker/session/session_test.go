package session_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker/prefix"
	"github.com/waybill-broker/waybill/internal/broker/queue"
	"github.com/waybill-broker/waybill/internal/broker/report"
	"github.com/waybill-broker/waybill/internal/broker/retain"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/broker/txn"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// recorder is a sink that writes down what it is given.
type recorder struct {
	busy    bool
	drop    mqtt.Cause
	lines   []string
	commits []uint64
}

func (r *recorder) Ready() bool { return !r.busy }

func (r *recorder) Deliver(d *session.Delivery) mqtt.Cause {
	if r.drop == "" {
		r.lines = append(r.lines, fmt.Sprintf("%s#%d%s", d.Message.Payload, d.ID, map[bool]string{true: "(again)"}[d.Duplicate]))
		r.commits = append(r.commits, d.Commit)
	}
	return r.drop
}

type twoPhaseRecorder struct{ *recorder }

func (r twoPhaseRecorder) Release(id session.DeliveryID, _ uint64) {
	r.lines = append(r.lines, fmt.Sprint("release#", id))
}

// fixture is one durable session, on a disk in memory.
type fixture struct {
	*session.Session
	t          *testing.T
	fs         *vfs.MemFS
	queueLimit int64
	store      *store.Store
	runner     *txn.Runner
	retained   *retain.Set
	sink       *recorder
}

func withSession(t *testing.T, queueLimit int64, test func(f *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, fs: vfs.NewCrashableMem(), queueLimit: queueLimit, retained: retain.InMemory(1 << 20)}
		set := f.open()
		f.run(func(tx *txn.Txn) {
			f.Session = set.New("c", &auth.Principal{}, true)
			f.Save(tx.Batch)
		})
		defer f.close()
		test(f)
	})
}

func (f *fixture) open() *session.Set {
	f.store = assert.Must(store.Open("db", store.Options{FS: f.fs}))
	queues := assert.Must(queue.Open(f.store, f.queueLimit))
	f.runner = txn.NewRunner(txn.Options{Store: f.store, Queues: queues, Log: report.NewRateLimitedLog(slog.New(slog.DiscardHandler))})
	set := session.NewSet(session.Config{
		Store: f.store, Runner: f.runner, Queues: queues, MaxBatchBytes: 1 << 30,
		Retained: func(string) *retain.Set { return f.retained },
		OnDamage: func(_ *session.Session, err error) { f.t.Error(err) },
	})
	assert.NoError(f.t, set.Load(mqtt.MillisOf(time.Now())))
	return set
}

func (f *fixture) close() {
	f.store.Locked(f.runner.Stop)
	f.runner.Wait()
	assert.NoError(f.t, f.store.Close())
}

func (f *fixture) cutPower() {
	synced := f.fs.CrashClone(vfs.CrashCloneCfg{})
	f.close()
	f.fs = synced
	f.Session = f.open().Get("c")
	f.SetPrincipal(&auth.Principal{})
}

// run returns when the work and all the commits and reads that follow from it are done.
func (f *fixture) run(work func(*txn.Txn)) {
	f.runner.Run(work)
	synctest.Wait()
}

func (f *fixture) attach(maxInflight int, twoPhase bool) {
	f.sink = new(recorder)
	f.run(func(tx *txn.Txn) {
		if twoPhase {
			f.Attach(twoPhaseRecorder{f.sink}, maxInflight)
		} else {
			f.Attach(f.sink, maxInflight)
		}
		f.Resume(tx)
	})
}

func (f *fixture) deliver(payload string, qos byte, ttl time.Duration) (result session.Result) {
	f.run(func(tx *txn.Txn) {
		m := &mqtt.Message{ID: tx.NewMessageID(), Topic: "t", Payload: []byte(payload), QoS: qos}
		if ttl != 0 {
			m.Expires = tx.Now.Add(ttl)
		}
		var d session.Delivery
		d.Reset(m, 1)
		d.SetOptions(&state.DeliveryOptions{QoS: 2})
		result = f.Deliver(tx, &d)
	})
	return result
}

func (f *fixture) ack(id session.DeliveryID) {
	f.run(func(tx *txn.Txn) {
		f.Ack(tx, id, true)
		f.Resume(tx)
	})
}

// expect checks what the sink was given since the last check.
func (f *fixture) expect(want string) {
	f.t.Helper()
	assert.Equal(f.t, strings.Join(f.sink.lines, " "), want)
	f.sink.lines = nil
}

func (f *fixture) queued() int {
	messages, _ := f.Backlog()
	return messages
}

func TestTheWindowBoundsWhatIsInFlight(t *testing.T) {
	withSession(t, 1<<20, func(f *fixture) {
		f.attach(2, false)
		for i, want := range []mqtt.Outcome{mqtt.Sent, mqtt.Sent, mqtt.Queued, mqtt.Queued} {
			assert.Equal(f.t, f.deliver(fmt.Sprint("m", i+1), 1, 0).Outcome, want)
		}
		f.expect("m1#1 m2#2")
		f.ack(2)
		f.expect("m3#3")
		assert.Equal(f.t, f.queued(), 4) // The first is not finished, so nothing leaves the queue.
		f.ack(2)
		f.expect("")
		f.ack(1)
		f.expect("m4#4")
		assert.Equal(f.t, f.queued(), 2)
	})
}

func TestABusySinkIsGivenOnlyWhatCannotWait(t *testing.T) {
	withSession(t, 1<<20, func(f *fixture) {
		assert.Equal(f.t, f.deliver("offline", 0, 0).Cause, mqtt.CauseOffline)
		f.attach(10, false)
		f.sink.busy = true
		f.deliver("waits", 1, 0)
		f.expect("")
		f.sink.busy = false
		f.deliver("behind", 1, 0)
		f.deliver("live", 0, 0)
		f.run(f.Resume)
		f.expect("live#0 waits#1 behind#2")
	})
}

func TestADurableDeliveryNamesTheCommitThatStoresIt(t *testing.T) {
	withSession(t, 1<<20, func(f *fixture) {
		f.attach(10, false)
		next := f.store.Synced() + 1
		assert.Equal(f.t, f.deliver("stored", 1, 0).Stored, true)
		assert.Equal(f.t, f.deliver("live", 0, 0).Stored, false)
		assert.DeepEqual(f.t, f.sink.commits, []uint64{next, 0})
	})
}

func TestEachDeliveryResumesAtItsStepAfterACrash(t *testing.T) {
	withSession(t, 1<<20, func(f *fixture) {
		f.attach(4, true)
		for _, payload := range []string{"unanswered", "finished", "received", "single", "unsent"} {
			f.deliver(payload, map[bool]byte{true: 1, false: 2}[payload == "single"], 0)
		}
		f.run(func(tx *txn.Txn) {
			f.Ack(tx, 2, true)
			f.AckReceipt(tx, 3)
		})
		f.expect("unanswered#1 finished#2 received#3 single#4 release#3")
		f.cutPower()
		f.attach(4, true)
		f.expect("unanswered#1(again) release#3 single#4(again) unsent#5")
	})
}

func TestASinkWithOnePhaseFinishesWhatWasReceived(t *testing.T) {
	withSession(t, 1<<20, func(f *fixture) {
		f.attach(4, true)
		f.deliver("received", 2, 0)
		f.deliver("unanswered", 2, 0)
		f.run(func(tx *txn.Txn) {
			f.AckReceipt(tx, 1)
			f.Detach()
		})
		f.attach(4, false)
		f.expect("unanswered#2(again)")
		f.ack(2)
		assert.Equal(f.t, f.queued(), 0)
	})
}

func TestWhatTheSinkDropsDoesNotBlockTheQueue(t *testing.T) {
	withSession(t, 1<<20, func(f *fixture) {
		f.attach(1, false)
		f.sink.drop = mqtt.CauseTooLarge
		assert.Equal(f.t, f.deliver("huge", 1, 0).Cause, mqtt.CauseTooLarge)
		f.sink.drop = ""
		f.deliver("small", 1, 0)
		f.expect("small#2")
	})
}

func TestAFullQueueThrottlesThenDropsUntilItsFrontExpires(t *testing.T) {
	withSession(t, 100, func(f *fixture) {
		if r := f.deliver(strings.Repeat("x", 100), 1, time.Minute); r.Full == nil {
			f.t.Fatalf("a queue over its limit gave %+v", r)
		}
		time.Sleep(mqtt.BackpressureTimeout)
		assert.Equal(f.t, f.deliver("dropped", 1, 0).Cause, mqtt.CauseQueueFull)
		time.Sleep(time.Minute)
		assert.Equal(f.t, f.deliver("fresh", 1, 0).Outcome, mqtt.Queued)
		f.attach(10, false)
		f.expect("fresh#2")
	})
}

func TestAPurgeAlsoDiscardsWhatIsHeldBackDuringAMove(t *testing.T) {
	withSession(t, 1<<20, func(f *fixture) {
		f.run(func(tx *txn.Txn) { f.ImportDeliveries(tx, new(state.Moving)) })
		f.deliver("stale", 1, 0)
		f.run(func(tx *txn.Txn) { assert.Equal(f.t, f.Purge(tx), 1) })
		f.deliver("fresh", 1, 0)
		f.cutPower()
		f.attach(10, false)
		var release func()
		release = func() { f.runner.RunSoon(func(tx *txn.Txn) { f.ReleaseHeld(tx, release) }) }
		f.run(func(*txn.Txn) { release() })
		f.expect("fresh#1")
	})
}

func TestARetainedReplayGoesOnWhereACrashLeftIt(t *testing.T) {
	withSession(t, 1<<20, func(f *fixture) {
		f.attach(1, false)
		f.run(func(tx *txn.Txn) {
			for _, name := range []string{"a", "b", "c"} {
				f.retained.Put(tx.Batch, &mqtt.Message{ID: tx.NewMessageID(), Topic: name, Payload: []byte(name), QoS: 1, Retain: true}, tx.Now)
			}
			sub := f.NewSubscription("#", prefix.Filter{Filter: "#"}, 1, 0)
			if refusal := sub.ChooseReplay(nil); refusal != nil {
				f.t.Error(refusal)
			}
			f.AddSubscription(tx.Batch, sub)
			f.Resume(tx)
		})
		f.ack(1)
		f.expect("a#1 b#2")
		f.cutPower()
		f.attach(10, false)
		f.expect("b#2(again) c#3")
	})
}
