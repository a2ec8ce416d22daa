package siglog

import (
	"iter"
	"slices"

	"github.com/waybill-broker/waybill/internal/record"
)

// AppendRecord adds a record to a plain body: one that holds each record behind its length.
// A log may lay its bodies out otherwise, as the audit trail does.
func AppendRecord(body, rec []byte) []byte { return record.AppendBytes(body, rec) }

// CheckRecords checks that the body is plain and holds exactly Count records.
func (e *Entry) CheckRecords() error {
	r := record.NewReader(e.Body)
	for i := uint64(0); i < e.Count && r.Err() == nil; i++ {
		r.Bytes()
	}
	if r.End() != nil {
		return ErrMalformed
	}
	return nil
}

// All yields the records of a plain body with their numbers. It stops at the first that is malformed.
func (e *Entry) All() iter.Seq2[uint64, []byte] {
	return func(yield func(uint64, []byte) bool) {
		r := record.NewReader(e.Body)
		for n := e.First(); n <= e.Records; n++ {
			if rec := r.Bytes(); r.Err() != nil || !yield(n, rec) {
				return
			}
		}
	}
}

// Everyone, among readers, stands for every member.
const Everyone = "*"

// Readers encodes the members who may hold a log as a Meta: their names in order, each behind its length.
func Readers(members []string) string {
	var b []byte
	for _, member := range slices.Compact(slices.Sorted(slices.Values(members))) {
		b = record.AppendBytes(b, member)
	}
	return string(b)
}

// Allows reports whether Meta, as written by Readers, names the member.
func (s *Seal) Allows(member string) bool {
	for r := record.NewReader([]byte(s.Meta)); r.Len() > 0; {
		if name := string(r.Bytes()); r.Err() == nil && (name == member || name == Everyone) {
			return true
		}
	}
	return false
}
