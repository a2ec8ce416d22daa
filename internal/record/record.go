// Package record reads and writes the fields of our own binary formats: unsigned varints as in encoding/binary,
// and byte strings behind their length as such a varint.
package record

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed is the error of a Reader that met a field cut short, or bytes after the last field.
var ErrMalformed = errors.New("a record is malformed")

// AppendBytes appends s behind its length.
func AppendBytes[T ~string | ~[]byte](b []byte, s T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

// Reader takes fields from the front of a record. After the first error it yields zeros, so check once, at the end.
// The slices that it returns point into the record.
type Reader struct {
	rest []byte
	bad  bool
}

// NewReader starts at the front of b.
func NewReader(b []byte) Reader { return Reader{rest: b} }

// Len is the number of unread bytes.
func (r *Reader) Len() int { return len(r.rest) }

// Fail marks the record as malformed, for a value that the caller finds out of range.
func (r *Reader) Fail() { r.rest, r.bad = nil, true }

// Err is ErrMalformed if a read has failed.
func (r *Reader) Err() error {
	if r.bad {
		return ErrMalformed
	}
	return nil
}

// End is Err for a record that must have been read to its last byte.
func (r *Reader) End() error {
	if len(r.rest) > 0 {
		r.Fail()
	}
	return r.Err()
}

// Take reads n bytes.
func (r *Reader) Take(n uint64) []byte {
	if n > uint64(len(r.rest)) {
		r.Fail()
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// Rest reads all that is left.
func (r *Reader) Rest() []byte { return r.Take(uint64(len(r.rest))) }

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if b := r.Take(1); len(b) == 1 {
		return b[0]
	}
	return 0
}

// Uint64 reads eight big-endian bytes.
func (r *Reader) Uint64() uint64 {
	if b := r.Take(8); len(b) == 8 {
		return binary.BigEndian.Uint64(b)
	}
	return 0
}

// Uvarint reads an unsigned varint.
func (r *Reader) Uvarint() uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Bytes reads what AppendBytes wrote.
func (r *Reader) Bytes() []byte { return r.Take(r.Uvarint()) }

// Text reads what AppendBytes wrote, as a copy.
func (r *Reader) Text() string { return string(r.Bytes()) }
