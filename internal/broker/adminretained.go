package broker

// This file lets an operator list and delete retained messages.

import (
	"github.com/waybill-broker/waybill/internal/auth"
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

// DeleteRetained deletes the retained messages that match a filter, and counts them. Each deletion is an empty retained
// message from the user, whatever the ACL says, so subscribers and other nodes learn of it. One that cannot be
// published, as under a fence rule that needs a location, holds on this node alone. The caller must sync the store.
func (b *Broker) DeleteRetained(user, filter string) (deleted int) {
	who := &auth.Principal{User: user}
	for page := b.ListRetained(filter, "", deletionsPerTxn); len(page) > 0; {
		b.runner.Run(func(tx *Txn) {
			for i := range page {
				name := page[i].Topic
				if b.PublishIn(tx, who, &mqtt.Message{Topic: name, QoS: 1, Retain: true}).Refusal != nil {
					b.deleteRetainedHere(tx, name)
				}
				deleted++
			}
		})
		b.Throttle()
		page = b.ListRetained(filter, page[len(page)-1].Topic, deletionsPerTxn)
	}
	return deleted
}

func (b *Broker) deleteRetainedHere(tx *Txn, name string) {
	if present := b.retained.Lookup(name); present != nil {
		b.inject(tx, &mqtt.Message{Topic: name, Retain: true, Stamp: stampAfter(present)})
	}
}
