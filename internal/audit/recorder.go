// Package audit records what a node does in a signed log, and finds it again.
//
// Observe only adds to a block in memory. One goroutine packs, signs and indexes the blocks, syncs them at least
// once a second, and trims the oldest.
package audit

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/audit/evidence"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/siglog"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/logstore"
	"github.com/waybill-broker/waybill/internal/sys/clock"
)

const (
	// flushInterval is the longest that a record stays in memory, and so about what a crash can cost.
	flushInterval = time.Second
	// maxWaiting is how many full blocks may wait for the disk before publishers are slowed.
	maxWaiting = 8
	logName    = "audit"
)

// How the last run left the trail.
const (
	stateRunning    = "running"
	stateUnanchored = "unanchored"
	stateAnchored   = "anchored"
)

// Options configure Open.
type Options struct {
	Store                 *store.Store // the trail's own
	Network, Member, Node string
	Key                   ed25519.PrivateKey
	MaxSize               int64         // 0 is no limit
	MaxAge                time.Duration // 0 is no limit
	Anchored              op.Anchor     // this node's last anchor. If the trail has not got that far, it was put back, and starts a new epoch.
	Log                   *slog.Logger
	Now                   func() time.Time // dates the records; nil is time.Now
	Clock                 *clock.Clock     // measures their age; nil leaves that to Now
}

// Recorder is a node's audit trail. Its methods are safe for concurrent use.
type Recorder struct {
	opt   Options
	key   *trail.DigestKey
	codec *trail.Codec
	logs  *logstore.Logs
	log   *logstore.Log
	link  string // the last hash of the epoch before that of log, if there was one

	mu          sync.Mutex // taken after the broker's lock, and held for no I/O
	open        *trail.Builder
	waiting     []*trail.Builder
	spare       []*trail.Builder
	refusals    refusalLimiter
	room        sync.Cond
	closed      bool
	behind      atomic.Bool
	needsAnchor atomic.Bool // an action has been recorded since the last anchor
	exports     atomic.Int32
	size        atomic.Uint64
	recent      recentBlocks

	evidence  atomic.Pointer[[]string] // the filters of the topics whose payloads get a salted digest, or nil
	startGaps startGaps
	buffers   buffers

	// The writer's own.
	packed      []trail.Finished
	packedBytes int
	index       indexWriter
	retainer    retainer

	wake    chan struct{}
	flushes chan func() // each is run by the writer, once all that was observed is on disk
	stop    chan struct{}
	stopped chan struct{}
}

