package audit

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"testing"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/audit/evidence"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

func (r *rig) story(topics ...string) *rig {
	for _, name := range topics {
		r.publish(&mqtt.Client{ID: "c"}, name)
	}
	r.flush()
	return r
}

func TestEveryFlippedBitFailsVerification(t *testing.T) {
	file := newRig(t).story("a").export(newLedger())
	if report, err := verify(file); err != nil || report.AnchoredTo != 2 || report.Unanchored != 0 {
		t.Fatalf("%+v: %v", report, err)
	}
	for i := range file {
		for bit := range 8 {
			changed := bytes.Clone(file)
			changed[i] ^= 1 << bit
			if _, err := verify(changed); err == nil {
				t.Fatalf("bit %d of byte %d was flipped unnoticed", bit, i)
			}
		}
		if _, err := verify(file[:i]); err == nil {
			t.Fatalf("the first %d bytes pass", i)
		}
	}
	if _, err := verify(append(file, 0)); err == nil {
		t.Error("a byte was added unnoticed")
	}
}

// hiding shows an export only the last anchor.
type hiding struct{ *memoryLedger }

func (l hiding) All() iter.Seq2[op.Anchored, error] {
	return (&memoryLedger{anchors: l.anchors[len(l.anchors)-1:]}).All()
}

// The forger is the node itself: it writes another past with its own key, and may anchor that too.
func TestARewrittenTrailFailsEvenIfSignedAndAnchoredAgain(t *testing.T) {
	for name, forged := range map[string][]string{"changed": {"a", "X", "c"}, "removed": {"a", "c"}, "reordered": {"b", "a", "c"}} {
		ledger := newLedger()
		_, err := verify(newRig(t).story("a", "b", "c").export(ledger))
		assert.NoError(t, err)
		forger := newRig(t).story(forged...)
		newEpoch := newRig(t, func(o *Options) { o.Anchored = ledger.anchors[0].Anchor }).story(forged...)
		for i, file := range [][]byte{forger.export(ledger), forger.story("later").export(ledger), forger.export(hiding{ledger})} {
			if _, err := verify(file); !errors.Is(err, evidence.ErrRewritten) {
				t.Errorf("%s, attempt %d: %v", name, i, err)
			}
		}
		if _, err := verify(newEpoch.export(ledger)); !errors.Is(err, evidence.ErrMissing) {
			t.Errorf("%s, in a new epoch: %v", name, err)
		}
		if _, err := verify(forger.export(&memoryLedger{down: true})); !errors.Is(err, evidence.ErrUnanchored) {
			t.Errorf("%s, without a receipt: %v", name, err)
		}
	}
}

func TestReportNamesEpochsCrashesAndTheTail(t *testing.T) {
	ledger := newLedger()
	lone := newRig(t, func(o *Options) { o.Network, o.Key = "lone", assert.Key(9) }).story("a")
	joined := lone.reopened(func(o *Options) { o.Network, o.Key = "net", assert.Key(1) }).story("b")
	assert.NoError(t, joined.anchor(t.Context(), ledger))
	ledger.down = true
	report, err := verify(joined.story("c", "d").export(ledger))
	assert.NoError(t, err)
	if len(report.Epochs) != 2 || report.Epochs[0].Network != "lone" || len(report.Crashes) != 1 || report.AnchoredTo != 5 || report.Unanchored != 2 {
		t.Errorf("%+v", report)
	}
}

func TestARestoredTrailStartsAnEpochAndOwnsUpToTheLoss(t *testing.T) {
	r, ledger := newRig(t).story("a"), newLedger()
	backup := r.reopened()
	assert.NoError(t, backup.Close())
	assert.NoError(t, r.story("b").story("c").story("d").anchor(t.Context(), ledger))
	restored := backup.reopened(func(o *Options) { o.Anchored = ledger.anchors[0].Anchor }).story("e")
	if report, err := verify(restored.export(ledger)); !errors.Is(err, evidence.ErrMissing) || len(report.Epochs) != 2 {
		t.Errorf("%+v: %v", report, err)
	}
}

func goldenExport(t testing.TB) []byte {
	t.Helper()
	var file bytes.Buffer
	w := evidence.NewWriter(&file, []byte("{}"))
	w.Anchor(&op.Anchored{Anchor: op.Anchor{Epoch: 1, Seq: 2, Hash: sha256.Sum256(nil)}, Before: op.Anchor{Seq: 1}.Chain(op.Hash{})})
	assert.NoError(t, w.Close(assert.Key(1)))
	return file.Bytes()
}

func TestGoldenExport(t *testing.T) {
	if got := fmt.Sprintf("%x", goldenExport(t)); got != "77617962696c6c20617564697420747261696c20320a52027b7d4150198c4554992dfe78c047f530c4721be3e24474e4"+
		"77c70f8879c00fa2ec2bd1f100000000000000010000000000000002e3b0c44298fc1c149afbf4c8996fb92427ae41e4"+
		"649b934ca495991b7852b8555a407d1f46c7b9d92983f0fd7ca0f41dd9829ea9b68ebd0d2649affec917434e8dd14e73"+
		"64ba4b57cbc9d4faf76a2260c1d673e59ce55fe1aa6718699ebe9837c503" {
		t.Errorf("export is %s", got)
	}
}

func FuzzVerify(f *testing.F) {
	honest := newRig(f).story("a").export(newLedger())
	f.Add(honest)
	f.Add(goldenExport(f))
	f.Fuzz(func(t *testing.T, file []byte) {
		if _, err := verify(file); err == nil && !bytes.Equal(file, honest) {
			t.Fatal("a second file passes")
		}
	})
}

// The forger passes the anchor of its first story off as that of a trimmed entry, though no record is trimmed.
func TestARewrittenTrailFailsWhereverItsOldAnchorStands(t *testing.T) {
	ledger := newLedger()
	assert.NoError(t, newRig(t).story("a").anchor(t.Context(), ledger))
	forger := newRig(t, func(o *Options) { o.Anchored = ledger.anchors[0].Anchor }).story("X")
	assert.NoError(t, forger.anchor(t.Context(), ledger))
	receipt, err := ledger.Receipt(t.Context(), op.Anchor{})
	assert.NoError(t, err)
	entries, _, err := forger.log.Read(0, 100, exportChunk)
	assert.NoError(t, err)
	var file bytes.Buffer
	w := evidence.NewWriter(&file, receipt)
	w.Epoch(forger.log.ID())
	for i := range entries {
		w.Entry(&entries[i])
	}
	w.Anchor(&ledger.anchors[0])
	w.Anchor(&ledger.anchors[1])
	assert.NoError(t, w.Close(assert.Key(1)))
	if report, err := verify(file.Bytes()); !errors.Is(err, evidence.ErrMissing) {
		t.Errorf("%+v: %v", report, err)
	}
}
