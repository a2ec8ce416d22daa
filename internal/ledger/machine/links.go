package machine

// The votes that link networks, and the packets that this network sends. Package link describes the protocol.

import (
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine/asset"
	"github.com/waybill-broker/waybill/internal/ledger/machine/directory"
	"github.com/waybill-broker/waybill/internal/ledger/machine/link"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

// Link finds a network that is or was linked, or returns nil. It must not be changed.
func (s *State) Link(network string) *op.Link {
	if i := slices.IndexFunc(s.Links, func(l op.Link) bool { return l.Network == network }); i >= 0 {
		return &s.Links[i]
	}
	return nil
}

// editLink returns a link that the caller may change until the next call, or nil. Earlier states keep theirs.
func (r *run) editLink(network string) *op.Link {
	r.State.Links = slices.Clone(r.State.Links)
	return r.State.Link(network)
}

// CheckLink implements asset.World.
func (r *run) CheckLink(network string) *op.Refusal {
	return link.Check(r.State.Link(network), network, r.State.Time)
}

// checkOwnID keeps the ids that a linked network's assets get here free for those.
func (r *run) checkOwnID(id string) *op.Refusal {
	if at := strings.LastIndexByte(id, '@'); at >= 0 && r.State.Link(id[at+1:]) != nil {
		return op.Refuse(op.Invalid, "ids that end in %s are those of assets from that network: choose another", id[at:])
	}
	return nil
}

// voteOnLink counts a member's vote to link or unlink. As with other votes, one for what is so already succeeds.
func (r *run) voteOnLink(voter string, vote op.Vote) *op.Refusal {
	s := r.State
	done, refusal := r.checkLinkVote(vote)
	if done || refusal != nil {
		return refusal
	}
	votes, passed, refusal := directory.CastAmong(s.LinkVotes, s.Directory, voter, vote, s.Time)
	if refusal != nil {
		return refusal
	}
	if s.LinkVotes = votes; !passed {
		return nil
	}
	s.LinkVotes = slices.DeleteFunc(votes, func(open op.OpenVote) bool { return linkOf(open.Vote) == linkOf(vote) })
	if vote.Link == nil {
		r.editLink(vote.Unlink).State = op.LinkUnlinked
	} else {
		r.activateLink(*vote.Link)
	}
	return nil
}

func linkOf(vote op.Vote) string {
	if vote.Link != nil {
		return vote.Link.Network
	}
	return vote.Unlink
}

func (r *run) checkLinkVote(vote op.Vote) (done bool, _ *op.Refusal) {
	s, proposal, network := r.State, vote.Link, linkOf(vote)
	switch l := s.Link(network); {
	case vote.Admit != nil || vote.Expel != "" || proposal != nil && vote.Unlink != "":
		return false, op.Refuse(op.Invalid, "a vote has exactly one of admit, expel, link and unlink")
	case proposal == nil && l == nil:
		return false, op.Refuse(op.NotFound, "the network %s was never linked", canon.Quote(network))
	case proposal == nil:
		return l.State == op.LinkUnlinked, nil
	case op.CheckName("network", network) != nil || proposal.Height < 0 || proposal.Genesis == op.Hash{} || proposal.Trust == op.Hash{}:
		return false, op.Refuse(op.Invalid, "link needs a network's name, the hash of its genesis file and a trusted point: use waybill network link")
	case network == r.genesis.Network || proposal.Genesis == s.Genesis:
		return false, op.Refuse(op.Invalid, "that is this network: give the genesis file of the other one")
	case slices.ContainsFunc(s.Links, func(o op.Link) bool { return o.Network != network && o.Genesis == proposal.Genesis }):
		return false, op.Refuse(op.Exists, "that genesis file belongs to another link: check the genesis file")
	case l != nil && l.Genesis != proposal.Genesis && !isReplaceable(l):
		return false, op.Refuse(op.Exists, "%s was linked with another genesis file: check the file, or unlink first if no packet has crossed and no export is open", network)
	case l == nil && len(s.Links) >= op.MaxLinks:
		return false, op.Refuse(op.TooLarge, "a network links at most %d others", op.MaxLinks)
	case l != nil && l.Conflict != 0 && proposal.Height == 0:
		return false, op.Refuse(op.Frozen, "%s signed conflicting headers at height %d: name the chain to follow with --trust HEIGHT:HASH", network, l.Conflict)
	default:
		return l != nil && l.StateAt(s.Time) == op.LinkActive, nil
	}
}

// isReplaceable reports whether a vote may give a link another genesis file.
func isReplaceable(l *op.Link) bool {
	return l.State == op.LinkUnlinked && l.Received == 0 && l.Acknowledged == 0 && l.Outgoing == 0
}

// removeLink forgets a replaceable link. Its packets are all of exports that have failed.
func (r *run) removeLink(l op.Link) {
	for n := range l.Sent {
		r.w.Delete(row.OutboxKey(l.Genesis, n+1))
		r.work += r.rules.costs.op
	}
	r.State.Links = slices.DeleteFunc(slices.Clone(r.State.Links), func(o op.Link) bool { return o.Network == l.Network })
}

// activateLink keeps the packets of a link that existed with the same genesis file, so that its open crossings are still settled.
func (r *run) activateLink(p op.LinkProposal) {
	if old := r.State.Link(p.Network); old != nil && old.Genesis != p.Genesis {
		r.removeLink(*old)
	}
	isNew := r.State.Link(p.Network) == nil
	if isNew {
		r.State.Links = append(slices.Clip(r.State.Links), op.Link{
			Network: p.Network, Genesis: p.Genesis,
			SentChain: link.ChainStart(r.State.Genesis, p.Genesis), ReceivedChain: link.ChainStart(p.Genesis, r.State.Genesis),
		})
	}
	l := r.editLink(p.Network)
	l.State, l.Conflict, l.Expires = op.LinkActive, 0, r.State.Time.Add(op.Duration(op.TrustingPeriod))
	if isNew || p.Height > 0 {
		l.Height, l.Time, l.Block, l.Validators, l.NextValidators = max(0, p.Height-1), 0, op.Hash{}, op.Hash{}, p.Trust
	}
}

// sendFor sends the packet of a step that has opened an export, or has answered one.
func (r *run) sendFor(step *asset.Step) {
	if step.Outgoing == nil {
		return
	}
	l := r.editLink(step.Outgoing.Network)
	if step.Outgoing.Kind == link.Export {
		l.Outgoing++
	} else {
		l.Incoming--
	}
	r.send(l, step.Outgoing.Packet)
}

func (r *run) send(l *op.Link, p link.Packet) {
	for _, packet := range p.Split() {
		l.Sent, l.SentChain = l.Sent+1, link.Chain(l.SentChain, packet)
		r.w.Set(row.OutboxKey(l.Genesis, l.Sent), row.OutboxValue(l.SentChain, packet))
		r.work += len(packet) + r.rules.costs.op
	}
}
