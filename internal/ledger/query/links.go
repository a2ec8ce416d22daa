package query

// The proofs that a linked network fetches.

import (
	"bytes"
	"encoding/base64"
	"encoding/json"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/ledger/machine/asset"
	"github.com/waybill-broker/waybill/internal/ledger/machine/link"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/machine/tree"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

const (
	// maxLinkProofs is how many proofs of packets, or changes of validators, one answer holds.
	maxLinkProofs = 16
	// What a proof needs besides its packets and its commitment: for each validator, and for its paths and overdue exports.
	validatorBytes, otherProofBytes = 256, 32 << 10
)

// LinkProofs is what a network has for another. Its proofs still lack their headers.
type LinkProofs struct {
	Proof  // the state, and the changes of validators that the other lacks
	proofs []receipt.LinkProof
}

// ProveLink proves the packets that a network lacks, and how many of its own have arrived. It reads nothing that was
// there before the request's height and packet, so its cost does not grow with the ledger's age.
func ProveLink(v state.View, r client.ProofRequest) (LinkProofs, error) {
	if !v.HashesAllState() {
		return LinkProofs{}, op.Refuse(op.Invalid, "links need rules 2: the members of %s must run waybill network upgrade", v.Directory.Network)
	}
	p := LinkProofs{Proof: Proof{Height: v.Height, Receipt: &receipt.Receipt{Commitment: v.Commitment}}}
	v.Scan(row.ValidatorChanges.Key(), row.Key{}.Number(uint64(r.Height)+1), func(height, _ []byte) bool {
		p.ValidatorChanges = append(p.ValidatorChanges, int64(row.Number(height)))
		return len(p.ValidatorChanges) < maxLinkProofs
	})
	received := row.ReceivedKey(r.Genesis)
	empty := receipt.LinkProof{Commitment: &p.Commitment, Received: row.Number(v.Get(received)), ReceivedPath: tree.Prove(v, receipt.RowKey(received))}
	p.proofs = []receipt.LinkProof{empty}
	// The right to read was checked for the name, so the genesis file must be that network's.
	if l := v.Link(r.Network); l == nil || l.Genesis != r.Genesis || r.After < l.Acknowledged || r.After >= l.Sent {
		return p, nil
	}
	commitment, err := json.Marshal(p.Commitment)
	room := link.MaxProofBytes - otherProofBytes - len(commitment) - validatorBytes*(v.Directory.Validators()+len(v.Leaving))
	used := 0
	v.Scan(row.OutboxPrefix(r.Genesis), row.Key{}.Number(r.After+1), func(n, value []byte) bool {
		packet := row.OutboxPacket(value)
		size := base64.StdEncoding.EncodedLen(len(packet)) + len(`"",`)
		if used > 0 && used+size > room {
			if len(p.proofs) == maxLinkProofs {
				return false
			}
			p.proofs, used = append(p.proofs, empty), 0
		}
		last := &p.proofs[len(p.proofs)-1]
		if used == 0 {
			last.First = row.Number(n)
		}
		last.Packets, used = append(last.Packets, bytes.Clone(packet)), used+size
		return true
	})
	for i, proof := range p.proofs {
		p.proofs[i].PacketPath = tree.Prove(v, receipt.RowKey(row.OutboxKey(r.Genesis, proof.First+uint64(len(proof.Packets))-1)))
	}
	return p, err
}

// WithHeaders completes the proofs, given the block that holds the commitment's hash and a source of earlier ones.
// Each change of validators is a proof of its own. If more of those may follow, the rest is left for the next request.
func (p LinkProofs) WithHeaders(proving receipt.Block, blockAt func(height int64) (receipt.Block, error)) (all []receipt.LinkProof, _ error) {
	for _, height := range p.ValidatorChanges {
		if height >= proving.Height {
			break
		}
		block, err := blockAt(height)
		if err != nil {
			return nil, err
		}
		all = append(all, receipt.LinkProof{Headers: []receipt.Block{block}})
	}
	if len(all) == maxLinkProofs {
		return all, nil
	}
	for _, proof := range p.proofs {
		proof.Headers = []receipt.Block{proving}
		all = append(all, proof)
	}
	return all, nil
}

// Overdue lists the packets after the one that a network has received whose exports are still locked, and whose deadlines
// are not after a time. next is the earliest later deadline of an export that has not arrived, or 0.
func Overdue(v state.View, l *op.Link, received uint64, at op.Time) (packets []uint64, next op.Time) {
	if l.Outgoing == 0 || received >= l.Sent {
		return nil, 0
	}
	v.Scan(row.OutboxPrefix(l.Genesis), row.Key{}.Number(received+1), func(n, value []byte) bool {
		switch p := link.ParsePacket(row.OutboxPacket(value)); {
		case p.Kind != link.Export:
		case p.Deadline <= at:
			var a op.Asset
			if current, found := row.GetCurrent(v, p.Asset); found && json.Unmarshal(current.State, &a) == nil && asset.IsLockedBy(&a, l.Network, p.Seq) {
				packets = append(packets, row.Number(n))
			}
		case next == 0 || p.Deadline < next:
			next = p.Deadline
		}
		return len(packets) < link.MaxOverdue
	})
	return packets, next
}
