// Package siglog is the format of a signed append-only log, and its verification. It is pure.
//
// A log is a chain of entries. An entry is a seal and a body. The body holds a batch of records; the seal places
// the entry in the chain and carries the producer's signature, so it can be checked without the body.
//
//	entry   seal, then the body to the end
//	seal    version   1 byte, 1
//	        seq       uvarint    counts entries from 1
//	        records   uvarint    the number of this entry's last record
//	        count     uvarint    records in this entry
//	        bytes     uvarint    the Cost of all entries up to this one
//	        prev      32 bytes   the hash of the entry before; zeros in the first
//	        body      32 bytes   SHA-256 of the body
//	        meta      bytes      a statement of the producer's, such as a feed's readers
//	        signature 64 bytes   Ed25519, of the entry's hash
//	id      network bytes, producer 32 bytes, name bytes, epoch uvarint
//	hash    SHA-256("waybill log entry\x00", id, the seal without its signature)
//	gap     the seal of the last entry trimmed, the trimmer's key (32 bytes), and its signature (64 bytes) of
//	        SHA-256("waybill log gap\x00", that entry's hash)
//	fork    two seals
//
// Fields are those of package record. Each value has one encoding, and decoders refuse any other.
package siglog

import (
	"crypto/ed25519"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/waybill-broker/waybill/internal/record"
)

// Limits of the format.
const (
	MaxName = 1024     // bytes in the name of a log or a network
	MaxMeta = 64 << 10 // bytes of Seal.Meta
	// maxNumber bounds the counters of a seal, so that no sum of two overflows.
	maxNumber = 1 << 62
)

// Why an entry, a seal or a gap is refused.
var (
	ErrMalformed = errors.New("a signed log's entry is malformed")
	ErrSignature = errors.New("a signed log's signature is wrong")
	ErrBody      = errors.New("a signed log's entry does not have the body that was signed")
	ErrChain     = errors.New("a signed log's entry does not follow the one before")
)

// Key is an Ed25519 public key.
type Key [ed25519.PublicKeySize]byte

// KeyOf is the public half of private.
func KeyOf(private ed25519.PrivateKey) Key { return Key(private[ed25519.SeedSize:]) }

func (k Key) String() string { return hex.EncodeToString(k[:]) }

// Hash is a SHA-256 digest.
type Hash [32]byte

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// ID names a log. All of it is signed with every entry, so no entry can be moved to another log.
type ID struct {
	Network  string
	Producer Key
	Name     string
	Epoch    uint64 // rises whenever the producer can no longer be sure where its log ended
}

func (id ID) String() string { return fmt.Sprintf("%x/%s@%d", id.Producer[:4], id.Name, id.Epoch) }

// Append appends the encoded id to b.
func (id ID) Append(b []byte) []byte {
	b = append(record.AppendBytes(b, id.Network), id.Producer[:]...)
	return binary.AppendUvarint(record.AppendBytes(b, id.Name), id.Epoch)
}

// ReadID reads what ID.Append wrote.
func ReadID(r *record.Reader) ID {
	var id ID
	network := r.Bytes()
	copy(id.Producer[:], r.Take(ed25519.PublicKeySize))
	name := r.Bytes()
	if id.Epoch = r.Uvarint(); len(network) > MaxName || len(name) > MaxName || id.Epoch >= maxNumber {
		r.Fail()
		return ID{}
	}
	id.Network, id.Name = string(network), string(name)
	return id
}
