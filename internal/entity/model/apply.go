package model

// This file applies a write to an entity, and says what it changed.

import (
	"cmp"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/entity/shape"
	"github.com/waybill-broker/waybill/internal/entity/value"
)

// Mode is what a write does.
type Mode byte

// The modes of a write. Only the first four make an entity that does not exist.
const (
	Create       Mode = iota + 1 // makes the entity, which must not exist
	Upsert                       // adds or updates attributes
	UpsertStrict                 // only adds attributes
	Copy                         // replaces all attributes with ones from another store: no value is an operator
	Append                       // adds or updates attributes
	AppendStrict                 // only adds attributes
	Update                       // only updates attributes
	UpdateValue                  // only updates values, and keeps their types and metadata
	Replace                      // replaces all attributes
	RemoveAttrs                  // removes the attributes with the given names
	Delete                       // removes the entity
)

// Creates reports whether the mode makes an entity that does not exist.
func (m Mode) Creates() bool { return m <= Copy }

// Mutation is a write to one entity.
type Mutation struct {
	Key  Key
	Mode Mode
	// Attrs are sorted, and no name repeats. One without a type gets the default for its value.
	Attrs            []Attr
	OverrideMetadata bool // the given metadata replaces an attribute's, rather than being merged into it
	Force            bool // each attribute counts as changed, even if it is the same
	// Created and Modified are the dates of a Copy, as are those of its attributes. Zero is the time of the write.
	Created, Modified int64
}

// Alteration is what a write did to its entity. Each is one bit, so that they can form a set.
type Alteration byte

// The alterations.
const (
	Created Alteration = 1 << iota
	Changed
	Unchanged // it was written to, and stayed as it was
	Deleted
)

// Action is what a write did to one attribute.
type Action byte

// The actions.
const (
	Added Action = iota + 1
	Updated
	Removed
)

// Touch is an attribute that a write applied to.
type Touch struct {
	Name            string
	Action          Action
	ValueChanged    bool // its value or its type, or it was added or removed
	MetadataChanged bool
	PreviousType    string
	Previous        value.Value
}

// Changed reports whether the attribute differs from before.
func (t *Touch) Changed() bool { return t.ValueChanged || t.MetadataChanged }

// Change is the result of a write.
type Change struct {
	Alteration Alteration
	Entity     Entity   // as it is afterwards or, if it was deleted, as it was
	Touched    []Touch  // sorted by name
	Skipped    []string // the given attributes that the mode could not apply, since they exist or do not
}

// Touch returns what the write did to an attribute, or nil.
func (c *Change) Touch(name string) *Touch {
	i, found := slices.BinarySearchFunc(c.Touched, name, func(t Touch, name string) int { return strings.Compare(t.Name, name) })
	if !found {
		return nil
	}
	return &c.Touched[i]
}

// Builtin returns the metadata previousValue or actionType, which an attribute has if the write applied to it.
// Otherwise its value is absent, as it is if c is nil.
func (c *Change) Builtin(attr, name string) Metadatum {
	m := Metadatum{Name: name}
	if c == nil {
		return m
	}
	switch touch := c.Touch(attr); {
	case touch == nil:
	case name == "previousValue":
		m.Type, m.Value = touch.PreviousType, touch.Previous
	case name == "actionType" && touch.Action == Added:
		m.Value = value.OfString("append")
	case name == "actionType":
		m.Value = value.OfString("update")
	}
	return m
}

// Apply computes what a write at the time now makes of old, which is nil if there is no such entity. It does not
// change old. An error is an *Error.
func Apply(old *Entity, m *Mutation, now int64) (*Change, error) {
	switch {
	case old == nil && !m.Mode.Creates():
		return nil, Errorf(NotFound, "there is no such entity: check its id, type and service path")
	case old != nil && m.Mode == Create:
		return nil, Errorf(Exists, "the entity already exists")
	case m.Mode == Delete:
		return &Change{Alteration: Deleted, Entity: *old}, nil
	}
	now = cmp.Or(m.Modified, now)
	c := &Change{Alteration: Created, Entity: Entity{Key: m.Key, Created: cmp.Or(m.Created, now), Modified: now}}
	var kept []Attr
	if old != nil {
		c.Alteration, c.Entity, kept = Unchanged, *old, old.Attrs
	}
	c.Entity.Attrs, c.Touched = make([]Attr, 0, max(len(kept), len(m.Attrs))), make([]Touch, 0, len(m.Attrs))
	for i := range m.Attrs {
		given := &m.Attrs[i]
		for ; len(kept) > 0 && kept[0].Name < given.Name; kept = kept[1:] {
			c.passOver(&kept[0], m)
		}
		var present *Attr
		if len(kept) > 0 && kept[0].Name == given.Name {
			present, kept = &kept[0], kept[1:]
		}
		if err := c.applyAttr(present, given, m, now); err != nil {
			return nil, err
		}
	}
	for i := range kept {
		c.passOver(&kept[i], m)
	}
	if old != nil && slices.ContainsFunc(c.Touched, func(t Touch) bool { return t.Changed() }) {
		c.Alteration, c.Entity.Modified = Changed, now
	}
	return c, checkOneLocation(c.Entity.Attrs)
}

