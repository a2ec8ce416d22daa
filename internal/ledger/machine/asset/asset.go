// Package asset holds the rules of one asset's life: who may do what to it, and what it is afterwards.
// It knows nothing of storage, signatures or blocks.
package asset

import (
	"cmp"
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine/model"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

// World is what the rules ask of the rest of the ledger.
type World interface {
	// Is reports whether an addressee takes in an actor.
	Is(actor op.Actor, to op.Addressee) bool
	// Expelled reports whether a member was expelled.
	Expelled(member string) bool
	// Model is a revision of a type's model, the latest for 0, or nil if there is none.
	Model(assetType string, revision uint64) *model.Compiled
	// Validate checks data against a model, which may be nil, and charges for that.
	Validate(m *model.Compiled, data []byte) *op.Refusal
	// IsMember reports whether the network has this member.
	IsMember(member string) bool
	// Asset is another asset, or nil if there is none. It must not be changed.
	Asset(id string) *op.Asset
	// Contents lists by id the assets that are packed directly in a container.
	Contents(container *op.Asset) []*op.Asset
	// Load is what an asset holds, at all levels.
	Load(id string) row.Load
	// Wrote reports whether a member wrote a private value or a file, in a version that the asset may not show.
	Wrote(member, id, field, name string) bool
	// CheckLink refuses a network that assets cannot cross to or from.
	CheckLink(network string) *op.Refusal
	// Spend charges for work, and refuses an op that has done too much of it.
	Spend(work int) *op.Refusal
}

// Step is one op, by an actor who has been authenticated.
type Step struct {
	op.Op
	Actor   op.Actor
	Admin   bool
	Place   *op.Location // what the op's location resolved to
	Creator string       // the member that created the asset
	Now     op.Time
	Seq     uint64 // what its event would get
	World   World

	MaxDataBytes int

	// What the step does besides changing its own asset. The caller stores both, unless the op is refused.
	ContentChanges []ContentChange
	Loads          map[string]row.Load // by container
	Outgoing       *Outgoing
}

// Change is what one kind of op does to an asset. It replaces the values that a points to, and never changes them.
type Change func(s *Step, a *op.Asset) *op.Refusal

// Apply returns the asset after the op. before is nil if there is no such asset, and is never changed.
func (s *Step) Apply(change Change, before *op.Asset) (*op.Asset, *op.Refusal) {
	a := op.Asset{Asset: s.Asset, Created: s.Now}
	if before != nil {
		a = *before
	}
	switch {
	case before != nil && s.Op.Op == op.Create:
		return nil, op.Refuse(op.Exists, "the asset %s exists: update it, or choose another id", canon.Quote(s.Asset))
	case before == nil && s.Op.Op != op.Create:
		return nil, op.Refuse(op.NotFound, "there is no asset %s: create it first", canon.Quote(s.Asset))
	case a.MovedTo != "" && s.Op.Op != op.Erase:
		return nil, op.Refuse(op.Closed, "the asset is closed here, and went to the network %s or stayed there", a.MovedTo)
	case a.Closed && s.Op.Op != op.Erase:
		return nil, op.Refuse(op.Closed, "the asset is closed, and that is final")
	case s.IfVersion != nil && *s.IfVersion != a.Version:
		return nil, op.Refuse(op.VersionConflict, "the asset is at version %d, not %d: read it again", a.Version, *s.IfVersion)
	}
	if refusal := s.checkNotCrossing(&a); refusal != nil {
		return nil, refusal
	}
	if refusal := change(s, &a); refusal != nil {
		return nil, refusal
	}
	s.answerOrigin(&a)
	if refusal := s.updateContainment(before, &a); refusal != nil {
		return nil, refusal
	}
	a.Version, a.Updated = a.Version+1, s.Now
	return &a, nil
}

// Close ends an asset's life. What it contains is unpacked, and stays with the holder.
func Close(s *Step, a *op.Asset) *op.Refusal {
	if refusal := cmp.Or(notPacked(a), s.checkMayChange(a)); refusal != nil {
		return refusal
	}
	if m := s.modelOf(a); m != nil && m.CloseIn != nil && !slices.Contains(m.CloseIn, a.State) {
		return op.Refuse(op.ModelViolation, "a %s can be closed only in the states %q, and this one is in %s", a.Type, m.CloseIn, canon.Quote(a.State))
	}
	s.takeOut(a, s.World.Contents(a))
	a.Closed, a.Offer, a.Lease = true, nil, nil
	return nil
}

// checkMayChange refuses all but the holder, and the holder too while an update waits.
func (s *Step) checkMayChange(a *op.Asset) *op.Refusal {
	if !s.holds(a) {
		return s.notHolder(a)
	}
	return notPending(a)
}

// holds reports whether the actor is the holder, or belongs to the member or service that is.
func (s *Step) holds(a *op.Asset) bool { return s.is(op.Addressee(a.Holder)) }

// newHolder is who holds the asset that the actor creates or accepts.
func (s *Step) newHolder() (op.Actor, *op.Refusal) {
	if s.As != "" && !s.is(s.As) {
		return "", op.Refuse(op.NotAddressee, "as: %s does not include %s: name the actor's member, or a service that it is registered for", s.As, s.Actor)
	}
	return cmp.Or(op.Actor(s.As), s.Actor), nil
}

func (s *Step) notHolder(a *op.Asset) *op.Refusal {
	return op.Refuse(op.NotHolder, "%s holds the asset, not %s", a.Holder, s.Actor)
}

func notPending(a *op.Asset) *op.Refusal {
	if a.Pending != nil {
		return op.Refuse(op.Pending, "an update waits for %s: have it confirmed, declined or withdrawn first", a.Pending.ConfirmBy)
	}
	return nil
}

func noOpenOffer(a *op.Asset) *op.Refusal {
	if a.Offer != nil {
		return op.Refuse(op.OfferOpen, "an offer is open: withdraw it first")
	}
	return nil
}

func (s *Step) is(to op.Addressee) bool { return s.World.Is(s.Actor, to) }

func (s *Step) isAmong(list []op.Addressee) bool { return slices.ContainsFunc(list, s.is) }

// after is the deadline d from now, or none for no duration.
func after(now op.Time, d op.Duration) op.Time {
	if d == 0 {
		return 0
	}
	return now.Add(d)
}
