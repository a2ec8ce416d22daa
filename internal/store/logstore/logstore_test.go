package logstore

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/siglog"
	"github.com/waybill-broker/waybill/internal/store"
)

type testNode struct {
	*Logs
	t  *testing.T
	fs *vfs.MemFS
}

func start(t *testing.T, fs *vfs.MemFS, seed byte, network string) testNode {
	t.Helper()
	s, err := store.Open("db", store.Options{FS: fs})
	assert.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	logs, err := Open(Options{Store: s, Network: network, Key: assert.Key(seed), Now: func() time.Time { return time.UnixMilli(5) }})
	assert.NoError(t, err)
	return testNode{logs, t, fs}
}

func fresh(t *testing.T, seed byte) testNode { return start(t, vfs.NewCrashableMem(), seed, "net") }

func (n testNode) afterPowerCut(network string) testNode {
	return start(n.t, n.fs.CrashClone(vfs.CrashCloneCfg{}), n.opt.Key[0], network)
}

func (n testNode) commit(stage func(*store.Batch)) {
	n.t.Helper()
	assert.NoError(n.t, n.opt.Store.UpdateSync(n.t.Context(), stage))
}

func (n testNode) openEpoch(batch *store.Batch, name string) *Log {
	if epochs := n.Epochs(n.self, name); len(epochs) > 0 && epochs[len(epochs)-1].Open() {
		return epochs[len(epochs)-1]
	}
	return n.NewEpoch(batch, name, 0, 0)
}

func (n testNode) write(records ...string) (l *Log) {
	n.commit(func(batch *store.Batch) {
		l = n.openEpoch(batch, "log")
		for _, rec := range records {
			l.Append(batch, []byte(rec))
		}
	})
	return l
}

func readAll(t *testing.T, l *Log, after uint64) []siglog.Entry {
	t.Helper()
	entries, gap, err := l.Read(after, 1<<20, 1<<30)
	if err != nil || gap != nil {
		t.Fatalf("gap %v, error %v", gap, err)
	}
	return entries
}

func TestOneEntryForEachCommitAndNoneAheadOfTheDisk(t *testing.T) {
	n := fresh(t, 1)
	l := n.write("a", "b")
	n.commit(func(batch *store.Batch) {
		size := batch.Size()
		if number := l.Append(batch, []byte("c")); number != 3 || batch.Size() == size || l.Durable().Head.Records != 2 {
			t.Errorf("record %d, with %d durable", number, l.Durable().Head.Records)
		}
	})
	big := string(make([]byte, EntryTarget/2+1))
	n.write(big, big)
	var counts []uint64
	for _, e := range readAll(t, n.afterPowerCut("net").Find(l.ID()), 0) {
		counts = append(counts, e.Count)
	}
	if fmt.Sprint(counts) != "[2 1 1 1]" {
		t.Errorf("entries hold %v records", counts)
	}
}

func TestEpochs(t *testing.T) {
	n := fresh(t, 1)
	first := n.write("a").ID()
	if again := n.afterPowerCut("net").write("b"); again.ID() != first {
		t.Errorf("a crash began epoch %v", again.ID())
	}
	joined := n.afterPowerCut("other")
	n.commit(MarkRestored)
	for _, next := range []testNode{joined, n.afterPowerCut("net")} {
		l := next.write("b")
		if l.ID().Epoch <= first.Epoch || l.Durable().Head.First() != 2 || len(readAll(t, next.Find(first), 0)) != 1 {
			t.Errorf("after %v came %v at record %d", first, l.ID(), l.Durable().Head.First())
		}
		if again := next.afterPowerCut(l.ID().Network).write("c"); again.ID() != l.ID() {
			t.Errorf("%v was ended too", l.ID())
		}
	}
	n.commit(func(batch *store.Batch) {
		if l := n.NewEpoch(batch, "log", 900, 70); l.ID().Epoch != 901 || l.Append(batch, nil) != 71 || n.Find(first).Open() {
			t.Errorf("a later head led to %v", l.ID())
		}
	})
}

func TestMetaIsSignedWithoutARecord(t *testing.T) {
	n := fresh(t, 1)
	l := n.write("a")
	for range 2 {
		n.commit(func(batch *store.Batch) { l.SetMeta(batch, siglog.Readers([]string{"m2"})) })
	}
	if head := n.afterPowerCut("net").write("b").Durable().Head; head.Seq != 3 || head.Records != 2 || !head.Allows("m2") {
		t.Errorf("the head is %+v", head)
	}
}

