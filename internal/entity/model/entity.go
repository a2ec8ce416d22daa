// Package model defines entities, the writes that change them, and their stored form. It is pure.
package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/entity/shape"
	"github.com/waybill-broker/waybill/internal/entity/value"
)

// The attributes that an entity has without being given them. Each attribute also has the first two as metadata.
const (
	DateCreated  = "dateCreated"
	DateModified = "dateModified"
	ServicePath  = "servicePath"
)

// DateExpires is the attribute whose date ends its entity.
const DateExpires = "dateExpires"

// The types that mean something to the store.
const (
	TypeDateTime = "DateTime"
	TypeGeoJSON  = "geo:json"
)

// Key names an entity within its tenant.
type Key struct {
	Path, ID, Type string
}

// Entity is a thing with attributes. Times are milliseconds since 1970.
type Entity struct {
	Key
	Attrs             []Attr // sorted by name
	Created, Modified int64
	Deadline          int64  // DateExpires in node time, or 0
	Correlator        string // of the last write
}

// Attr is one attribute of an entity.
type Attr struct {
	Name, Type        string
	Value             value.Value
	Metadata          []Metadatum // sorted by name
	Created, Modified int64
}

// Metadatum is one item of an attribute's metadata.
type Metadatum struct {
	Name, Type string
	Value      value.Value
}

// SortAttrs puts attributes, and the metadata of each, in the order that an Entity and a Mutation need.
func SortAttrs(attrs []Attr) {
	slices.SortFunc(attrs, func(a, b Attr) int { return strings.Compare(a.Name, b.Name) })
	for i := range attrs {
		sortMetadata(attrs[i].Metadata)
	}
}

func sortMetadata(metadata []Metadatum) {
	slices.SortFunc(metadata, func(a, b Metadatum) int { return strings.Compare(a.Name, b.Name) })
}

// Attr returns the attribute of that name, or nil.
func (e *Entity) Attr(name string) *Attr { return FindAttr(e.Attrs, name) }

// FindAttr returns the attribute of that name in a sorted list, or nil.
func FindAttr(attrs []Attr, name string) *Attr {
	low, high := 0, len(attrs) // slices.BinarySearchFunc would copy each attribute that it looks at.
	for low < high {
		middle := (low + high) / 2
		switch order := strings.Compare(attrs[middle].Name, name); {
		case order == 0:
			return &attrs[middle]
		case order < 0:
			low = middle + 1
		default:
			high = middle
		}
	}
	return nil
}

// Meta returns the value of an item of metadata, which is absent if there is none.
func (a *Attr) Meta(name string) value.Value {
	if m := a.FindMetadatum(name); m != nil {
		return m.Value
	}
	return value.Value{}
}

// FindMetadatum returns the item of metadata of that name, or nil.
func (a *Attr) FindMetadatum(name string) *Metadatum {
	i, found := slices.BinarySearchFunc(a.Metadata, name, func(m Metadatum, name string) int { return strings.Compare(m.Name, name) })
	if !found {
		return nil
	}
	return &a.Metadata[i]
}

// Builtin returns the value of a builtin attribute, which is absent for any other name.
func (e *Entity) Builtin(name string) value.Value {
	if name == ServicePath {
		return value.OfString(e.Path)
	}
	return builtinDate(name, e.Created, e.Modified)
}

// Builtin returns the value of an item of builtin metadata, which is absent for any other name.
func (a *Attr) Builtin(name string) value.Value { return builtinDate(name, a.Created, a.Modified) }

func builtinDate(name string, created, modified int64) value.Value {
	switch name {
	case DateCreated:
		return value.OfDate(created)
	case DateModified:
		return value.OfDate(modified)
	default:
		return value.Value{}
	}
}

// DefaultType is the type of an attribute or of metadata that was given none.
func DefaultType(v value.Value) string {
	switch v.Kind {
	case value.Number:
		return "Number"
	case value.Date:
		return TypeDateTime
	case value.String:
		return "Text"
	case value.Bool:
		return "Boolean"
	case value.Object, value.Array:
		return "StructuredValue"
	default:
		return "None"
	}
}

// Typed returns a value as its type wants it: that of a DateTime becomes a date.
func Typed(typeName string, v value.Value) (value.Value, error) {
	if !isDateType(typeName) || v.Kind == value.Null || v.Kind == value.Date {
		return v, nil
	}
	date, ok := value.ParseDate(v.Text)
	if !ok {
		return v, Errorf(Invalid, "%.60q is not a date: write it as 2026-01-31T12:00:00Z", v.String())
	}
	return date, nil
}

func isDateType(typeName string) bool { return typeName == TypeDateTime || typeName == "ISO8601" }

// IsLocation reports whether the attribute is its entity's location.
func (a *Attr) IsLocation() bool {
	switch a.Type {
	case TypeGeoJSON, "geo:point", "geo:line", "geo:box", "geo:polygon":
		return a.Value.Kind != value.Null && !a.Meta("ignoreType").IsTrue()
	default:
		return false
	}
}

// Shape reads the value of an attribute that is a location.
func (a *Attr) Shape() (*shape.Shape, error) {
	switch a.Type {
	case TypeGeoJSON:
		return shape.FromGeoJSON(a.Value)
	case "geo:point":
		return shape.FromPairs("point", []string{a.Value.String()})
	}
	var pairs []string
	for pair := range a.Value.Items() {
		pairs = append(pairs, pair.String())
	}
	return shape.FromPairs(strings.TrimPrefix(a.Type, "geo:"), pairs)
}

// Location returns where the entity is, or nil.
func (e *Entity) Location() *shape.Shape {
	for i := range e.Attrs {
		if a := &e.Attrs[i]; a.IsLocation() {
			location, _ := a.Shape() // Apply has checked it.
			return location
		}
	}
	return nil
}

// Code says why a write was refused.
type Code int

// The reasons for refusing a write.
const (
	Invalid        Code = iota + 1 // the write is wrong whatever the entity holds
	NotFound                       // there is no such entity
	Exists                         // there is one already
	SecondLocation                 // the entity would have two locations
	TypeMismatch                   // an operator does not apply to the value
	OverLimit                      // the entity or the store would grow too large
)

// Error is a write that was refused, and changed nothing.
type Error struct {
	Code   Code
	Detail string
}

// Errorf makes an Error.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Detail: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Detail }
