// Package loops measures how the broker scales with its event loops, in one process and without sockets.
//
//	go test ./bench/loops -run '^$' -bench . -benchtime 2s
package loops

import (
	"fmt"
	"math"
	"sync"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/audit"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/store"
)

// load is what the clients of one loop do. Each publisher's read brings burst messages.
type load struct {
	name                           string
	groups, publishers, recipients int
	burst, topics, payload         int
	qos                            byte
	persistent                     bool
}

var loads = []load{
	{name: "pairs0", groups: 5, publishers: 1, recipients: 1, burst: 100, topics: 1, payload: 64},
	{name: "fanout", groups: 1, publishers: 1, recipients: 100, burst: 100, topics: 1, payload: 64},
	{name: "pairs1", groups: 5, publishers: 1, recipients: 1, burst: 100, topics: 1, payload: 64, qos: 1},
	{name: "durable", groups: 5, publishers: 1, recipients: 1, burst: 100, topics: 1, payload: 64, qos: 1, persistent: true},
	{name: "topics", groups: 5, publishers: 1, recipients: 1, burst: 100, topics: 100, payload: 64, qos: 1},
	{name: "fanin", groups: 1, publishers: 500, recipients: 1, burst: 1, topics: 8, payload: 1024, qos: 1},
}

// client decodes what it publishes and encodes what it is sent, as the MQTT adapter does.
type client struct {
	attachment *broker.Attachment
	packets    [][]byte
	sent       int
	publish    packet.Publish
	message    mqtt.Message
	output     []byte
	unanswered []broker.DeliveryID

	_ [64]byte
}

func (*client) Ready() bool         { return true }
func (*client) Close(*mqtt.Refusal) {}

func (c *client) Deliver(d *broker.Delivery) mqtt.Cause {
	p := packet.Delivery{Topic: d.Message.Topic, Payload: d.Message.Payload, ID: d.ID, QoS: d.QoS}
	c.output = p.Append(c.output, packet.V5)
	c.unanswered = append(c.unanswered, d.ID)
	return ""
}

func (c *client) send(tx *broker.Txn, n int) {
	for range n {
		frame, _, _ := packet.Split(c.packets[c.sent%len(c.packets)], math.MaxInt32)
		c.sent++
		p := &c.publish
		if err := p.Decode(frame, packet.V5); err != nil {
			panic(err)
		}
		c.message = mqtt.Message{Topic: p.Topic, Payload: p.Payload, QoS: p.QoS}
		c.attachment.Publish(tx, &c.message)
	}
}

func (c *client) answer(tx *broker.Txn) (received int) {
	ids := c.unanswered
	c.output, c.unanswered = c.output[:0], ids[:0]
	for _, id := range ids {
		if id != 0 {
			c.attachment.Ack(tx, id, true)
		}
	}
	c.attachment.Resume(tx)
	return len(ids)
}

func (l load) connect(b *broker.Broker, loop int) (publishers, recipients []*client) {
	attach := func(id string, expiry uint32) *client {
		c := new(client)
		c.attachment = assert.Must(b.Attach(broker.SessionSpec{ClientID: id, Principal: new(auth.Principal), Expiry: expiry, ChecksText: true}, c))
		return c
	}
	for group := range l.groups {
		parent := fmt.Sprint("bench/", loop, "/", group)
		for i := range l.recipients {
			c := attach(fmt.Sprint(parent, "/to/", i), map[bool]uint32{true: 3600}[l.persistent])
			b.Update(func(tx *broker.Txn) {
				c.attachment.Subscribe(tx, broker.SubscriptionSpec{Filter: parent + "/#", Options: packet.Options(l.qos)})
				c.attachment.Resume(tx)
			})
			recipients = append(recipients, c)
		}
		for i := range l.publishers {
			c := attach(fmt.Sprint(parent, "/from/", i), 0)
			for topic := range l.topics {
				p := packet.Delivery{Topic: fmt.Sprint(parent, "/", i, "/", topic), Payload: make([]byte, l.payload), QoS: l.qos, ID: uint16(l.qos)}
				c.packets = append(c.packets, p.Append(nil, packet.V5))
			}
			publishers = append(publishers, c)
		}
	}
	return publishers, recipients
}

func start(tb testing.TB, loops int) *broker.Broker {
	st, trail := assert.Must(store.Open(tb.TempDir(), store.Options{})), assert.Must(store.Open(tb.TempDir(), store.Options{}))
	recorder := assert.Must(audit.Open(audit.Options{Store: trail, Network: "net", Member: "m", Node: "n", Key: assert.Key(1)}))
	stored := assert.Must(broker.Open(broker.Options{Store: st, Limits: broker.DefaultLimits(), Workers: loops}))
	b := stored.Start(broker.Hooks{Observers: []broker.Observer{recorder}})
	tb.Cleanup(func() {
		b.Close()
		for _, closer := range []func() error{recorder.Close, trail.Close, st.Close} {
			assert.NoError(tb, closer())
		}
	})
	return b
}

// BenchmarkLoops gives each loop the same load, with clients of its own. An op is one delivery.
func BenchmarkLoops(b *testing.B) {
	for _, l := range loads {
		for _, loops := range []int{1, 2} {
			b.Run(fmt.Sprint(l.name, "/", loops), func(b *testing.B) {
				node := start(b, loops)
				var running sync.WaitGroup
				for loop := range loops {
					publishers, recipients := l.connect(node, loop)
					running.Go(func() {
						for delivered := 0; delivered < b.N/loops; node.Throttle() {
							for _, c := range publishers {
								node.UpdateShared(loop, func(tx *broker.Txn) { c.send(tx, l.burst) })
							}
							for _, c := range recipients {
								node.UpdateShared(loop, func(tx *broker.Txn) { delivered += c.answer(tx) })
							}
						}
					})
				}
				b.ResetTimer()
				running.Wait()
			})
		}
	}
}
