package audit

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// messageRecords lists the records of messages as text, in the trail's order.
func (r *rig) messageRecords() (list []string) {
	r.flush()
	for block, err := range r.Blocks(context.Background(), query.Scope{}) {
		assert.NoError(r.t, err)
		for i := range block.Runs {
			run := &block.Runs[i]
			for n := range run.Len {
				if rec := block.Record(run, n); rec.ID.N != 0 {
					list = append(list, fmt.Sprint(rec.Action, rec.ID, rec.Topic, rec.Size, rec.Digest, rec.Recipients))
				}
			}
		}
	}
	return list
}

func TestBufferedActionsGiveTheSameRecordsAsDirectOnes(t *testing.T) {
	direct, buffered := newRig(t), newRig(t)
	buffer, random := buffered.NewBuffer(), rand.New(rand.NewPCG(1, 2))
	clients := []*mqtt.Client{{ID: "a"}, {ID: "b"}, {ID: "c"}}
	a := mqtt.Action{Kind: mqtt.Publish, Time: direct.now(), Client: clients[0], Topic: "t"}
	buffer.Begin()
	for n := range uint64(trail.MaxRecords + 2000) {
		switch random.IntN(900) {
		case 0:
			a.Topic = fmt.Sprint("t/", random.IntN(3))
		case 1:
			a.Recipients = []mqtt.Recipient{{Client: clients[random.IntN(3)], Outcome: mqtt.Sent}}
		case 2:
			buffer.End()
			buffer.Begin()
		}
		a.Message = &mqtt.Message{ID: mqtt.MessageID{Run: 7, N: n + 1}, Payload: fmt.Append(nil, n)}
		direct.Observe(&a)
		buffer.Observe(&a)
	}
	buffer.End()
	want, got := direct.messageRecords(), buffered.messageRecords()
	assert.Equal(t, len(got), trail.MaxRecords+2000)
	for i := range want {
		assert.Equal(t, got[i], want[i])
	}
}

func TestProgressFollowsAMessageWhoseTransactionEndsLater(t *testing.T) {
	r := newRig(t)
	publishing, acknowledging := r.NewBuffer(), r.NewBuffer()
	to, m := &mqtt.Client{ID: "to"}, &mqtt.Message{ID: mqtt.MessageID{Run: 7, N: 1}}
	acknowledging.Begin()
	publishing.Begin()
	publishing.Observe(&mqtt.Action{Kind: mqtt.Publish, Time: r.now(), Topic: "t", Message: m, Recipients: []mqtt.Recipient{{Client: to, Outcome: mqtt.Sent, QoS: 1}}})
	acknowledging.Observe(&mqtt.Action{Kind: mqtt.Progress, Time: r.now(), Client: to, Message: m, Recipients: []mqtt.Recipient{{Client: to, Outcome: mqtt.Acknowledged, QoS: 1}}})
	acknowledging.End()
	assert.Equal(t, len(r.messageRecords()), 0)
	publishing.End()
	records := r.messageRecords()
	assert.Equal(t, len(records), 2)
	assert.Contains(t, records[0], string(trail.Publish))
	assert.Contains(t, records[1], string(trail.Delivery))
}
