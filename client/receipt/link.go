package receipt

// What one network proves to another, and the steps of a receipt's verification that a light client takes one at a time.

import "github.com/waybill-broker/waybill/client/op"

// LinkProof carries headers of one network to a linked one, with the packets that are addressed to that.
// The packets form a hash chain, so the path of the last proves them all.
type LinkProof struct {
	// Headers are those that change the validators, oldest first, and then the one that holds the Commitment's hash.
	Headers    []Block     `json:"headers"`
	Commitment *Commitment `json:"commitment,omitempty"` // nil if the proof has only headers

	Received     uint64 `json:"received,omitempty"` // how many of the other's packets the proving network has taken
	ReceivedPath Path   `json:"received_path,omitzero"`

	First      uint64   `json:"first,omitempty"` // the number of the first packet
	Packets    [][]byte `json:"packets,omitempty"`
	PacketPath Path     `json:"packet_path,omitzero"`

	// Overdue numbers the other's exports that had not been received when their deadline had passed. A relayer adds it.
	Overdue []uint64 `json:"overdue,omitempty"`
}

// ProposeLink is what a member votes for to link a network. With a zero trust, that network's validators are followed
// from its genesis file.
func ProposeLink(genesis op.Genesis, trust Trust) (*op.LinkProposal, error) {
	directory, err := genesis.Directory()
	if err != nil {
		return nil, err
	}
	if trust == (Trust{}) {
		trust.Hash = validatorsHash(founders(directory))
	}
	return &op.LinkProposal{Network: genesis.Network, Genesis: genesis.Hash(), Height: trust.Height, Trust: trust.Hash}, nil
}

// ValidatorsHash is the hash of the block's validators, as the block before has it in NextValidators.
func (b *Block) ValidatorsHash() op.Hash { return validatorsHash(b.Validators) }

// VerifySignatures checks that more than two thirds of the block's validators signed it. Check its ValidatorsHash first.
func (b *Block) VerifySignatures(network string) error { return b.verifySignatures(network) }

// ProvesRow reports whether the tree with this root has that value in a row, or has no such row if the value is nil.
func (p Path) ProvesRow(key, value []byte, root op.Hash) bool {
	if value == nil {
		return p.provesAbsence(RowKey(key), root)
	}
	return p.proves(LeafOf(RowKey(key), value), root)
}
