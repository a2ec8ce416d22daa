package siglog

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/binary"

	"github.com/waybill-broker/waybill/internal/record"
)

const (
	version     = 1
	entryDomain = "waybill log entry\x00"
	// sealCost is what a seal is counted as, whatever the length of its varints.
	sealCost = 144
)

// Position is the state of a log after one of its entries. Seq 0 is before the first.
type Position struct {
	Seq     uint64
	Records uint64 // the number of the last record so far. An epoch may go on from the numbers of the one before.
	Bytes   uint64 // the Cost of all entries so far
	Hash    Hash   // of entry Seq
}

// Seal is the signed part of an entry.
type Seal struct {
	Position
	Count     uint64 // records in this entry; may be 0
	Prev      Hash
	BodyHash  Hash
	Meta      string
	Signature [ed25519.SignatureSize]byte
}

// Cost is the number of bytes that an entry is accounted as.
func Cost(meta string, body []byte) uint64 { return sealCost + uint64(len(meta)+len(body)) }

// First is the number of the entry's first record.
func (s *Seal) First() uint64 { return s.Records - s.Count + 1 }

// Append appends the encoded seal to b.
func (s *Seal) Append(b []byte) []byte { return append(s.appendSigned(b), s.Signature[:]...) }

func (s *Seal) appendSigned(b []byte) []byte {
	b = append(b, version)
	for _, n := range [...]uint64{s.Seq, s.Records, s.Count, s.Bytes} {
		b = binary.AppendUvarint(b, n)
	}
	b = append(append(b, s.Prev[:]...), s.BodyHash[:]...)
	return record.AppendBytes(b, s.Meta)
}

// hash returns the entry's hash in log id, and the length of the encoded seal.
func (s *Seal) hash(id ID) (hash Hash, size int) {
	b := id.Append(append(make([]byte, 0, 256), entryDomain...))
	start := len(b)
	b = s.appendSigned(b)
	return sha256.Sum256(b), len(b) - start + len(s.Signature)
}

// ReadSeal reads a seal of log id and works out its Hash. It does not check the signature.
func ReadSeal(r *record.Reader, id ID) Seal {
	var s Seal
	before := r.Len()
	known := r.Byte() == version
	s.Seq, s.Records, s.Count, s.Bytes = r.Uvarint(), r.Uvarint(), r.Uvarint(), r.Uvarint()
	copy(s.Prev[:], r.Take(sha256.Size))
	copy(s.BodyHash[:], r.Take(sha256.Size))
	meta := r.Bytes()
	copy(s.Signature[:], r.Take(ed25519.SignatureSize))
	if r.Err() != nil || !known || len(meta) > MaxMeta || s.Seq == 0 || s.Count > s.Records ||
		max(s.Seq, s.Records, s.Bytes) >= maxNumber {
		r.Fail()
		return Seal{}
	}
	s.Meta = string(meta)
	var size int
	if s.Hash, size = s.hash(id); size != before-r.Len() { // a padded varint
		r.Fail()
		return Seal{}
	}
	return s
}

// Verify checks that the producer of log id signed s.
func (s *Seal) Verify(id ID) error {
	if hash, _ := s.hash(id); hash != s.Hash || !ed25519.Verify(id.Producer[:], hash[:], s.Signature[:]) {
		return ErrSignature
	}
	return nil
}

// Entry is a seal with its body.
type Entry struct {
	Seal
	Body []byte
	Raw  []byte // the whole entry, encoded; Body is its end
}

// Sign makes the entry that follows the position after in log id. body holds count records, and is copied.
func Sign(key ed25519.PrivateKey, id ID, after Position, meta string, count uint64, body []byte) Entry {
	s := Seal{
		Position: Position{Seq: after.Seq + 1, Records: after.Records + count, Bytes: after.Bytes + Cost(meta, body)},
		Count:    count, Prev: after.Hash, BodyHash: sha256.Sum256(body), Meta: meta,
	}
	var size int
	s.Hash, size = s.hash(id)
	copy(s.Signature[:], ed25519.Sign(key, s.Hash[:]))
	raw := append(s.Append(make([]byte, 0, size+len(body))), body...)
	return Entry{Seal: s, Body: raw[size:], Raw: raw}
}

// Parse splits an entry from a trusted place, such as our own disk. The entry points into raw.
func Parse(id ID, raw []byte) (Entry, error) {
	r := record.NewReader(raw)
	e := Entry{Seal: ReadSeal(&r, id), Raw: raw}
	if r.Err() != nil {
		return Entry{}, ErrMalformed
	}
	e.Body = r.Rest()
	return e, nil
}

// Verify is Parse for an entry from anywhere: it also checks the signature and the body. Follows checks the chain.
func Verify(id ID, raw []byte) (Entry, error) {
	e, err := Parse(id, raw)
	if err != nil {
		return Entry{}, err
	}
	if err := e.Verify(id); err != nil {
		return Entry{}, err
	}
	if sha256.Sum256(e.Body) != e.BodyHash {
		return Entry{}, ErrBody
	}
	return e, nil
}

// Follows checks that e is the next entry after the position.
func (e *Entry) Follows(after Position) error {
	numbered := after.Seq == 0 || e.First() == after.Records+1
	if e.Seq != after.Seq+1 || e.Prev != after.Hash || !numbered || e.Bytes != after.Bytes+Cost(e.Meta, e.Body) {
		return ErrChain
	}
	return nil
}

// Clone returns a copy that shares no bytes with e.
func (e *Entry) Clone() Entry {
	raw := bytes.Clone(e.Raw)
	return Entry{Seal: e.Seal, Body: raw[len(raw)-len(e.Body):], Raw: raw}
}
