package roaming

// This file removes what the directory keeps about a user. The broker ends the user's sessions and their remainders.

import "github.com/waybill-broker/waybill/internal/broker"

// Forgotten is what ForgetUser did, and what it could not.
type Forgotten struct {
	Wills int // that this node would have published for a silent sibling, or after its own restart
	// Unreachable lists the siblings without a link for which parcels wait. Those are in a signed log and cannot be taken
	// out. They may name the user, and may hold a session of the user's that the sibling will still take.
	Unreachable []string
}

// ForgetUser drops a user's wills unpublished, and forgets where the user's sessions are. Call it before the broker
// ends those sessions.
func (r *Roaming) ForgetUser(user string) (forgotten Forgotten) {
	r.broker.Update(func(tx *broker.Txn) {
		for key, held := range r.heldWills {
			if held.User == user {
				r.dropHeldWill(tx.Batch, key)
				forgotten.Wills++
			}
		}
		r.refreshPeers(tx.Batch)
		for key, owner := range r.owners {
			if owner.User != user {
				continue
			}
			if owner.Will != nil && !r.peer(owner.Node).Linked { // A linked sibling counts its own.
				forgotten.Wills++
			}
			r.setOwner(tx.Batch, key, nil)
		}
		for _, p := range r.peers {
			if backlog, _ := r.mesh.OutboxBytes(p.Name); p.MemberSessions && !p.Linked && backlog > 0 {
				forgotten.Unreachable = append(forgotten.Unreachable, p.Name)
			}
		}
	})
	return forgotten
}
