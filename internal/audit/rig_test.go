package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"iter"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/audit/evidence"
	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// rig is a recorder on a disk in memory, with a clock that the test moves.
type rig struct {
	*Recorder
	t     testing.TB
	fs    *vfs.MemFS
	clock *atomic.Int64
	ids   *uint64
}

func newRig(t testing.TB, changes ...func(*Options)) *rig {
	t.Helper()
	clock := new(atomic.Int64)
	clock.Store(1_700_000_000_000)
	r := &rig{t: t, fs: vfs.NewCrashableMem(), clock: clock, ids: new(uint64)}
	return r.open(Options{
		Network: "net", Member: "m1", Node: "n1", Key: assert.Key(1), Now: func() time.Time { return time.UnixMilli(clock.Load()) },
	}, changes)
}

func (r *rig) open(opt Options, changes []func(*Options)) *rig {
	r.t.Helper()
	var err error
	opt.Store, err = store.Open("audit", store.Options{FS: r.fs})
	assert.NoError(r.t, err)
	for _, change := range changes {
		change(&opt)
	}
	r.Recorder, err = Open(opt)
	assert.NoError(r.t, err)
	r.t.Cleanup(func() {
		select {
		case <-r.stopped:
		default:
			assert.NoError(r.t, r.Close())
		}
		assert.NoError(r.t, opt.Store.Close())
	})
	return r
}

// reopened is a second node that starts from what is on this one's disk.
func (r *rig) reopened(changes ...func(*Options)) *rig {
	r.t.Helper()
	return (&rig{t: r.t, fs: r.fs.CrashClone(vfs.CrashCloneCfg{}), clock: r.clock, ids: r.ids}).open(r.opt, changes)
}

func (r *rig) see(a mqtt.Action) {
	a.Time = r.now()
	r.Observe(&a)
}

func (r *rig) flush() { assert.NoError(r.t, r.Flush(context.Background())) }

func (r *rig) publish(from *mqtt.Client, topic string, to ...mqtt.Recipient) mqtt.MessageID {
	*r.ids++
	m := &mqtt.Message{ID: mqtt.MessageID{Run: 7, N: *r.ids}, Payload: []byte(topic)}
	r.see(mqtt.Action{Kind: mqtt.Publish, Client: from, Topic: topic, Message: m, Recipients: to})
	return m.ID
}

func (r *rig) progress(id mqtt.MessageID, to mqtt.Recipient) {
	r.see(mqtt.Action{Kind: mqtt.Progress, Client: to.Client, Message: &mqtt.Message{ID: id}, Recipients: []mqtt.Recipient{to}})
}

func (r *rig) records(f query.Filter) (all []*trail.Record) {
	r.t.Helper()
	r.flush()
	for rec, err := range query.Records(context.Background(), r, f) {
		assert.NoError(r.t, err)
		all = append(all, rec)
	}
	return all
}

// memoryLedger keeps anchors as the ledger does. Its receipts are not signed.
type memoryLedger struct {
	key     op.PublicKey
	anchors []op.Anchored
	down    bool
}

func newLedger() *memoryLedger { return &memoryLedger{key: op.PublicKeyOf(assert.Key(1))} }

func (l *memoryLedger) Anchor(_ context.Context, a op.Anchor) error {
	next := op.Anchored{Member: "m1", Node: "n1", Key: l.key, Anchor: a}
	last, _ := l.Last()
	if l.down || a.Compare(last.Anchor) <= 0 {
		return op.Refuse(op.VersionConflict, "not now")
	}
	if last.Seq != 0 {
		next.Before = last.Chain(last.Before)
	}
	l.anchors = append(l.anchors, next)
	return nil
}

func (l *memoryLedger) Last() (op.Anchored, error) {
	if len(l.anchors) == 0 {
		return op.Anchored{}, nil
	}
	return l.anchors[len(l.anchors)-1], nil
}

func (l *memoryLedger) All() iter.Seq2[op.Anchored, error] {
	return func(yield func(op.Anchored, error) bool) {
		for _, a := range l.anchors {
			if !yield(a, nil) {
				return
			}
		}
	}
}

func (l *memoryLedger) Receipt(context.Context, op.Anchor) ([]byte, error) {
	return json.Marshal(l.anchors[len(l.anchors)-1])
}

func (r *rig) export(l Ledger) []byte {
	r.t.Helper()
	var file bytes.Buffer
	assert.NoError(r.t, r.Export(context.Background(), l, &file))
	return file.Bytes()
}

func verify(file []byte) (*evidence.Report, error) {
	return evidence.Verify(bytes.NewReader(file), func(receipt []byte) (evidence.Proof, error) {
		p := evidence.Proof{Network: "net"}
		err := json.Unmarshal(receipt, &p.Anchor)
		return p, err
	})
}
