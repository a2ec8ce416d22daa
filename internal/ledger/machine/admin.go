package machine

// The ops that make no event: actors, votes, nodes and anchors.

import (
	"cmp"
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/ledger/machine/directory"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

// Every key that has voted stays in each block's commitment. So a member gets this many, and one more for each week of
// the network's life.
const (
	firstKeys = 64
	week      = 7 * day
)

func (r *run) vote(node *op.Node, _ string, v op.Vote) *op.Refusal {
	return r.setDirectory(directory.Cast(r.State.Directory, node.Member, v, r.State.Time))
}

// voteByValidator is a vote that a follower cannot cast on its own word. Followers stand in vehicles and yards.
func (r *run) voteByValidator(node *op.Node, _ string, signed op.SignedVote) *op.Refusal {
	d := r.State.Directory
	if signed.Signature != nil {
		var refusal *op.Refusal
		if d, refusal = directory.AuthenticateVote(d, node.Member, signed); refusal != nil {
			return r.setDirectory(nil, refusal)
		}
	} else if node.Follower {
		return op.Refuse(op.Forbidden, "%s is a follower: vote through a validator of %s, or sign the vote with --member-key", node.Name, node.Member)
	}
	if signed.Link != nil || signed.Unlink != "" {
		return r.setDirectory(d, r.voteOnLink(node.Member, signed.Vote))
	}
	return r.setDirectory(directory.Cast(d, node.Member, signed.Vote, r.State.Time))
}

func (r *run) ready(node *op.Node, _ *Request, _ []byte) (uint64, *op.Refusal) {
	return 0, r.setDirectory(directory.Promote(r.State.Directory, node.Name))
}

func (r *run) changeNode(_ *op.Node, _ string, c op.NodeChange) *op.Refusal {
	d, refusal := directory.Change(r.State.Directory, c)
	if card := cmp.Or(c.Add, c.Rekey); refusal == nil && card != nil && !card.Follower {
		refusal = r.allowKey(card)
	}
	return r.setDirectory(d, refusal)
}

func (r *run) allowKey(card *op.Card) *op.Refusal {
	others, allowed := 0, firstKeys+int((r.State.Time-r.genesis.Time)/week)
	for _, name := range r.State.Commitment.Names {
		if name.Member == card.Member && name.Key != card.Key {
			others++
		}
	}
	if others >= allowed && !slices.Contains(r.State.Commitment.Names, receipt.Name{Key: card.Key, Member: card.Member, Node: card.Node}) {
		return op.Refuse(op.Overloaded, "%s has had %d keys as validators, and is allowed one more each week: wait, or add %s as a follower",
			card.Member, others, card.Node)
	}
	return nil
}

func (r *run) setDirectory(d *op.Directory, refusal *op.Refusal) *op.Refusal {
	r.work += r.rules.costs.signature
	most := r.rules.limits.validators
	if refusal == nil && d.Validators() > max(most, r.State.Directory.Validators()) {
		refusal = op.Refuse(op.TooLarge, "a network has at most %d validators: remove one first, or make this node a follower", most)
	}
	if refusal == nil {
		r.State.Directory = d
	}
	return refusal
}

// actor is what is registered of an actor, which may be nothing.
func (r *run) actor(actor op.Actor) *op.ActorInfo {
	info := r.actors[actor]
	if info == nil {
		if info = row.GetJSON[op.ActorInfo](r.w, row.Actors.Key().Text(string(actor))); info == nil {
			info = &op.ActorInfo{Actor: actor, Services: []string{}}
		}
		r.actors[actor] = info
	}
	return info
}

func (r *run) setActor(info op.ActorInfo) *op.Refusal {
	if refusal := op.RefusalOf(info.Actor.Check()); refusal != nil {
		return refusal
	}
	r.actors[info.Actor] = &info
	row.SetJSON(r.w, row.Actors.Key().Text(string(info.Actor)), info)
	return nil
}

func (r *run) revoke(node *op.Node, user string, _ struct{}) *op.Refusal {
	return r.setActor(op.ActorInfo{Actor: op.Actor(node.Member + "/" + user), Services: []string{}, Revoked: true})
}

func (r *run) register(node *op.Node, user string, change op.Registration) *op.Refusal {
	actor := op.Actor(node.Member + "/" + user)
	if len(change.Services) > r.rules.limits.services {
		return op.Refuse(op.TooLarge, "an actor provides at most %d services", r.rules.limits.services)
	}
	for _, name := range change.Services {
		if op.ServiceOf(actor.Member(), name).Check() != nil {
			return op.Refuse(op.Invalid, "%s cannot name a service: use 1 to %d bytes without /, + or #", canon.Quote(name), op.MaxLabelBytes)
		}
	}
	info := *r.actor(actor)
	info.Revoked = false
	if change.Key != nil {
		if info.Key = change.Key; !info.Key.Sound() {
			return op.Refuse(op.Invalid, "the key is not a usable Ed25519 public key: make one with waybill actor keygen")
		}
	}
	if change.Services != nil {
		slices.Sort(change.Services)
		info.Services = slices.Compact(change.Services)
	}
	return r.setActor(info)
}

// Is implements asset.World.
func (r *run) Is(actor op.Actor, to op.Addressee) bool {
	member, user, service := to.Parts()
	switch {
	case user != "":
		return actor == op.Actor(to)
	case service != "":
		return actor.Member() == member && slices.Contains(r.actor(actor).Services, service)
	}
	return actor.Member() == member
}

// Expelled implements asset.World.
func (r *run) Expelled(member string) bool {
	return slices.Contains(r.State.Directory.Expelled, member)
}

func (r *run) anchor(node *op.Node, _ string, a op.Anchor) *op.Refusal {
	key, tipKey := row.Anchors.Key().Name(node.Name).Number(a.Epoch).Number(a.Seq), row.AnchorTips.Key().Name(node.Name)
	if first := row.GetJSON[op.Anchored](r.w, key); first != nil && first.Anchor == a {
		return nil
	}
	var before op.Hash
	if tip := row.GetJSON[op.Anchored](r.w, tipKey); tip != nil {
		if tip.Compare(a) >= 0 {
			return op.Refuse(op.VersionConflict, "%s has anchored entry %d of epoch %d already", node.Name, tip.Seq, tip.Epoch)
		}
		before = tip.Chain(tip.Before)
	}
	value := row.SetJSON(r.w, key, op.Anchored{
		Member: node.Member, Node: node.Name, Key: node.Key, Anchor: a, Before: before, Height: r.State.Height, Time: r.State.Time,
	})
	r.w.Set(tipKey, value)
	r.work += len(value)
	leaf := receipt.LeafOf(receipt.AnchorKey(node.Name, a.Epoch, a.Seq), value)
	r.leaves[leaf.Key] = leaf
	return nil
}
