package model

// This file holds the stored forms. Numbers are unsigned varints, and texts follow their length.
//
//	entity     path | id | type | created | modified | deadline | correlator | count | attribute...
//	attribute  name | type | value | created | modified | count | (name | type | value)...
//	value      kind(1) | a big-endian double for a number or a date, a byte for a boolean, nothing for null, else a text
//	event      entity, as a text | alteration(1) | correlator | token | count | touch...
//	touch      name | action(1) | changed(1): 1 the value, 2 the metadata | previous type | previous value
//
// Records are strings, so that a decoded entity can point into its record and copy nothing.

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/waybill-broker/waybill/internal/entity/value"
	"github.com/waybill-broker/waybill/internal/record"
)

const (
	valueChanged = 1 << iota
	metadataChanged
)

// Event is a change, as it waits in the queue of a subscription.
type Event struct {
	Change
	Correlator string // of the write
	Token      string // that the write carried, for its receivers
}

// Append appends the entity's record.
func (e *Entity) Append(b []byte) []byte {
	b = appendTexts(b, e.Path, e.ID, e.Type)
	b = appendNumbers(b, e.Created, e.Modified, e.Deadline)
	b = appendNumbers(appendTexts(b, e.Correlator), int64(len(e.Attrs)))
	for i := range e.Attrs {
		a := &e.Attrs[i]
		b = appendValue(appendTexts(b, a.Name, a.Type), a.Value)
		b = appendNumbers(b, a.Created, a.Modified, int64(len(a.Metadata)))
		for _, m := range a.Metadata {
			b = appendValue(appendTexts(b, m.Name, m.Type), m.Value)
		}
	}
	return b
}

// AppendEvent appends the record of an event. entity is the record of c.Entity.
func AppendEvent(b []byte, entity string, c *Change, correlator, token string) []byte {
	b = appendTexts(append(appendTexts(b, entity), byte(c.Alteration)), correlator, token)
	b = appendNumbers(b, int64(len(c.Touched)))
	for _, t := range c.Touched {
		var changed byte
		if t.ValueChanged {
			changed |= valueChanged
		}
		if t.MetadataChanged {
			changed |= metadataChanged
		}
		b = append(appendTexts(b, t.Name), byte(t.Action), changed)
		b = appendValue(appendTexts(b, t.PreviousType), t.Previous)
	}
	return b
}

func appendTexts(b []byte, texts ...string) []byte {
	for _, text := range texts {
		b = record.AppendBytes(b, text)
	}
	return b
}

func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, uint64(n))
	}
	return b
}

func appendValue(b []byte, v value.Value) []byte {
	b = append(b, byte(v.Kind))
	switch v.Kind {
	case value.Number, value.Date:
		return binary.BigEndian.AppendUint64(b, math.Float64bits(v.Num))
	case value.Bool:
		return append(b, byte(v.Num))
	case value.String, value.Object, value.Array:
		return record.AppendBytes(b, v.Text)
	default:
		return b
	}
}

// KeyOf reads only the key of an entity's record.
func KeyOf(entity string) Key {
	r := reader{rest: entity}
	return r.key()
}

// Decode reads a record into e, and reuses the memory of e's attributes.
func (e *Entity) Decode(entity string) error {
	r := reader{rest: entity}
	e.Key, e.Created, e.Modified, e.Deadline, e.Correlator = r.key(), r.number(), r.number(), r.number(), r.text()
	e.Attrs = resize(e.Attrs, r.count())
	for i := range e.Attrs {
		a := &e.Attrs[i]
		a.Name, a.Type, a.Value, a.Created, a.Modified = r.text(), r.text(), r.value(), r.number(), r.number()
		a.Metadata = resize(a.Metadata, r.count())
		for j := range a.Metadata {
			a.Metadata[j] = Metadatum{Name: r.text(), Type: r.text(), Value: r.value()}
		}
	}
	return r.end()
}

// Decode reads what AppendEvent wrote into e, and reuses e's memory.
func (e *Event) Decode(event string) error {
	r := reader{rest: event}
	if err := e.Entity.Decode(r.text()); err != nil {
		return err
	}
	e.Alteration, e.Correlator, e.Token = Alteration(r.byte()), r.text(), r.text()
	e.Touched = resize(e.Touched, r.count())
	for i := range e.Touched {
		name, action, changed := r.text(), Action(r.byte()), r.byte()
		e.Touched[i] = Touch{
			Name: name, Action: action, ValueChanged: changed&valueChanged != 0, MetadataChanged: changed&metadataChanged != 0,
			PreviousType: r.text(), Previous: r.value(),
		}
	}
	return r.end()
}

func resize[T any](s []T, length int) []T { return slices.Grow(s[:0], length)[:length] }

// reader is record.Reader for a string. After the first error it yields zeros.
type reader struct {
	rest   string
	failed bool
}

func (r *reader) take(n int64) string {
	if n < 0 || n > int64(len(r.rest)) {
		r.rest, r.failed = "", true
		return ""
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) byte() byte {
	if taken := r.take(1); taken != "" {
		return taken[0]
	}
	return 0
}

func (r *reader) number() int64 {
	var n uint64
	for i := 0; i < len(r.rest) && i < binary.MaxVarintLen64; i++ {
		n |= uint64(r.rest[i]&0x7f) << (7 * i)
		if r.rest[i] < 0x80 {
			r.rest = r.rest[i+1:]
			return int64(n)
		}
	}
	r.rest, r.failed = "", true
	return 0
}

// count reads the length of a list, whose items take at least a byte each.
func (r *reader) count() int {
	n := r.number()
	if n < 0 || n > int64(len(r.rest)) {
		r.rest, r.failed = "", true
		return 0
	}
	return int(n)
}

func (r *reader) text() string { return r.take(r.number()) }

func (r *reader) key() Key { return Key{Path: r.text(), ID: r.text(), Type: r.text()} }

func (r *reader) value() value.Value {
	v := value.Value{Kind: value.Kind(r.byte())}
	switch v.Kind {
	case value.Number, value.Date:
		var bits [8]byte
		copy(bits[:], r.take(8))
		v.Num = math.Float64frombits(binary.BigEndian.Uint64(bits[:]))
	case value.Bool:
		v.Num = float64(r.byte())
	case value.String, value.Object, value.Array:
		v.Text = r.text()
	case value.Absent, value.Null:
	default:
		r.failed = true
	}
	return v
}

func (r *reader) end() error {
	if r.failed || r.rest != "" {
		return record.ErrMalformed
	}
	return nil
}