func TestCopyTakesOnlyTheNextEntry(t *testing.T) {
	producer, relay := fresh(t, 1), fresh(t, 2)
	producer.write("a")
	twin := producer.afterPowerCut("net")
	producer.write("b")
	own := producer.write("c")
	entries, forged := readAll(t, own, 0), readAll(t, twin.write("x"), 1)[0]
	relay.commit(func(batch *store.Batch) {
		l := relay.Copy(batch, own.ID())
		for i, step := range []struct {
			entry int
			want  error
		}{{1, ErrAhead}, {0, nil}, {0, ErrOld}, {1, nil}, {0, ErrOld}} {
			if err := l.Accept(batch, &entries[step.entry]); !errors.Is(err, step.want) {
				t.Errorf("step %d: %v", i, err)
			}
		}
		if err := l.Accept(batch, &forged); !errors.As(err, new(*siglog.Fork)) {
			t.Errorf("a fork: %v", err)
		}
	})
	relay = relay.afterPowerCut("net")
	l := relay.Find(own.ID())
	_, err := siglog.VerifyFork(own.ID(), l.Durable().Fork.Append(nil))
	assert.NoError(t, err)
	_, _, readErr := l.Read(0, 1, 1)
	relay.commit(func(batch *store.Batch) { err = l.Accept(batch, &entries[2]) })
	if !errors.Is(readErr, ErrQuarantined) || !errors.Is(err, ErrQuarantined) {
		t.Errorf("in quarantine: %v, %v", readErr, err)
	}
	if fork, err := own.FindFork(forged.Seal); fork == nil || err != nil {
		t.Errorf("an earlier fork went unseen: %v", err)
	}
	relay.commit(l.Drop)
	if left := relay.afterPowerCut("net").All(); len(left) != 0 {
		t.Errorf("%d logs are left", len(left))
	}
}

// A reader follows a log that is trimmed under it. Each record must be either read or covered by a gap.
func TestReaderGetsEveryRecordOrAGap(t *testing.T) {
	const total = 400
	producer, reader := fresh(t, 1), fresh(t, 2)
	own := producer.write()
	done := make(chan struct{})
	defer func() { <-done }()
	go func() {
		defer close(done)
		for i := range total {
			_ = producer.opt.Store.UpdateSync(t.Context(), func(batch *store.Batch) {
				if i%7 == 0 {
					own.Trim(batch, own.Cut(batch))
				}
				own.Append(batch, fmt.Append(nil, i+1))
			})
		}
	}()
	var l *Log
	reader.commit(func(batch *store.Batch) { l = reader.Copy(batch, own.ID()) })
	for seen := uint64(0); seen < total; {
		entries, gap, err := own.Read(l.Durable().Head.Seq, 2, 1<<20)
		assert.NoError(t, err)
		reader.commit(func(batch *store.Batch) {
			if gap != nil {
				var missed uint64
				missed, err = l.Skip(batch, gap)
				seen += missed
			}
			for _, e := range entries {
				err = errors.Join(err, l.Consume(batch, &e))
				for number, rec := range e.All() {
					seen++
					if number != seen || string(rec) != fmt.Sprint(seen) {
						t.Errorf("record %d is %d, %q", seen, number, rec)
					}
				}
			}
		})
		assert.NoError(t, err)
	}
	if stored := l.Durable(); stored.Bytes() != 0 || stored.Head != own.Durable().Head {
		t.Errorf("the reader holds %+v", stored)
	}
}

func TestSearchesAgreeWithAScan(t *testing.T) {
	n, random := fresh(t, 1), rand.New(rand.NewPCG(1, 2))
	var l *Log
	for range 100 {
		l = n.write(make([]string, 1+random.IntN(5))...)
	}
	all := readAll(t, l, 0)
	n.commit(func(batch *store.Batch) { l.Trim(batch, all[69].Seal) })
	kept := uint64(0)
	for i := len(all) - 1; i >= 70; i-- {
		for number := range all[i].All() {
			if seq, err := l.Before(number); err != nil || seq != all[i].Seq-1 {
				t.Fatalf("record %d is after entry %d: %v", number, seq, err)
			}
		}
		if seal, err := l.TrimPoint(kept + 1); err != nil || seal != all[i].Seal {
			t.Fatalf("keeping %d bytes trims through %d: %v", kept+1, seal.Seq, err)
		}
		kept += siglog.Cost("", all[i].Body)
	}
	seq, err := l.Before(1)
	assert.NoError(t, err)
	_, gap, err := l.Read(seq, 1, 1)
	assert.NoError(t, err)
	if got, err := siglog.VerifyGap(l.ID(), gap.Append(nil)); err != nil || got.Last != all[69].Seal || l.Durable().Bytes() != kept {
		t.Errorf("the gap ends at %d (%v), with %d bytes held", got.Last.Seq, err, l.Durable().Bytes())
	}
}

func TestGoldenState(t *testing.T) {
	l := fresh(t, 1).write("a")
	if got := hex.EncodeToString(append(l.stateKey(), l.encodeState()...)); got != "6c73000000000000000101036e65748a88e3dd7409f195fd52db2d3cba5d72ca6709bf1d94121bf3748801b40f6f5c03"+
		"6c6f67050000010101010192010000000000000000000000000000000000000000000000000000000000000000e3254e"+
		"a61c09ead5a01d3bf07e946a561c6c2cd1c46b8ca1bfa8729d26a7d09f00d4b1e07a9144511722fff510bf165be32e5d"+
		"863b02f21d219e1b03feb5d581fd7b398cf6295514fbecdef3eff7dbfd381aaa4088736fc50158deac3ca7e23f03" {
		t.Errorf("state is %s", got)
	}
}

func FuzzState(f *testing.F) {
	logs := &Logs{}
	l := logs.newLog(1, siglog.ID{Name: "log"}, Range{Head: siglog.Sign(assert.Key(1), siglog.ID{}, siglog.Position{}, "", 0, nil).Seal})
	f.Add(l.encodeState())
	f.Fuzz(func(t *testing.T, value []byte) {
		if got, err := logs.decodeLog(l.stateKey(), value); err == nil {
			_, err = logs.decodeLog(l.stateKey(), got.encodeState())
			assert.NoError(t, err)
		}
	})
}
