// Package value holds the values of attributes: JSON values and dates. It is pure.
//
// An object or an array is kept as compact JSON text, and taken apart only when it is looked into. That keeps an
// entity small in memory, and makes writing it out a copy.
package value

import (
	"bytes"
	"cmp"
	"iter"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Kind is the type of a value. The numbers are stored, and give the order in which values of different kinds sort.
type Kind byte

// The kinds of value.
const (
	Absent Kind = iota // no value at all, such as a member that an object lacks
	Null
	Number
	Date
	String
	Object
	Array
	Bool
)

// Value is an immutable value.
type Value struct {
	Kind Kind
	Num  float64 // a Number, a Date in milliseconds since 1970, or 1 for true
	Text string  // a String, or the compact JSON of an Object or an Array
}

// Member is one name and value of an object.
type Member struct {
	Name  string
	Value Value
}

// OfNull returns null.
func OfNull() Value { return Value{Kind: Null} }

// OfNumber returns a number, which must be finite.
func OfNumber(n float64) Value {
	if n == 0 {
		n = 0 // There is no negative zero.
	}
	return Value{Kind: Number, Num: n}
}

// OfString returns a string.
func OfString(s string) Value { return Value{Kind: String, Text: s} }

// OfDate returns the date at so many milliseconds since 1970.
func OfDate(millis int64) Value { return Value{Kind: Date, Num: float64(millis)} }

// OfBool returns true or false.
func OfBool(b bool) Value {
	if b {
		return Value{Kind: Bool, Num: 1}
	}
	return Value{Kind: Bool}
}

// OfMembers returns an object. The names must differ.
func OfMembers(members ...Member) Value {
	text := []byte{'{'}
	for _, m := range members {
		text = m.Value.Append(AppendName(text, m.Name))
	}
	return Value{Kind: Object, Text: string(append(text, '}'))}
}

// OfItems returns an array.
func OfItems(items ...Value) Value {
	text := []byte{'['}
	for _, item := range items {
		text = item.Append(AppendComma(text))
	}
	return Value{Kind: Array, Text: string(append(text, ']'))}
}

// IsTrue reports whether v is the boolean true.
func (v Value) IsTrue() bool { return v.Kind == Bool && v.Num != 0 }

// IsCompound reports whether v is an object or an array.
func (v Value) IsCompound() bool { return v.Kind == Object || v.Kind == Array }

// Members yields the members of an object, and nothing for any other value.
func (v Value) Members() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		if v.Kind != Object {
			return
		}
		for rest := v.Text[1:]; len(rest) > 1; {
			nameEnd := stringEnd(rest)
			end := nameEnd + 1 + valueEnd(rest[nameEnd+1:])
			if !yield(unquote(rest[:nameEnd]), ofCompact(rest[nameEnd+1:end])) {
				return
			}
			rest = rest[end+1:]
		}
	}
}

// Items yields the items of an array, and nothing for any other value.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if v.Kind != Array {
			return
		}
		for rest := v.Text[1:]; len(rest) > 1; {
			end := valueEnd(rest)
			if !yield(ofCompact(rest[:end])) {
				return
			}
			rest = rest[end+1:]
		}
	}
}

// Get returns the member of an object, which is Absent if there is none.
func (v Value) Get(name string) Value {
	for found, member := range v.Members() {
		if found == name {
			return member
		}
	}
	return Value{}
}

// Equal reports whether two values are the same, whatever the order of their objects' members.
func Equal(a, b Value) bool {
	return a == b || a.IsCompound() && len(a.Text) == len(b.Text) && a.Canonical() == b.Canonical()
}

// Canonical returns v with its members in one fixed order, so that equal values are identical.
func (v Value) Canonical() Value {
	if v.IsCompound() && strings.Contains(v.Text, "{") {
		sorted, _ := jsontext.AppendFormat(nil, []byte(v.Text), jsontext.ReorderRawObjects(true)) // The text is valid.
		v.Text = string(sorted)
	}
	return v
}

// Compare orders all values: by kind, and then by size or text.
func Compare(a, b Value) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Num, b.Num), strings.Compare(a.Text, b.Text))
}

// ofCompact returns the value of text that Parse has checked and compacted.
func ofCompact(text string) Value {
	switch text[0] {
	case '{':
		return Value{Kind: Object, Text: text}
	case '[':
		return Value{Kind: Array, Text: text}
	case '"':
		return OfString(unquote(text))
	case 'n':
		return OfNull()
	case 't', 'f':
		return OfBool(text[0] == 't')
	default:
		n, _ := strconv.ParseFloat(text, 64)
		return OfNumber(n)
	}
}

func unquote(quoted string) string {
	if strings.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted)
	return string(text)
}

// stringEnd returns the length of the quoted string at the front of compact JSON.
func stringEnd[T string | []byte](text T) int {
	i := 1
	for ; text[i] != '"'; i++ {
		if text[i] == '\\' {
			i++
		}
	}
	return i + 1
}

// valueEnd returns the length of the member's value or the item at the front of compact JSON.
func valueEnd(text string) int {
	for i, depth := 0, 0; ; i++ {
		switch text[i] {
		case '"':
			i += stringEnd(text[i:]) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth == 0 {
				return i
			}
			depth--
		case ',':
			if depth == 0 {
				return i
			}
		}
	}
}

// MarshalJSON implements json.Marshaler.
func (v Value) MarshalJSON() ([]byte, error) { return v.Append(nil), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (v *Value) UnmarshalJSON(text []byte) (err error) {
	*v, err = Parse(bytes.Clone(text))
	return err
}
