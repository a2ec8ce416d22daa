package ledger

import (
	"context"
	"testing"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
)

func TestAnAtomicBatchWaitsOnDiskAndIsFoundByEachOpID(t *testing.T) {
	t.Parallel()
	sites, _ := newNetwork(t, 1)
	s := sites[0]
	s.open()
	ended, end := context.WithCancel(t.Context())
	end()
	outcomes, _ := s.DoAtomic(ended,
		s.prepare(Request{Op: op.Create, Subject: "a", User: "u", Body: []byte(`{"op_id":"1"}`)}),
		s.prepare(Request{Op: op.Close, Subject: "b", User: "u", Body: []byte(`{"op_id":"2"}`)}))
	assert.DeepEqual(t, []bool{outcomes[0].Waiting, outcomes[1].Waiting}, []bool{true, true})
	outcome, found, err := s.Outcome("m1/u", "2")
	assert.NoError(t, err)
	assert.Equal(t, found && outcome.Waiting, true)
	s.halt()

	s.start()
	for opID, want := range map[string]op.Code{"1": op.Aborted, "2": op.NotFound} {
		assert.Eventually(t, "the result of op "+opID, func() bool {
			outcome, _, err := s.Outcome("m1/u", opID)
			return err == nil && outcome.Code == want
		})
	}
	assert.Equal(t, s.Seq(), 0)
}

func TestCustodyUnderRules1NamesTheUpgrade(t *testing.T) {
	t.Parallel()
	sites := newOldNetwork(t, 2)
	startAll(sites)
	s := sites[0]
	for name, body := range map[op.Name]string{op.Pack: `{"assets":["b"]}`, op.Unpack: `{"assets":["b"]}`, op.Create: `{"as":"m1"}`, op.Accept: `{"as":"m1"}`} {
		_, refusal := s.Prepare(Request{Op: name, Subject: "a", Body: []byte(body)})
		assert.ErrorContains(t, refusal, "network upgrade")
	}
	_, err := s.DoAtomic(s.context(), s.prepare(Request{Op: op.Create, Subject: "a"}))
	assert.ErrorContains(t, err, "network upgrade")
	outcomes := assert.Must(s.Do(s.context(), s.prepare(Request{Op: machine.PutModel, Subject: "t", Admin: true, Body: []byte(`{"custody":[]}`)})))
	assert.ErrorContains(t, outcomes[0].Err(), "network upgrade")

	// The node adds the holder to the event. Its receipt holds the event as it was hashed.
	assert.Equal(t, s.commit(op.Create, "a", "").Holder, "m1/u")
	assert.NotContains(t, string(assert.Must(s.EventReceipt(s.context(), "a", 1)).Event), "holder")
}
