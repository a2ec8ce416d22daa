package managed

// This file is the form in which an entry is stored, and sent to other nodes. Numbers are uvarints.
//
//	'a' 'r' id(16)  ->  generation  stamp  kind(1)  the entry as JSON
//
// The id is the start of the SHA-256 of the kind and the entry's key. A deleted entry leaves a record without JSON,
// which therefore holds no name.

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// MaxEntrySize is the size in bytes of the largest entry, as JSON. A role of this size has several thousand rules.
const MaxEntrySize = 512 << 10

type kind byte

const (
	kindUser     kind = 'u'
	kindGroup    kind = 'g'
	kindRole     kind = 'r'
	kindBan      kind = 'b'
	kindDefaults kind = 'd'
)

type recordID [16]byte

func idOf(k kind, key string) recordID {
	sum := sha256.Sum256(append([]byte{byte(k)}, key...))
	return recordID(sum[:])
}

func recordKey(id []byte) []byte { return store.Accounts.Key("r", string(id)) }

// version orders the records of one id in the same way on every node. The highest wins.
type version struct {
	// generation counts the deletions of the entry. It comes first, so that a change which another node made without
	// knowing of a deletion cannot bring the entry back.
	generation uint64
	// stamp is the time of the change in microseconds, and always above that of the record that it replaced.
	stamp uint64
	// checksum covers the id and the whole record, and breaks ties.
	checksum uint64
}

func (v version) compare(other version) int {
	return cmp.Or(cmp.Compare(v.generation, other.generation), cmp.Compare(v.stamp, other.stamp), cmp.Compare(v.checksum, other.checksum))
}

// entryRecord is one version of an entry.
type entryRecord struct {
	id recordID
	version
	kind      kind
	entry     entry  // nil if it was deleted
	entryJSON []byte // the end of encoded
	encoded   []byte
}

func encodeRecord(generation, stamp uint64, k kind, entryJSON []byte) []byte {
	encoded := binary.AppendUvarint(binary.AppendUvarint(nil, generation), stamp)
	return append(append(encoded, byte(k)), entryJSON...)
}

// decodeRecord checks a record as a new entry is checked. The result keeps encoded.
func decodeRecord(id recordID, encoded []byte) (entryRecord, error) {
	r := record.NewReader(encoded)
	sum := sha256.Sum256(slices.Concat(id[:], encoded))
	rec := entryRecord{id: id, version: version{r.Uvarint(), r.Uvarint(), binary.BigEndian.Uint64(sum[:])}, kind: kind(r.Byte()), encoded: encoded}
	rec.entryJSON = r.Rest()
	if r.Err() != nil || len(rec.entryJSON) == 0 {
		return rec, r.Err()
	}
	if len(rec.entryJSON) > MaxEntrySize {
		return rec, invalid("a user, a group or a role is at most %d bytes as JSON: split it", MaxEntrySize)
	}
	switch rec.kind {
	case kindUser:
		rec.entry = new(User)
	case kindGroup:
		rec.entry = new(Group)
	case kindRole:
		rec.entry = new(Role)
	case kindBan:
		rec.entry = new(Ban)
	case kindDefaults:
		rec.entry = new(Defaults)
	default:
		return rec, fmt.Errorf("a record has the unknown kind %q", rec.kind)
	}
	if err := json.Unmarshal(rec.entryJSON, rec.entry); err != nil {
		return rec, err
	}
	if idOf(rec.kind, rec.entry.key()) != id {
		return rec, errors.New("a record does not belong to its id")
	}
	return rec, rec.entry.check()
}