// Open goes on with the trail in a store, and marks the gap if the last run did not end with Close.
func Open(opt Options) (*Recorder, error) {
	if opt.Now == nil {
		opt.Now = time.Now
	}
	opt.Log = cmp.Or(opt.Log, slog.New(slog.DiscardHandler))
	digestKey, err := trail.NewDigestKey(opt.Key.Seed())
	if err != nil {
		return nil, err
	}
	r := &Recorder{
		opt: opt, key: digestKey, open: trail.NewBuilder(digestKey),
		wake: make(chan struct{}, 1), flushes: make(chan func()), stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	r.room.L = &r.mu
	if r.codec, err = trail.NewCodec(); err != nil {
		return nil, err
	}
	restored, err := logstore.Restored(opt.Store)
	if err != nil {
		return nil, err
	}
	if r.logs, err = logstore.Open(logstore.Options{Store: opt.Store, Network: opt.Network, Key: opt.Key, Now: opt.Now}); err != nil {
		return nil, err
	}
	if err := r.loadPeople(); err != nil {
		return nil, err
	}
	if err := r.begin(restored); err != nil {
		return nil, err
	}
	go r.write()
	return r, nil
}

func (r *Recorder) begin(restored bool) error {
	state, used, err := r.opt.Store.Get(key(keyState))
	if err != nil {
		return err
	}
	last, _, err := r.lastSummary()
	if err != nil {
		return err
	}
	r.index = indexWriter{last: last}
	r.needsAnchor.Store(used && string(state) != stateAnchored)
	since := last.latest.Time().Format(time.RFC3339Nano)
	if restored {
		r.note(trail.Restored, 0, "the node was restored from a backup: records after "+since+" are missing")
	} else if string(state) == stateRunning {
		r.note(trail.Crashed, 0, "the node did not stop cleanly: records after "+since+" may be missing")
	}
	r.note(trail.Started, 0, "")
	first := r.open.Finish(r.codec, r.opt.Node)
	return r.opt.Store.UpdateSync(context.Background(), func(batch *store.Batch) {
		if !restored && r.opt.Anchored.Compare(op.Anchor{Epoch: last.epoch, Seq: last.seq}) > 0 {
			batch.Set(key(keyLost, last.last+1), nil)
		}
		r.log = r.openEpoch(batch)
		batch.Set(key(keyState), []byte(stateRunning))
		r.append(batch, &first)
	})
}

// openEpoch returns the log to write. The Meta of a new epoch's entries has the last hash of the one before, so that an
// anchor covers that too, even if it was signed with another key or for another network.
func (r *Recorder) openEpoch(batch *store.Batch) *logstore.Log {
	epochs := r.logs.All()
	if len(epochs) == 0 {
		return r.logs.NewEpoch(batch, logName, r.opt.Anchored.Epoch, 0)
	}
	last := epochs[len(epochs)-1]
	head := last.Staged().Head
	if last.Open() && r.opt.Anchored.Compare(op.Anchor{Epoch: last.ID().Epoch, Seq: head.Seq}) <= 0 {
		r.link, _ = evidence.SplitMeta(head.Meta)
		return last
	}
	r.link = string(head.Hash[:])
	return r.logs.NewEpoch(batch, logName, max(last.ID().Epoch, r.opt.Anchored.Epoch), head.Records)
}

// Observe records an action, which has its time. It does not wait.
func (r *Recorder) Observe(a *mqtt.Action) {
	r.mu.Lock()
	if a.Refused && a.Conn != nil {
		r.addRefusal(a)
	} else {
		r.add(a)
	}
	if a.Kind != trail.KindNote && !r.needsAnchor.Load() {
		r.needsAnchor.Store(true)
	}
	r.mu.Unlock()
}

func (r *Recorder) add(a *mqtt.Action) {
	if r.closed {
		return
	}
	r.open.Add(a)
	if r.needsEvidence(a) {
		r.open.AddEvidence(a.Message.Payload)
	}
	if r.open.Full() {
		r.rotateFull()
	}
}

// needsEvidence leaves out ops, whose payload may hold a private value that must not be open to guesses once it is erased.
func (r *Recorder) needsEvidence(a *mqtt.Action) bool {
	filters := r.evidence.Load()
	return filters != nil && a.Message != nil && a.Kind != mqtt.Progress && !strings.HasPrefix(a.Topic, "$asset/") &&
		slices.ContainsFunc(*filters, func(filter string) bool { return topic.Matches(filter, a.Topic) })
}

func (r *Recorder) rotate() {
	r.waiting = append(r.waiting, r.open)
	if last := len(r.spare) - 1; last >= 0 {
		r.open, r.spare = r.spare[last], r.spare[:last]
	} else {
		r.open = trail.NewBuilder(r.key)
	}
	r.behind.Store(len(r.waiting) > maxWaiting)
}

// rotateFull starts a new block, and wakes the writer for the last.
func (r *Recorder) rotateFull() {
	r.rotate()
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *Recorder) note(reason mqtt.Cause, count uint64, detail string) {
	r.Observe(&mqtt.Action{Kind: trail.KindNote, Time: r.now(), Cause: reason, Discarded: int(count), Detail: detail})
}

func (r *Recorder) now() mqtt.Millis { return mqtt.MillisOf(r.opt.Now()) }

// nodeTime measures intervals. It does not jump with the system clock.
func (r *Recorder) nodeTime() mqtt.Millis {
	if r.opt.Clock == nil {
		return r.now()
	}
	return mqtt.MillisOf(r.opt.Clock.Now())
}

// Behind reports whether the trail is far behind what it has been told.
func (r *Recorder) Behind() bool { return r.behind.Load() }

// Throttle waits while the trail is Behind.
func (r *Recorder) Throttle() {
	if !r.behind.Load() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.behind.Load() && !r.closed {
		r.room.Wait()
	}
}

// Flush waits until all that has been observed is on disk, where queries see it.
func (r *Recorder) Flush(ctx context.Context) error { return r.onWriter(ctx, func() {}) }

// onWriter is Flush, and then runs f on the writer's goroutine.
func (r *Recorder) onWriter(ctx context.Context, f func()) error {
	done := make(chan struct{})
	then := func() {
		defer close(done)
		f()
	}
	select {
	case r.flushes <- then:
	case <-r.stopped:
		return errors.Join(store.ErrClosed, r.opt.Store.Err())
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case <-done:
		return r.opt.Store.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Digest is what this node's records show for a payload.
func (r *Recorder) Digest(payload []byte) string { return r.key.Digest(payload) }

// Head is the end of the trail on disk.
func (r *Recorder) Head() siglog.Position { return r.log.Durable().Head.Position }

// Size is the number of bytes that count against MaxSize.
func (r *Recorder) Size() uint64 { return r.size.Load() }

// Close writes what is left. All queries must have ended; the store stays open.
func (r *Recorder) Close() error {
	close(r.stop)
	<-r.stopped
	if err := r.opt.Store.Err(); err != nil {
		return fmt.Errorf("the audit trail: %w", err)
	}
	state := stateAnchored
	if r.needsAnchor.Load() {
		state = stateUnanchored
	}
	return r.opt.Store.UpdateSync(context.Background(), func(batch *store.Batch) { batch.Set(key(keyState), []byte(state)) })
}
