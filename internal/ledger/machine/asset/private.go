package asset

// Private values and files, of which the ledger knows only the digests, the readers and the writers.

import (
	"cmp"
	"maps"
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

// privateEntryBytes is about the size of an entry's JSON, without its name, type and members.
const privateEntryBytes = 160

// CheckReaders refuses a reader that is not a member.
func CheckReaders(set op.PrivateSet, isMember func(string) bool) *op.Refusal {
	for _, name := range set.Names() {
		for _, reader := range set[name].Readers {
			if !isMember(reader) {
				return op.Refuse(op.UnknownReader, "%s is to be read by %s, which is not a member: 'waybill network show' lists them", canon.Quote(name), reader)
			}
		}
	}
	return nil
}

// stampPrivate makes the op's values and files what the asset and the event will show.
func (s *Step) stampPrivate() *op.Refusal {
	if len(s.Private)+len(s.Files) == 0 {
		return nil
	}
	writer := s.Actor.Member()
	stamp := func(given op.PrivateSet) op.PrivateSet {
		stamped := maps.Clone(given)
		for name, p := range given {
			p.Writer, p.Seq, p.Readers = writer, s.Seq, slices.Compact(slices.Sorted(slices.Values(append(slices.Clip(p.Readers), writer))))
			stamped[name] = p
		}
		return stamped
	}
	s.Private, s.Files = stamp(s.Private), stamp(s.Files)
	return cmp.Or(CheckReaders(s.Private, s.World.IsMember), CheckReaders(s.Files, s.World.IsMember))
}

// writePrivate lays values and files over those of the asset.
func writePrivate(a *op.Asset, values, files op.PrivateSet) *op.Refusal {
	a.Private, a.Files = overlay(a.Private, values), overlay(a.Files, files)
	if max(len(a.Private), len(a.Files)) > op.MaxPrivateNames {
		return op.Refuse(op.TooLarge, "an asset has at most %d private values and %[1]d files: erase some, or use a name again", op.MaxPrivateNames)
	}
	return nil
}

func overlay(old, written op.PrivateSet) op.PrivateSet {
	if len(written) == 0 {
		return old
	}
	set := make(op.PrivateSet, len(old)+len(written))
	maps.Copy(set, old)
	maps.Copy(set, written)
	if len(set) > op.MaxPrivateNames {
		maps.DeleteFunc(set, func(_ string, p op.Private) bool { return p.Erased })
	}
	return set
}

// checkPrivateFields refuses values and files that a transition with fields does not list.
func (s *Step) checkPrivateFields(transition op.Transition) (field string, changed bool) {
	if len(s.Private) > 0 && !slices.Contains(transition.Fields, op.PrivateField) {
		return op.PrivateField, true
	}
	return op.FilesField, len(s.Files) > 0 && !slices.Contains(transition.Fields, op.FilesField)
}

// Erase has every node delete all versions that the actor's member wrote of some values and files. Their digests stay.
func Erase(s *Step, a *op.Asset) *op.Refusal {
	member := s.Actor.Member()
	if refusal := cmp.Or(s.checkMayErase(op.PrivateField, s.Private, a.Private), s.checkMayErase(op.FilesField, s.Files, a.Files)); refusal != nil {
		return refusal
	}
	a.Private, a.Files = markErased(a.Private, s.Private, member), markErased(a.Files, s.Files, member)
	if a.Pending != nil {
		pending := *a.Pending
		pending.Private, pending.Files = markErased(pending.Private, s.Private, member), markErased(pending.Files, s.Files, member)
		a.Pending = &pending
	}
	s.Private, s.Files = maps.Clone(s.Private), maps.Clone(s.Files)
	for _, set := range []op.PrivateSet{s.Private, s.Files} {
		for name := range set {
			set[name] = op.Private{Writer: member, Seq: s.Seq, Erased: true}
		}
	}
	return nil
}

func (s *Step) checkMayErase(field string, names, present op.PrivateSet) *op.Refusal {
	member := s.Actor.Member()
	for _, name := range names.Names() {
		switch p, found := present[name]; {
		case p.Writer == member || s.World.Wrote(member, s.Asset, field, name):
		case found:
			return op.Refuse(op.Forbidden, "%s wrote %s.%s, and only the member that wrote it can erase it", p.Writer, field, name)
		default:
			return op.Refuse(op.NotFound, "%s has no %s.%s that %s wrote", canon.Quote(s.Asset), field, name, member)
		}
	}
	return nil
}

func markErased(old, names op.PrivateSet, writer string) op.PrivateSet {
	set := maps.Clone(old)
	for name := range names {
		if p := set[name]; p.Writer == writer {
			p.Erased = true
			set[name] = p
		}
	}
	return set
}

// privateBytes is about the size of a set in an asset's JSON.
func privateBytes(set op.PrivateSet) (size int) {
	for name, p := range set {
		size += privateEntryBytes + len(name) + len(p.Type) + len(p.Writer)
		for _, reader := range p.Readers {
			size += len(reader)
		}
	}
	return size
}
