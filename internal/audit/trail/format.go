// Package trail is the format of the audit trail: records, and the blocks that hold them. It does no I/O.
//
// A block is the body of one entry of a signed log. What repeats is said once in a table, and a row stands for a run
// of records that differ only in their payloads and in message ids that count up by one.
//
//	block      version (1 byte, 2), packed (bytes), then 8 bytes of digest for each record that has a payload
//	packed     Zstandard of: node, clients, shapes, audiences, rows, sizes, evidence, seed (each as bytes)
//	client     id, user                                   tables refer to clients from 1; 0 is none
//	shape      kind, flags, QoS (1 byte each), client, count, run (8 bytes), cause, detail, topic, origin, listener, address
//	audience   the number of recipients, each: client, outcome, QoS (1 byte each of these two), group, cause;
//	           the number of peers, each: node, cause
//	row        shape, audience, time, first id, records   time (ms) and id are signed differences from the row before
//	size       of each payload
//	evidence   the record's offset in the block, salt (16 bytes), digest (32 bytes); see evidence.go
//	seed       32 bytes, from which the salts of the rows follow; see excerpt.go
//
// A person's name, client ids and addresses stand in the texts as tokens; see people.go. Version 1 has no tokens, no
// evidence and no seed.
//
// Numbers are varints and texts are bytes, as in package record. A message's id is its shape's run and its row's number.
package trail

import (
	"encoding/binary"
	"hash/fnv"

	"github.com/klauspost/compress/zstd"

	"github.com/waybill-broker/waybill/internal/mqtt"
)

// The versions of a block.
const (
	firstVersion = 1
	version      = 2
)

// The size of a block; see Builder.Full.
const (
	MaxRecords        = 1 << 15
	targetBytes       = 512 << 10 // of its tables, if its audiences are small
	audiencesPerBlock = 4
	maxTableBytes     = 64 << 20  // however large they are
	maxUnpacked       = 256 << 20 // leaves room for the record that fills the block
	maxNamedBytes     = 1 << 30   // of its audiences, with each recipient's client written out
)

const (
	flagRefused = 1 << iota
	flagRetain
	flagPayload // each record has a size and a digest
	flagsEnd
)

// Codec packs and unpacks blocks. One goroutine at a time may pack, and any may unpack. It starts no goroutine.
type Codec struct {
	// People starts empty, so a Codec shows pseudonyms for the names in the blocks of another.
	People *People

	encoder *zstd.Encoder
	decoder *zstd.Decoder
}

// NewCodec makes a Codec.
func NewCodec() (*Codec, error) {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(targetBytes), zstd.WithEncoderCRC(false), zstd.WithLowerEncoderMem(true))
	if err != nil {
		return nil, err
	}
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxUnpacked))
	return &Codec{People: newPeople(), encoder: encoder, decoder: decoder}, err
}

// Term is something that a block can be looked up by. Different things may share a term.
type Term uint64

// idsPerTerm is how many consecutive message ids share a term.
const idsPerTerm = 1 << 10

func termOf(kind byte, text string) Term {
	h := fnv.New64a()
	_, _ = h.Write(append([]byte{kind}, text...))
	x := h.Sum64()
	x = (x ^ x>>32) * 0x9e3779b97f4a7c15 // FNV alone leaves similar names with similar bits.
	return Term(x ^ x>>29)
}

// ClientTerm finds what a client did.
func ClientTerm(id string) Term { return termOf('c', id) }

// UserTerm finds what a user did.
func UserTerm(name string) Term { return termOf('u', name) }

// RecipientTerm finds what was meant for a client.
func RecipientTerm(id string) Term { return termOf('r', id) }

// EndTerm finds the ends of a client's sessions, or of a shared subscription, that lost messages.
func EndTerm(clientOrGroup string) Term { return termOf('e', clientOrGroup) }

// GroupTerm finds what was meant for any shared subscription.
func GroupTerm() Term { return termOf('g', "") }

// ActionTerm finds the records of an action.
func ActionTerm(a Action) Term { return termOf('a', string(a)) }

// RefusedTerm finds refusals.
func RefusedTerm() Term { return termOf('x', "") }

// MessageTerm finds all about a message.
func MessageTerm(id mqtt.MessageID) Term {
	return termOf('m', string(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, id.Run), id.N/idsPerTerm)))
}
