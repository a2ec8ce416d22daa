package ledger

import (
	"fmt"
	"testing"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/assert"
)

func TestFourValidatorsSurviveOneAndWaitForTwo(t *testing.T) {
	t.Parallel()
	sites, genesis := newNetwork(t, 4)
	startAll(sites)
	n1, n2, n3, n4 := sites[0], sites[1], sites[2], sites[3]
	n1.commit(op.Create, "a", "")
	agree(t, sites...)
	if status := n3.Status(); status.Seq != 1 || status.Survives != 1 || !status.Validator {
		t.Fatalf("n3: %+v", status)
	}

	n4.halt()
	for i := range 3 {
		n2.commit(op.Create, fmt.Sprint("b", i), "")
	}
	proven := assert.Must(receipt.Verify(assert.Must(n2.StateReceipt(n2.context(), "a")), genesis, receipt.Trust{}))
	if got := fmt.Sprint(proven.Signers); got != "[m1/n1 m2/n2 m3/n3]" {
		t.Errorf("signers: %s", got)
	}

	n3.halt()
	assert.Eventually(t, "the quorum is lost", func() bool { return !n1.Status().Quorum })
	for i := range 20 {
		n1.enqueue(Request{Op: op.Update, Subject: "a", Body: fmt.Appendf(nil, `{"if_version":%d,"op_id":"u%d"}`, i+1, i), User: "u"})
		if i == 9 { // The ops outlive a restart, and those of the next epoch come after them.
			n1.halt()
			n1.start()
		}
	}
	if o, found, err := n1.Outcome("m1/u", "u3"); err != nil || !found || !o.Waiting || n1.Status().Waiting != 20 {
		t.Fatalf("without a quorum: %+v, %v, %v, %+v", o, found, err, n1.Status())
	}
	n3.start()
	n4.start()
	agree(t, sites...)
	if a := assert.Must(n4.Asset("a")); a.Version != 21 || n4.Seq() != 24 {
		t.Errorf("a has version %d at seq %d, want 21 at 24", a.Version, n4.Seq())
	}
}
