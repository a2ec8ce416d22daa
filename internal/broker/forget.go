package broker

// This file removes what the broker keeps about a user.

import (
	"github.com/waybill-broker/waybill/internal/broker/retain"
)

// Forgotten counts what ForgetUser removed.
type Forgotten struct {
	Sessions, Queued, Wills, Locations, Retained int
	// NamedInTopic counts the retained messages that stay although their topics name the user, who is not known to
	// have sent them.
	NamedInTopic int
}

// ForgetUser ends a user's sessions with their queues and locations, drops their wills unpublished, and deletes the
// retained messages that the user published here. Peers and subscribers see each deletion as they would a client's.
func (b *Broker) ForgetUser(user string) (forgotten Forgotten) {
	b.Update(func(tx *Txn) { b.forgetSessions(tx, user, &forgotten) })
	for found := (retain.UserTopics{More: true}); found.More; b.Throttle() {
		b.Update(func(tx *Txn) {
			found = b.retained.FindUser(tx.Batch, user, found.Next)
			for _, topic := range found.Published {
				b.deleteRetained(tx, "", topic)
			}
		})
		forgotten.Retained += len(found.Published)
		forgotten.NamedInTopic += len(found.NamedInTopic)
	}
	return forgotten
}

func (b *Broker) forgetSessions(tx *Txn, user string, forgotten *Forgotten) {
	for s := range b.sessions.All() {
		if s.Client.User != user {
			continue
		}
		queued, _ := s.Backlog()
		forgotten.Sessions, forgotten.Queued = forgotten.Sessions+1, forgotten.Queued+queued
		if s.Will != nil {
			s.Will = nil
			forgotten.Wills++
		}
		if s.Place != nil {
			forgotten.Locations++
		}
		b.endByAdmin(tx, s, "an admin had the user forgotten")
	}
}
