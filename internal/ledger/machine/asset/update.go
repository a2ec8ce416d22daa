package asset

// Changes of data, state and location, and what a model says about them.

import (
	"cmp"
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine/model"
)

// Create makes the first version.
func Create(s *Step, a *op.Asset) *op.Refusal {
	holder, refusal := s.newHolder()
	if refusal != nil {
		return refusal
	}
	a.Type, a.State, a.Holder, a.Data, a.Location = s.Type, s.State, holder, s.Data, s.Place
	if refusal := s.stampPrivate(); refusal != nil {
		return refusal
	}
	a.Private = s.Private
	if a.Data == nil {
		a.Data = []byte("{}")
	}
	m := s.World.Model(s.Type, 0)
	if m == nil {
		return nil
	}
	a.Model, a.State = m.Revision, cmp.Or(s.State, m.Initial)
	if m.Initial != "" && a.State != m.Initial {
		return op.Refuse(op.ModelViolation, "state: a new %s starts in %s, not %s", m.Type, canon.Quote(m.Initial), canon.Quote(s.State))
	}
	return s.World.Validate(m, a.Data)
}

// Update changes data, state or location, or asks for that to be confirmed.
func Update(s *Step, a *op.Asset) *op.Refusal {
	m := s.modelOf(a)
	confirmBy, refusal := s.checkMayUpdate(a, m)
	if refusal != nil {
		return refusal
	}
	if a.Parent != "" && (s.Location != nil || confirmBy != "") {
		return notPacked(a)
	}
	if refusal := s.stampPrivate(); refusal != nil {
		return refusal
	}
	change := op.WaitingUpdate{
		Private: s.Private, Files: s.Files,
		ConfirmBy: confirmBy, Actor: s.Actor, Expires: after(s.Now, s.Expires), Seq: s.Seq,
		Data: s.Data, State: s.State, Location: s.Place, ClearLocation: s.Location != nil && s.Place == nil,
	}
	changed := *a
	if refusal := s.write(&changed, m, &change); refusal != nil {
		return refusal
	}
	switch {
	case confirmBy == "" && s.Expires != 0:
		return op.Refuse(op.Invalid, "expires limits the wait for a confirmation, so it needs confirm_by")
	case confirmBy == "":
		*a = changed
		return nil
	}
	a.Pending, a.Lease = &change, changed.Lease
	return noOpenOffer(a)
}

// checkMayUpdate checks the actor and the change of state, and says who must confirm it.
func (s *Step) checkMayUpdate(a *op.Asset, m *model.Compiled) (op.Addressee, *op.Refusal) {
	transitions, free := m.TransitionsBetween(a.State, s.State)
	if free {
		return s.ConfirmBy, s.checkMayChange(a)
	}
	name := "from " + canon.Quote(a.State) + " to " + canon.Quote(s.State)
	var outsideFields *op.Refusal
	for _, transition := range transitions {
		if !s.mayMake(transition, a) {
			continue
		}
		if refusal := s.checkFields(transition, a); refusal != nil {
			outsideFields = refusal
			continue
		}
		if transition.ConfirmBy != "" && s.ConfirmBy != "" && !s.narrows(s.ConfirmBy, transition.ConfirmBy) {
			return "", op.Refuse(op.ModelViolation, "the transition %s is confirmed by %s: leave out confirm_by", name, transition.ConfirmBy)
		}
		return cmp.Or(s.ConfirmBy, transition.ConfirmBy), notPending(a)
	}
	switch refusal := cmp.Or(outsideFields, s.checkMayChange(a)); {
	case refusal != nil:
		return "", refusal
	case len(transitions) == 0:
		return "", op.Refuse(op.ModelViolation, "the model of %s has no transition %s", a.Type, name)
	case transitions[0].Holder != "":
		return "", op.Refuse(op.ModelViolation, "the transition %s is made by %s as the holder, not by %s", name, transitions[0].Holder, s.Actor)
	}
	return "", op.Refuse(op.ModelViolation, "the transition %s is made by %v, not by %s", name, transitions[0].By, s.Actor)
}

func (s *Step) mayMake(transition op.Transition, a *op.Asset) bool {
	if len(transition.By) > 0 {
		return s.isAmong(transition.By)
	}
	return s.holds(a) && (transition.Holder == "" || s.is(transition.Holder))
}

// checkFields refuses an update that changes more than its transition allows.
func (s *Step) checkFields(transition op.Transition, a *op.Asset) *op.Refusal {
	if transition.Fields == nil {
		return nil
	}
	if refusal := s.World.Spend(len(a.Data) + len(s.Data)); refusal != nil {
		return refusal
	}
	field, changed := op.LocationField, s.Location != nil && !samePlace(s.Place, a.Location) && !slices.Contains(transition.Fields, op.LocationField)
	if !changed {
		field, changed = s.checkPrivateFields(transition)
	}
	if !changed && s.Data != nil {
		field, changed = model.ChangedOutside(transition.Fields, merge(a.Data, s.Data))
	}
	if changed {
		return op.Refuse(op.ModelViolation, "the transition from %s to %s may change only the state and %.200q, not %s",
			canon.Quote(transition.From), canon.Quote(transition.To), transition.Fields, canon.Quote(field))
	}
	return nil
}

// merge applies a patch to data. Both were read by this parser before.
func merge(data, patch []byte) model.Edit {
	before, _ := canon.Parse(data, op.MaxDepth)
	changes, _ := canon.Parse(patch, op.MaxDepth)
	return model.Edit{Before: before, After: canon.Merge(before, changes)}
}

// narrows reports whether asked is the addressee that the model wants, or one actor of it.
func (s *Step) narrows(asked, wanted op.Addressee) bool {
	_, user, _ := asked.Parts()
	return asked == wanted || user != "" && s.World.Is(op.Actor(asked), wanted)
}

// Confirm applies the update that waits.
func Confirm(s *Step, a *op.Asset) *op.Refusal {
	if a.Pending == nil {
		return op.Refuse(op.NoOffer, "no update waits for confirmation")
	}
	if refusal := s.checkAsked(a); refusal != nil {
		return refusal
	}
	change := a.Pending
	a.Pending = nil
	return s.write(a, s.modelOf(a), change)
}

// write applies a change, and renews the lease.
func (s *Step) write(a *op.Asset, m *model.Compiled, change *op.WaitingUpdate) *op.Refusal {
	a.State = cmp.Or(change.State, a.State)
	if change.Location != nil || change.ClearLocation {
		a.Location = change.Location
	}
	if a.Lease != nil {
		renewed := *a.Lease
		renewed.Expires = s.Now.Add(renewed.Duration)
		a.Lease = &renewed
	}
	if refusal := writePrivate(a, change.Private, change.Files); refusal != nil || change.Data == nil {
		return refusal
	}
	edit := merge(a.Data, change.Data)
	if refusal := m.CheckWriteOnce(edit); refusal != nil {
		return refusal
	}
	if a.Data = edit.After.JSON(); len(a.Data) > s.MaxDataBytes {
		return op.Refuse(op.TooLarge, "the asset's data would have %d bytes and the limit is %d: remove fields by setting them to null",
			len(a.Data), s.MaxDataBytes)
	}
	return s.World.Validate(m, a.Data)
}

func (s *Step) modelOf(a *op.Asset) *model.Compiled {
	if a.Model == 0 {
		return nil
	}
	return s.World.Model(a.Type, a.Model)
}
