package trail

// This file holds the digests that bind a record to its payload.

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"

	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/record"
)

const evidenceSaltSize = 16

// evidence is the salted digest of one record's payload.
type evidence struct{ salt, digest []byte }

// EvidenceDigest is the digest of a payload on a topic of audit.evidence.
func EvidenceDigest(salt, payload []byte) Hash {
	return canon.Digest("waybill/payload/1", salt, payload)
}

// AddEvidence gives the record that was added last, which has this payload, a salted digest of it.
func (b *Builder) AddEvidence(payload []byte) {
	var salt [evidenceSaltSize]byte
	_, _ = rand.Read(salt[:]) // It never fails.
	digest := EvidenceDigest(salt[:], payload)
	b.evidence = append(append(binary.AppendUvarint(b.evidence, uint64(b.records-1)), salt[:]...), digest[:]...)
}

// readEvidence reads a table of evidence, by the records' offsets.
func readEvidence(table []byte) (all map[uint64]evidence, ok bool) {
	all = map[uint64]evidence{}
	return all, readAll(table, func(r *record.Reader) {
		offset := r.Uvarint()
		all[offset] = evidence{salt: r.Take(evidenceSaltSize), digest: r.Take(sha256.Size)}
		if offset >= MaxRecords {
			r.Fail()
		}
	})
}
