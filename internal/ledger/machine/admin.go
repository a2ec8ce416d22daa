package machine

// The ops that make no event: actors, models, votes, nodes and anchors.

import (
	"cmp"
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/ledger/machine/directory"
	"github.com/waybill-broker/waybill/internal/ledger/machine/model"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

// maxCachedModels bounds the memory of compiled schemas.
const maxCachedModels = 256

// workPerSignature is what checking a card or a member's order counts for.
const workPerSignature = 16 << 10

// Every key that has voted stays in each block's commitment. So a member gets this many, and one more for each week of
// the network's life.
const (
	firstKeys = 64
	week      = 7 * day
)

func (r *run) administer(node *op.Node, q *Request, body []byte) *op.Refusal {
	// A change of nodes carries its own authority, the member's signature.
	if !q.entry.Admin && q.Op.Op != ChangeNode {
		return op.Refuse(op.Forbidden, "only an admin may do that: name the user in auth.admins")
	}
	d, subject := r.State.Directory, op.Actor(node.Member+"/"+q.Asset)
	switch q.Op.Op {
	case Register:
		return decoded(body, func(change op.Registration) *op.Refusal { return r.register(subject, change) })
	case Revoke:
		return decoded(body, func(struct{}) *op.Refusal {
			return r.setActor(op.ActorInfo{Actor: subject, Services: []string{}, Revoked: true})
		})
	case PutModel:
		return decoded(body, func(m op.Model) *op.Refusal { return r.putModel(node.Member, q.Asset, m) })
	case AnchorLog:
		return decoded(body, func(a op.Anchor) *op.Refusal { return r.anchor(node, a) })
	case CastVote:
		return decoded(body, func(v op.Vote) *op.Refusal { return r.setDirectory(directory.Cast(d, node.Member, v, r.State.Time)) })
	case ChangeNode:
		return decoded(body, r.changeNode)
	default:
		return r.setDirectory(directory.Promote(d, node.Name))
	}
}

func decoded[T any](body []byte, use func(T) *op.Refusal) *op.Refusal {
	v, err := canon.Decode[T](body)
	if err != nil {
		return op.Refuse(op.Invalid, "%.300s", err.Error())
	}
	return use(v)
}

func (r *run) changeNode(c op.NodeChange) *op.Refusal {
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
	r.work += workPerSignature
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

func (r *run) register(actor op.Actor, change op.Registration) *op.Refusal {
	if len(change.Services) > op.MaxServices {
		return op.Refuse(op.TooLarge, "an actor provides at most %d services", op.MaxServices)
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

// Spend implements asset.World.
func (r *run) Spend(steps int) { r.work += steps * workPerStep }

// Model implements asset.World.
func (r *run) Model(assetType string, revision uint64) *model.Compiled {
	if revision == 0 {
		if revision = r.latestRevision(assetType); revision == 0 {
			return nil
		}
	}
	key := row.Models.Key().Name(assetType).Number(revision)
	if compiled := r.models[string(key)]; compiled != nil {
		return compiled
	}
	info := row.GetJSON[op.ModelInfo](r.w, key)
	if info == nil {
		return nil
	}
	compiled, refusal := model.Compile(*info)
	if refusal != nil {
		r.w.Fail(key, refusal)
		return nil
	}
	if len(r.models) >= maxCachedModels {
		clear(r.models)
	}
	r.models[string(key)] = compiled
	return compiled
}

func (r *run) latestRevision(assetType string) uint64 {
	revision, found := r.latest[assetType]
	if !found {
		if info := row.GetJSON[op.ModelInfo](r.w, row.Models.Key().Name(assetType).Number(0)); info != nil {
			revision = info.Revision
		}
		r.latest[assetType] = revision
	}
	return revision
}

func (r *run) putModel(member, assetType string, m op.Model) *op.Refusal {
	if m.Type != "" && m.Type != assetType {
		return op.Refuse(op.Invalid, "the model is for the type %s, not %s", canon.Quote(m.Type), canon.Quote(assetType))
	}
	m.Type = assetType
	r.work += workPerModel
	if _, refusal := model.Compile(op.ModelInfo{Model: m}); refusal != nil {
		return refusal
	}
	info := op.ModelInfo{Model: m, Member: member, Revision: 1}
	if last := r.Model(assetType, 0); last != nil {
		if last.Member != member {
			return op.Refuse(op.Forbidden, "%s put the model of %s, and only it may revise that", last.Member, assetType)
		}
		info.Revision = last.Revision + 1
	}
	revisions := row.Models.Key().Name(assetType)
	r.w.Set(revisions.Number(0), row.SetJSON(r.w, revisions.Number(info.Revision), info))
	r.latest[assetType] = info.Revision
	return nil
}

func (r *run) anchor(node *op.Node, a op.Anchor) *op.Refusal {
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
	// All its strings are plain ASCII, so this JSON is canonical.
	value := row.SetJSON(r.w, key, op.Anchored{
		Member: node.Member, Node: node.Name, Key: node.Key, Anchor: a, Before: before, Height: r.State.Height, Time: r.State.Time,
	})
	r.w.Set(tipKey, value)
	r.work += len(value)
	leaf := receipt.LeafOf(receipt.AnchorKey(node.Name, a.Epoch, a.Seq), value)
	r.leaves[leaf.Key] = leaf
	return nil
}
