package wire

// This file writes entities in their representations.

import (
	"cmp"
	"slices"

	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/entity/value"
)

// Format is a representation of entities.
type Format byte

// The representations.
const (
	Normalized Format = iota
	KeyValues
	Values
	Unique
)

// alterationType is the builtin attribute that only a notification has.
const alterationType = "alterationType"

// View says which parts of an entity are shown, and how. Its zero value shows all but the builtins, normalized.
type View struct {
	Format   Format
	Attrs    []string // without repeats; "*" stands for all that are not builtin
	Metadata []string // likewise

	// These are for notifications.
	ExceptAttrs []string
	OnlyChanged bool
	Covered     bool // an attribute of Attrs that the entity lacks is shown as null
}

// AppendEntity appends an entity. change is the write that a notification tells of, or nil.
func (v *View) AppendEntity(b []byte, e *model.Entity, change *model.Change) []byte {
	if v.Format == Values || v.Format == Unique {
		return v.appendValues(b, e, change)
	}
	b = value.AppendString(append(b, `{"id":`...), e.ID)
	return v.appendMembers(value.AppendString(append(b, `,"type":`...), e.Type), e, change)
}

// AppendAttrs appends an entity without its id and type.
func (v *View) AppendAttrs(b []byte, e *model.Entity) []byte {
	if v.Format == Values || v.Format == Unique {
		return v.appendValues(b, e, nil)
	}
	return v.appendMembers(append(b, '{'), e, nil)
}

func (v *View) appendMembers(b []byte, e *model.Entity, change *model.Change) []byte {
	v.eachAttr(e, change, func(a *model.Attr) {
		if b = value.AppendName(b, a.Name); v.Format == KeyValues {
			b = a.Value.AppendRounded(b)
		} else {
			b = v.AppendAttr(b, a, change)
		}
	})
	return append(b, '}')
}

func (v *View) appendValues(b []byte, e *model.Entity, change *model.Change) []byte {
	b = append(b, '[')
	seen := map[value.Value]bool{}
	v.eachAttr(e, change, func(a *model.Attr) {
		if !seen[a.Value] {
			b = a.Value.AppendRounded(value.AppendComma(b))
		}
		if v.Format == Unique {
			seen[a.Value] = true
		}
	})
	return append(b, ']')
}

// eachAttr visits the attributes that are shown, in order.
func (v *View) eachAttr(e *model.Entity, change *model.Change, visit func(*model.Attr)) {
	names := v.Attrs
	if len(names) == 0 {
		names = []string{"*"}
	}
	for _, name := range names {
		if name != "*" {
			if a := v.namedAttr(e, name, change); a != nil {
				visit(a)
			}
			continue
		}
		for i := range e.Attrs {
			a := &e.Attrs[i]
			isOrdinary := a.Name != model.DateExpires && !slices.Contains(v.Attrs, a.Name) && !slices.Contains(v.ExceptAttrs, a.Name)
			if isOrdinary && v.isNews(a.Name, change) {
				visit(a)
			}
		}
	}
}

// namedAttr returns an attribute that was asked for by name, or nil. A user's goes before a builtin of that name.
func (v *View) namedAttr(e *model.Entity, name string, change *model.Change) *model.Attr {
	if a := e.Attr(name); a != nil {
		if name == model.DateExpires || v.isNews(name, change) {
			return a
		}
		return nil
	}
	content := e.Builtin(name)
	switch {
	case name == alterationType && change != nil:
		content = value.OfString(alterationName(change.Alteration))
	case content.Kind == value.Absent && v.Covered:
		content = value.OfNull()
	case content.Kind == value.Absent:
		return nil
	}
	return &model.Attr{Name: name, Type: model.DefaultType(content), Value: content}
}

// isNews is false for an attribute that OnlyChanged leaves out.
func (v *View) isNews(name string, change *model.Change) bool {
	if !v.OnlyChanged || change.Alteration == model.Deleted {
		return true
	}
	touch := change.Touch(name)
	return touch != nil && (touch.Changed() || change.Alteration == model.Unchanged)
}

func alterationName(alteration model.Alteration) string {
	switch alteration {
	case model.Created:
		return "entityCreate"
	case model.Changed:
		return "entityChange"
	case model.Deleted:
		return "entityDelete"
	default:
		return "entityUpdate"
	}
}

// AppendAttr appends a normalized attribute.
func (v *View) AppendAttr(b []byte, a *model.Attr, change *model.Change) []byte {
	b = append(appendTypeAndValue(b, a.Type, a.Value), `,"metadata":{`...)
	add := func(m *model.Metadatum) {
		b = append(appendTypeAndValue(value.AppendName(b, m.Name), m.Type, m.Value), '}')
	}
	names := v.Metadata
	if len(names) == 0 {
		names = []string{"*"}
	}
	for _, name := range names {
		if name != "*" {
			if m := namedMetadatum(a, name, change); m.Value.Kind != value.Absent {
				add(&m)
			}
			continue
		}
		for i := range a.Metadata {
			if !slices.Contains(v.Metadata, a.Metadata[i].Name) {
				add(&a.Metadata[i])
			}
		}
	}
	return append(b, "}}"...)
}

// appendTypeAndValue leaves the object open.
func appendTypeAndValue(b []byte, typeName string, content value.Value) []byte {
	b = value.AppendString(append(b, `{"type":`...), cmp.Or(typeName, model.DefaultType(content)))
	return content.AppendRounded(append(b, `,"value":`...))
}

// namedMetadatum has an absent value if there is no such metadata.
func namedMetadatum(a *model.Attr, name string, change *model.Change) model.Metadatum {
	if m := a.FindMetadatum(name); m != nil {
		return *m
	}
	m := change.Builtin(a.Name, name)
	if m.Value.Kind == value.Absent && a.Created != 0 { // Without dates, the attribute is itself a builtin, or a provider's.
		m.Value = a.Builtin(name)
	}
	return m
}
