// Package link holds the light client of a linked network, and the packets that two networks exchange.
//
// Each network numbers the packets that it addresses to the other, chains their hashes, and keeps them in its state until
// the other has taken them. The other takes each once and in order. An export is a packet, and so is its answer:
//
//	source                           destination
//	export locks the asset  ------>  import offers it, unless the deadline has passed by this network's clock
//	moved closes it         <------  accept
//	export_failed frees it  <------  decline, offer_expired, or a refusal of the import
//	export_failed frees it  <------  a header from after the deadline, whose state lacks the export
//
// So only the destination decides, and it decides once. The asset is live there only after an accept, and is freed at the
// source only on proof that no accept can come.
package link

import (
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

// The limits of a proof.
const (
	MaxProofBytes = 240 << 10 // of its JSON, which must fit a pack
	MaxOverdue    = 1000
)

const trustingPeriod = op.Duration(op.TrustingPeriod)

// Check refuses a link, which may be nil, that carries no assets.
func Check(l *op.Link, network string, now op.Time) *op.Refusal {
	switch {
	case l == nil || l.State == op.LinkUnlinked:
		return op.Refuse(op.NotLinked, "the network %s is not linked: the members must first run waybill network link", canon.Quote(network))
	case l.State == op.LinkFrozen:
		return op.Refuse(op.Frozen, "%s signed conflicting headers at height %d: once that is explained, run waybill network link with --trust",
			network, l.Conflict)
	case l.StateAt(now) == op.LinkLapsed:
		return op.Refuse(op.Lapsed, "no header of %s came before %s: the members must run waybill network link again", network, l.Expires)
	}
	return nil
}

// Update is what a proof has been found to prove.
type Update struct {
	Link    op.Link  // with the proof's headers, or frozen by them; its packets are not counted yet
	Packets [][]byte // those that the link has not received
	// The other network had taken Received of this one's packets before a block of this Time. Both are 0 without a commitment.
	Received uint64
	Time     op.Time
}

// Verify checks a proof for the network whose genesis file has the hash self. The link must have passed Check.
func Verify(l op.Link, self op.Hash, p *receipt.LinkProof, now op.Time) (Update, *op.Refusal) {
	if len(p.Headers) == 0 || len(p.Overdue) > MaxOverdue || p.Commitment == nil && len(p.Packets)+len(p.Overdue) > 0 {
		return Update{}, op.Refuse(op.BadProof, "a proof needs a header, a commitment for its packets, and at most %d overdue exports", MaxOverdue)
	}
	if refusal := applyHeaders(&l, p.Headers, now); refusal != nil {
		return Update{}, refusal
	}
	u, last := Update{Link: l}, &p.Headers[len(p.Headers)-1]
	if l.State == op.LinkFrozen || p.Commitment == nil {
		return u, nil
	}
	u.Received, u.Time = p.Received, op.TimeOf(last.Time)
	if p.Commitment.Hash() != last.AppHash || !p.ReceivedPath.ProvesRow(row.ReceivedKey(self), row.ReceivedValue(p.Received), p.Commitment.Tree) {
		return Update{}, op.Refuse(op.BadProof, "the state in the proof is not what the validators of %s signed", l.Network)
	}
	if u.Time.Add(trustingPeriod) <= now {
		return Update{}, op.Refuse(op.StaleProof, "header %d of %s is older than the trusting period: fetch a fresh one", last.Height, l.Network)
	}
	var refusal *op.Refusal
	u.Packets, refusal = newPackets(&l, self, p)
	return u, refusal
}

// newPackets checks the packets that follow those which the link has received.
func newPackets(l *op.Link, self op.Hash, p *receipt.LinkProof) ([][]byte, *op.Refusal) {
	switch {
	case len(p.Packets) == 0:
		return nil, nil
	case p.First == 0:
		return nil, op.Refuse(op.BadProof, "packets are numbered from 1")
	case p.First > l.Received+1:
		return nil, op.Refuse(op.ProofGap, "the proof starts at packet %d, and packet %d of %s comes next", p.First, l.Received+1, l.Network)
	}
	packets, chain := p.Packets[min(l.Received+1-p.First, uint64(len(p.Packets))):], l.ReceivedChain
	if len(packets) == 0 {
		return nil, nil
	}
	for _, packet := range packets {
		chain = Chain(chain, packet)
	}
	key := row.OutboxKey(self, l.Received+uint64(len(packets)))
	if !p.PacketPath.ProvesRow(key, row.OutboxValue(chain, packets[len(packets)-1]), p.Commitment.Tree) {
		return nil, op.Refuse(op.BadProof, "the packets are not those that %s addressed to this network: they were altered, or the wrong genesis file was linked", l.Network)
	}
	return packets, nil
}

// header is what the light client keeps of a block.
type header struct {
	height int64
	time   op.Time
	hash   op.Hash
}

// conflicts reports whether no chain can hold both. Time never runs back in one, and proofs of absence rely on that.
func (h header) conflicts(other header) bool {
	if h.height > other.height {
		h, other = other, h
	}
	return h.height == other.height && h.hash != other.hash || h.time > other.time
}

// applyHeaders moves the light client through some blocks. Unless it refuses or freezes the link, the last block is genuine.
func applyHeaders(l *op.Link, blocks []receipt.Block, now op.Time) *op.Refusal {
	var previous *header
	for i := range blocks {
		block := &blocks[i]
		h, validators := header{block.Height, op.TimeOf(block.Time), block.Hash(l.Network)}, block.ValidatorsHash()
		isNew, hasHeader := h.height > l.Height, l.Block != op.Hash{}
		// The point that the members voted for may be the hash of a block.
		isVotedFor := !hasHeader && h.height == l.Height+1 && h.hash == l.NextValidators
		switch {
		case isNew && validators != l.NextValidators && !isVotedFor:
			return op.Refuse(op.ProofGap, "header %d is not by the validators that header %d of %s names: it is forged, or a change of validators is missing",
				h.height, l.Height, l.Network)
		case !isNew && validators != l.Validators && i < len(blocks)-1:
			continue // Another relayer has brought this change of validators.
		case !isNew && validators != l.Validators:
			return op.Refuse(op.StaleProof, "header %d of %s is by validators who have handed over since: fetch a fresh one", h.height, l.Network)
		}
		if err := block.VerifySignatures(l.Network); err != nil {
			return op.Refuse(op.BadProof, "header %d is not signed by more than two thirds of the validators of %s", h.height, l.Network)
		}
		if hasHeader && h.conflicts(header{l.Height, l.Time, l.Block}) || previous != nil && h.conflicts(*previous) {
			l.State, l.Conflict = op.LinkFrozen, max(1, h.height)
			return nil
		}
		if previous = &h; isNew {
			l.Height, l.Time, l.Block, l.Validators, l.NextValidators = h.height, h.time, h.hash, validators, block.NextValidators
			l.Expires = max(l.Expires, min(h.time, now).Add(trustingPeriod))
		}
	}
	return nil
}
