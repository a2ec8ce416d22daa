package broker

// This file lets an operator list and delete retained messages.

import (
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker/geopolicy"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// deletionsPerTxn is how many retained messages are deleted before others are given the lock.
const deletionsPerTxn = 256

// ListRetained returns up to limit retained messages that match a filter, in topic order, from the first after the
// given topic. Their bytes are shared and must not be changed. Their Expires is a date.
func (b *Broker) ListRetained(filter, after string, limit int) (list []mqtt.Message) {
	from := ""
	if after != "" {
		from = after + "\x00"
	}
	for more := true; more && len(list) < limit; {
		b.Update(func(tx *Txn) {
			from, more = b.retained.Scan(filter, from, tx.Now, &tx.ScanBudget, func(m *mqtt.Message) (taken bool) {
				if len(list) == limit {
					return false
				}
				m.Expires = b.runner.ExportDeadline(m.Expires)
				list = append(list, *m)
				return true
			})
		})
	}
	return list
}

// DeleteRetained deletes the retained messages that match a filter, and counts them. The caller must sync the store.
func (b *Broker) DeleteRetained(user, filter string) (deleted int) {
	for page := b.ListRetained(filter, "", deletionsPerTxn); len(page) > 0; {
		b.runner.Run(func(tx *Txn) {
			for i := range page {
				b.deleteRetained(tx, user, page[i].Topic)
				deleted++
			}
		})
		b.Throttle()
		page = b.ListRetained(filter, page[len(page)-1].Topic, deletionsPerTxn)
	}
	return deleted
}

// deleteRetained publishes an empty retained message as a user, whatever the ACL says, so that subscribers and other
// nodes learn of the deletion. If a fence rule or a full outbox refuses that, it holds on this node alone.
func (b *Broker) deleteRetained(tx *Txn, user, topic string) {
	old := b.retained.Lookup(topic)
	if old == nil {
		return
	}
	// With the old place and fence, it goes to those whom the message reached, and to no others.
	stamp, place, fence := stampAfter(old), old.Place, old.Fence
	deletion := &mqtt.Message{Topic: topic, QoS: 1, Retain: true, Place: place, Fence: fence, From: &mqtt.Client{User: user}}
	p := b.beginPublication(tx, mqtt.Publish, deletion)
	p.who, p.source = &auth.Principal{User: user}, geopolicy.FromStore
	if p.publish().Refusal != nil {
		b.inject(tx, &mqtt.Message{Topic: topic, Retain: true, Stamp: stamp, Place: place, Fence: fence})
	}
}
