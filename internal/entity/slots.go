package entity

// This file gives each entity a slot, by which the indexes name it. They thus hold no pointers, and the garbage collector
// does not read them. Following each entity's postings would cost it a cache miss apiece once there are many.

import "sync/atomic"

// slotsInPage keeps a page well inside tenantOverhead.
const slotsInPage = 64

// slotID is the position of a slot, from 1 on. 0 is none.
type slotID uint32

// slot holds one entity from its creation to its deletion, and may then hold another.
type slot struct {
	current atomic.Pointer[version] // nil while it is free
	id      slotID
	next    slotID // the next slot whose entity's id has the same hash or, while it is free, the next free one
}

// version is one state of an entity. It never changes.
type version struct {
	record string
	number uint64 // the entity's, in the order of creation
	commit uint64 // that writes it; 0 if it was on disk at the start
}

// ref names an entity even after its slot has gone to another.
type ref struct {
	number uint64
	slot   slotID
}

func (s *slot) ref() ref { return ref{s.current.Load().number, s.id} }

// slotTable is guarded by its tenant's lock, but a copy may load without that. The zero value is empty.
type slotTable struct {
	pages     []*[slotsInPage]slot
	last      slotID // that has been given out
	firstFree slotID
}

// at returns nil for 0.
func (t *slotTable) at(id slotID) *slot {
	if id == 0 {
		return nil
	}
	return &t.pages[(id-1)/slotsInPage][(id-1)%slotsInPage]
}

// load returns the newest version of an entity, or nil if it has been deleted.
func (t *slotTable) load(entity ref) *version {
	if v := t.at(entity.slot).current.Load(); v != nil && v.number == entity.number {
		return v
	}
	return nil
}

func (t *slotTable) allocate() *slot {
	if s := t.at(t.firstFree); s != nil {
		t.firstFree = s.next
		return s
	}
	if t.last%slotsInPage == 0 {
		t.pages = append(t.pages, new([slotsInPage]slot))
	}
	t.last++
	s := t.at(t.last)
	s.id = t.last
	return s
}

func (t *slotTable) free(s *slot) {
	s.current.Store(nil)
	s.next, t.firstFree = t.firstFree, s.id
}
