package receipt

// This file repeats CometBFT's hashing of headers and validators, and the bytes that a vote signs, so that a
// verifier need not import it. The ledger's tests hold the two together.

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/client/op"
)

// Block is a header with the votes that committed it.
type Block struct {
	Height         int64     `json:"height"`
	Time           time.Time `json:"time"`
	AppHash        op.Hash   `json:"app_hash"` // of the state before this block
	NextValidators op.Hash   `json:"next_validators"`
	// Rest holds the leaf hashes of the header's other fields, in order: version, last block, last commit, data,
	// consensus parameters, last results, evidence and proposer.
	Rest       [8]op.Hash  `json:"rest"`
	Round      int32       `json:"round"`
	Parts      uint32      `json:"parts"`
	PartsHash  op.Hash     `json:"parts_hash"`
	Validators []Validator `json:"validators"`
}

// Validator is one of a block's validators, with its vote if it gave one.
type Validator struct {
	Key       op.PublicKey `json:"key"`
	Power     int64        `json:"power"`
	Time      time.Time    `json:"time,omitzero"`
	Signature []byte       `json:"signature,omitempty"`
}

// Hash is the block's hash.
func (b *Block) Hash(network string) op.Hash {
	validators := validatorsHash(b.Validators)
	return merkleRoot([]op.Hash{
		b.Rest[0], proto{}.bytes(1, []byte(network)).leaf(), proto{}.varint(1, uint64(b.Height)).leaf(), timestamp(b.Time).leaf(),
		b.Rest[1], b.Rest[2], b.Rest[3], proto{}.bytes(1, validators[:]).leaf(), proto{}.bytes(1, b.NextValidators[:]).leaf(),
		b.Rest[4], proto{}.bytes(1, b.AppHash[:]).leaf(), b.Rest[5], b.Rest[6], b.Rest[7],
	})
}

func (b *Block) verifySignatures(network string) error {
	const precommit = 2
	hash := b.Hash(network)
	id := proto{}.bytes(1, hash[:]).bytes(2, proto{}.varint(1, uint64(b.Parts)).bytes(2, b.PartsHash[:]))
	var signed, total int64
	for _, v := range b.Validators {
		total += v.Power
		if v.Signature == nil && v.Time.IsZero() {
			continue
		}
		vote := proto{}.varint(1, precommit).fixed(2, uint64(b.Height)).fixed(3, uint64(b.Round)).
			bytes(4, id).bytes(5, timestamp(v.Time)).bytes(6, []byte(network))
		if !v.Key.Verify(append(binary.AppendUvarint(nil, uint64(len(vote))), vote...), v.Signature) {
			return errors.New("a signature does not match: the receipt was altered")
		}
		signed += v.Power
	}
	if 3*signed <= 2*total {
		return errors.New("no more than two thirds of the voting power signed it")
	}
	return nil
}

// founders are a new network's validators, in CometBFT's order: by falling power, then by address.
func founders(d *op.Directory) []Validator {
	var set []Validator
	for _, node := range d.Nodes {
		if node.Power > 0 {
			set = append(set, Validator{Key: node.Key, Power: node.Power})
		}
	}
	slices.SortFunc(set, func(a, b Validator) int {
		addressA, addressB := sha256.Sum256(a.Key[:]), sha256.Sum256(b.Key[:])
		return cmp.Or(cmp.Compare(b.Power, a.Power), bytes.Compare(addressA[:], addressB[:]))
	})
	return set
}

func validatorsHash(set []Validator) op.Hash {
	leaves := make([]op.Hash, len(set))
	for i, v := range set {
		leaves[i] = proto{}.bytes(1, proto{}.bytes(1, v.Key[:])).varint(2, uint64(v.Power)).leaf()
	}
	return merkleRoot(leaves)
}

// merkleRoot is the root of RFC 6962's tree over these leaf hashes.
func merkleRoot(leaves []op.Hash) op.Hash {
	switch len(leaves) {
	case 0:
		return sha256.Sum256(nil)
	case 1:
		return leaves[0]
	}
	split := 1 << (bits.Len(uint(len(leaves)-1)) - 1)
	return Inner(merkleRoot(leaves[:split]), merkleRoot(leaves[split:]))
}

// proto is a Protocol Buffers message. Numbers that are zero are left out.
type proto []byte

func (p proto) varint(field byte, v uint64) proto {
	if v == 0 {
		return p
	}
	return binary.AppendUvarint(append(p, field<<3), v)
}

func (p proto) fixed(field byte, v uint64) proto {
	if v == 0 {
		return p
	}
	return binary.LittleEndian.AppendUint64(append(p, field<<3|1), v)
}

func (p proto) bytes(field byte, v []byte) proto {
	return append(binary.AppendUvarint(append(p, field<<3|2), uint64(len(v))), v...)
}

func (p proto) leaf() op.Hash { return sha256.Sum256(append([]byte{0}, p...)) }

func timestamp(t time.Time) proto {
	return proto{}.varint(1, uint64(t.Unix())).varint(2, uint64(t.Nanosecond()))
}
