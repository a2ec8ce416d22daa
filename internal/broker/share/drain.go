package share

// This file lets a group's backlog follow its only member to another node.

import (
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/broker/txn"
)

// Members is the size of a shared subscription's group.
func (set *Set) Members(sub *session.Subscription) int { return set.groups[sub.Interest.Group].Len() }

// Drain is session.Set.Drain for the backlog of a group whose only member has moved to another node.
func (set *Set) Drain(tx *txn.Txn, sub *session.Subscription, consume func(*state.Entry), again func()) (empty bool) {
	q := set.groups[sub.Interest.Group].queue
	return q == nil || set.sessions.Drain(tx, q, func(e *state.Entry) {
		e.DeliveryOptions = sub.DeliveryOptions()
		e.QoS, e.Retain = min(e.QoS, e.Message.QoS), e.Retain && e.Message.Retain
		consume(e)
	}, again)
}
