package row

// This file encodes the values of events, locations, verdicts and retries.

import (
	"encoding/binary"
	"encoding/json"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/record"
)

// Record is an event, and the asset as the event left it.
//
//	version | time | asset | type | location | count | asks... | event | state
type Record struct {
	Seq, Version uint64
	Time         op.Time
	Asset, Type  string
	Location     *op.Location
	Asks         []op.Addressee // whom this event asks to act
	Event, State []byte         // JSON
}

// Encode is the record's value. Its seq is in its key.
func (r *Record) Encode() []byte {
	b := make([]byte, 0, 64+len(r.Asset)+len(r.Type)+len(r.Event)+len(r.State))
	b = binary.AppendUvarint(binary.AppendUvarint(b, r.Version), uint64(r.Time))
	b = AppendLocation(record.AppendBytes(record.AppendBytes(b, r.Asset), r.Type), r.Location)
	b = binary.AppendUvarint(b, uint64(len(r.Asks)))
	for _, to := range r.Asks {
		b = record.AppendBytes(b, to)
	}
	return append(record.AppendBytes(b, r.Event), r.State...)
}

// DecodeRecord reads what Encode wrote. The record points into value.
func DecodeRecord(seq uint64, value []byte) (Record, error) {
	in := record.NewReader(value)
	r := Record{Seq: seq, Version: in.Uvarint(), Time: op.Time(in.Uvarint()), Asset: in.Text(), Type: in.Text(), Location: ReadLocation(&in)}
	for n := in.Uvarint(); n > 0 && in.Err() == nil; n-- {
		r.Asks = append(r.Asks, op.Addressee(in.Text()))
	}
	r.Event, r.State = in.Bytes(), in.Rest()
	return r, in.Err()
}

// GetRecord reads the record of an event that exists.
func GetRecord(r Reader, seq uint64) Record {
	key := Events.Key().Number(seq)
	found, err := DecodeRecord(seq, r.Get(key))
	if err != nil {
		r.Fail(key, err)
	}
	return found
}

// FindRecord reads the record of an event, unless it has been pruned.
func FindRecord(r Reader, seq uint64) (Record, bool) {
	key := Events.Key().Number(seq)
	value := r.Get(key)
	if value == nil {
		return Record{}, false
	}
	found, err := DecodeRecord(seq, value)
	if err != nil {
		r.Fail(key, err)
	}
	return found, true
}

// LastPruned is the seq up to which the store has no events, and a time that none of those is after. Both are 0 if it
// has all events.
func LastPruned(r Reader) (uint64, op.Time) {
	value := r.Get(Pruned.Key())
	return Number(value), op.Time(Number(value[min(len(value), 8):]))
}

// SetPruned writes what LastPruned reads.
func SetPruned(w Writer, seq uint64, t op.Time) {
	w.Set(Pruned.Key(), Key{}.Number(seq).Number(uint64(t)))
}

// GetJSON reads a value that is JSON, or returns nil.
func GetJSON[T any](r Reader, key Key) *T {
	value := r.Get(key)
	if value == nil {
		return nil
	}
	var into T
	if err := json.Unmarshal(value, &into); err != nil {
		r.Fail(key, err)
		return nil
	}
	return &into
}

// CanonicalJSON is a value in the form that is hashed, which no release of Go can change.
func CanonicalJSON[T any](v T) ([]byte, error) {
	text, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	value, err := canon.Parse(text, 2*op.MaxDepth)
	return value.JSON(), err
}

// SetJSON writes a value as canonical JSON, and returns that.
func SetJSON[T any](w Writer, key Key, v T) []byte {
	value, err := CanonicalJSON(v)
	if err != nil {
		w.Fail(key, err)
		return nil
	}
	w.Set(key, value)
	return value
}

// The forms of a location.
const (
	noLocation = iota
	withoutLevel
	withLevel
)

// AppendLocation appends the form of a location, then its latitude, longitude and level as far as it has them.
func AppendLocation(b []byte, l *op.Location) []byte {
	if l == nil {
		return append(b, noLocation)
	}
	form := len(b)
	b = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(append(b, withoutLevel), uint64(l.Lat)), uint64(l.Lon))
	if l.HasLevel {
		b[form] = withLevel
		b = binary.AppendUvarint(b, uint64(uint16(l.Level)))
	}
	return b
}

// ReadLocation reads what AppendLocation wrote.
func ReadLocation(in *record.Reader) *op.Location {
	form := in.Byte()
	if form == noLocation {
		return nil
	}
	l := &op.Location{Lat: int64(in.Uint64()), Lon: int64(in.Uint64()), HasLevel: form == withLevel}
	if l.HasLevel {
		l.Level = int16(in.Uvarint())
	}
	if form > withLevel || !l.Valid() {
		in.Fail()
	}
	return l
}

// Verdict is what the ledger made of an op.
//
//	seq | code | detail | op_id
type Verdict struct {
	Seq    uint64  // of its event, or 0
	Code   op.Code // "" if it succeeded
	Detail string
	OpID   string
}

// Append appends the verdict.
func (v Verdict) Append(b []byte) []byte {
	return record.AppendBytes(record.AppendBytes(record.AppendBytes(binary.AppendUvarint(b, v.Seq), v.Code), v.Detail), v.OpID)
}

// ReadVerdict reads what Append wrote.
func ReadVerdict(in *record.Reader) Verdict {
	return Verdict{Seq: in.Uvarint(), Code: op.Code(in.Text()), Detail: in.Text(), OpID: in.Text()}
}

// Retry is what is remembered of an op with an op_id.
//
//	until | digest (32 bytes) | verdict
type Retry struct {
	Until  op.Time
	Digest op.Hash // of the op, to tell a retry from a conflict
	Verdict
}

// Encode is the retry's value.
func (r Retry) Encode() []byte {
	return r.Append(append(binary.AppendUvarint(make([]byte, 0, 96), uint64(r.Until)), r.Digest[:]...))
}

// GetRetry reads what is still remembered at a RetryKey.
func GetRetry(r Reader, key Key, now op.Time) (retry Retry, found bool) {
	value := r.Get(key)
	if value == nil {
		return retry, false
	}
	in := record.NewReader(value)
	retry.Until = op.Time(in.Uvarint())
	copy(retry.Digest[:], in.Take(uint64(len(retry.Digest))))
	retry.Verdict = ReadVerdict(&in)
	if err := in.End(); err != nil {
		r.Fail(key, err)
	}
	return retry, now < retry.Until
}
