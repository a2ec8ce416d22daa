// Package canon reads JSON strictly and writes it in one form, so that every node gets the same bytes from the
// same input under any release of Go.
//
// Reading refuses repeated fields, invalid UTF-8, unpaired surrogates and deep nesting. Writing keeps the order of
// fields and the digits of numbers, drops white space, and escapes only the quote, the backslash and control
// characters.
//
// The node and package receipt share it, and that is its only purpose. Programs should not import it: unlike the rest
// of the client, its names may change in any release.
package canon

import "slices"

// Kind is the type of a JSON value.
type Kind uint8

// The kinds. The zero Value is Absent.
const (
	Absent Kind = iota
	Null
	Bool
	Number
	String
	Array
	Object
)

// Value is a JSON value. Functions here never change one that they are given.
type Value struct {
	Kind  Kind
	Name  string  // its field name, if it is in an object
	Text  string  // a string's content, or any other scalar as it was written
	Items []Value // an array's elements, or an object's fields
}

// Field is the named field of an object, or an Absent value.
func (v Value) Field(name string) Value {
	for _, field := range v.Items {
		if field.Name == name && v.Kind == Object {
			return field
		}
	}
	return Value{}
}

// Without is the object less the named fields.
func (v Value) Without(names ...string) Value {
	named := func(field Value) bool { return slices.Contains(names, field.Name) }
	if slices.ContainsFunc(v.Items, named) {
		v.Items = slices.DeleteFunc(slices.Clone(v.Items), named)
	}
	return v
}

// With is the object with a string field set.
func (v Value) With(name, text string) Value {
	v.Items = append(slices.Clip(v.Without(name).Items), Value{Kind: String, Name: name, Text: text})
	return v
}

// Merge applies a JSON merge patch (RFC 7396). Fields keep their places, and new ones go last.
func Merge(target, patch Value) Value {
	if patch.Kind != Object {
		return patch
	}
	merged := Value{Kind: Object, Name: patch.Name}
	if target.Kind == Object {
		merged.Items = slices.Clone(target.Items)
	}
	places := make(map[string]int, len(merged.Items))
	for i, field := range merged.Items {
		places[field.Name] = i
	}
	for _, field := range patch.Items {
		i, found := places[field.Name]
		switch {
		case field.Kind == Null && found:
			merged.Items[i].Kind = Absent
		case found:
			merged.Items[i] = Merge(merged.Items[i], field)
		case field.Kind != Null:
			merged.Items = append(merged.Items, Merge(Value{}, field))
		}
	}
	merged.Items = slices.DeleteFunc(merged.Items, func(field Value) bool { return field.Kind == Absent })
	return merged
}

// JSON is the value in canonical form, or nil if it is Absent.
func (v Value) JSON() []byte {
	if v.Kind == Absent {
		return nil
	}
	return v.Append(make([]byte, 0, v.size()))
}

// size is the length of the canonical form, if nothing in it needs an escape, or a little more.
func (v Value) size() int {
	n := len(v.Name) + len(v.Text) + len(`"":"",`)
	for i := range v.Items {
		n += v.Items[i].size()
	}
	return n
}

// Append appends the value in canonical form.
func (v Value) Append(b []byte) []byte {
	switch v.Kind {
	case String:
		return AppendString(b, v.Text)
	case Array:
		return append(v.appendItems(append(b, '[')), ']')
	case Object:
		return append(v.appendItems(append(b, '{')), '}')
	default:
		return append(b, v.Text...)
	}
}

func (v Value) appendItems(b []byte) []byte {
	for i, item := range v.Items {
		if i > 0 {
			b = append(b, ',')
		}
		if v.Kind == Object {
			b = append(AppendString(b, item.Name), ':')
		}
		b = item.Append(b)
	}
	return b
}

// AppendString appends s, which must be valid UTF-8, as a JSON string.
func AppendString[T ~string](b []byte, s T) []byte {
	const hex = "0123456789abcdef"
	b = append(b, '"')
	start := 0
	for i := range len(s) {
		c := s[i]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		b = append(b, s[start:i]...)
		start = i + 1
		switch c {
		case '"', '\\':
			b = append(b, '\\', c)
		case '\n':
			b = append(b, '\\', 'n')
		default:
			b = append(b, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
	}
	return append(append(b, s[start:]...), '"')
}