func (m *Mutation) replacesAll() bool { return m.Mode == Replace || m.Mode == Copy }

// passOver handles an attribute that the write does not name.
func (c *Change) passOver(present *Attr, m *Mutation) {
	if m.replacesAll() {
		c.remove(present)
	} else {
		c.Entity.Attrs = append(c.Entity.Attrs, *present)
	}
}

func (c *Change) remove(present *Attr) {
	c.Touched = append(c.Touched, Touch{Name: present.Name, Action: Removed, ValueChanged: true})
}

// applyAttr handles an attribute that the write names. present is nil if the entity lacks it.
func (c *Change) applyAttr(present, given *Attr, m *Mutation, now int64) error {
	switch {
	case present == nil && (m.Mode == Update || m.Mode == UpdateValue || m.Mode == RemoveAttrs):
		c.Skipped = append(c.Skipped, given.Name)
		return nil
	case present != nil && (m.Mode == AppendStrict || m.Mode == UpsertStrict):
		c.Skipped, c.Entity.Attrs = append(c.Skipped, given.Name), append(c.Entity.Attrs, *present)
		return nil
	case m.Mode == RemoveAttrs:
		c.remove(present)
		return nil
	}
	next, err := c.nextAttr(present, given, m)
	switch {
	case err != nil:
		return err
	case next.Value.Kind == value.Absent && present != nil:
		c.remove(present)
		return nil
	case next.Value.Kind == value.Absent:
		return nil
	}
	touch := Touch{Name: given.Name, Action: Added, ValueChanged: true}
	next.Created, next.Modified = cmp.Or(given.Created, now), cmp.Or(given.Modified, now)
	if present != nil {
		touch.Action, touch.PreviousType, touch.Previous = Updated, present.Type, present.Value
		touch.ValueChanged = m.Force || next.Type != present.Type || !value.Equal(next.Value, present.Value)
		touch.MetadataChanged = !slices.EqualFunc(next.Metadata, present.Metadata, func(a, b Metadatum) bool {
			return a.Name == b.Name && a.Type == b.Type && value.Equal(a.Value, b.Value)
		})
		next.Created = present.Created
		if !touch.Changed() {
			next = *present
		}
	}
	c.Entity.Attrs, c.Touched = append(c.Entity.Attrs, next), append(c.Touched, touch)
	return nil
}

// nextAttr returns an attribute as the write leaves it, less its dates. Its value is absent if there is to be none.
func (c *Change) nextAttr(present, given *Attr, m *Mutation) (next Attr, err error) {
	next = *given
	var base value.Value
	if present != nil && !m.replacesAll() {
		base = present.Value
		switch {
		case m.Mode == UpdateValue:
			next.Type, next.Metadata = present.Type, present.Metadata
		case !m.OverrideMetadata:
			next.Metadata = mergeMetadata(present.Metadata, given)
		}
	}
	if next.Name == DateExpires && m.Mode != Copy {
		next.Type = TypeDateTime
	}
	if m.Mode != Copy && IsOperator(given.Value) {
		next.Value, err = evaluate(base, given.Value, next.Type, c.Alteration == Created || m.replacesAll())
		if err != nil || next.Value.Kind == value.Absent {
			return next, err
		}
	}
	if next.Type == "" {
		next.Type = DefaultType(next.Value)
	}
	if next.Value, err = Typed(next.Type, next.Value); err != nil {
		return next, err
	}
	if next.IsLocation() {
		err = normalizeLocation(&next)
	}
	return next, err
}

func mergeMetadata(present []Metadatum, given *Attr) []Metadatum {
	if len(given.Metadata) == 0 {
		return present
	}
	merged := slices.Clip(given.Metadata)
	for _, m := range present {
		if given.FindMetadatum(m.Name) == nil {
			merged = append(merged, m)
		}
	}
	sortMetadata(merged)
	return merged
}

func normalizeLocation(a *Attr) (err error) {
	if a.Type == TypeGeoJSON {
		a.Value, err = shape.Geometry(a.Value)
	}
	if err == nil {
		_, err = a.Shape()
	}
	if err != nil {
		return Errorf(Invalid, "the attribute %s is not a valid %s: %v", a.Name, a.Type, err)
	}
	return nil
}

func checkOneLocation(attrs []Attr) error {
	var first *Attr
	for i := range attrs {
		switch a := &attrs[i]; {
		case !a.IsLocation():
		case first == nil:
			first = a
		default:
			return Errorf(SecondLocation, "%s and %s are both locations, and an entity has only one: "+
				"give the other the metadata ignoreType, with the value true", first.Name, a.Name)
		}
	}
	return nil
}
