package mesh

// This file tells the part that moves sessions what each peer supports, and which interests each side has seen.

import (
	"slices"
	"strings"
)

// These are the features that a node announces in the byte after the digest in its token. The first release has none.
const (
	featureParcels        byte = 1 << iota // it reads parcels and relayed values
	featureMemberSessions                  // its sessions move between the member's nodes
)

// tokenDigestBytes is the length of a token without its features.
const tokenDigestBytes = 16

func (m *Mesh) features() byte {
	if m.opt.MemberSessions {
		return featureParcels | featureMemberSessions
	}
	return featureParcels
}

func (p *peer) hasFeature(feature byte) bool {
	token := p.remoteInterests.token
	return len(token) > tokenDigestBytes && token[tokenDigestBytes]&feature != 0
}

func (p *peer) isSibling() bool { return p.Member == p.mesh.opt.Member }

func (p *peer) linked() bool { return p.established != nil && p.remoteInterests.log != nil }

// Linked reports whether there is a link to a node. The caller holds the store's lock.
func (m *Mesh) Linked(node string) bool {
	p := m.allPeers()[node]
	return p != nil && p.linked()
}

// PeerState is what those who send parcels need to know of a peer.
type PeerState struct {
	Name, Member   string
	Linked         bool
	ReadsParcels   bool
	MemberSessions bool // it is a node of our member, and its sessions move
	Imported       bool // the rules let some of its messages in
	// HasOtherAddresses is set if it has named more than one address, as a node with replicas does.
	HasOtherAddresses bool
}

// PeerStates lists the peers by name. The caller holds the store's lock.
func (m *Mesh) PeerStates() (states []PeerState) {
	for _, p := range m.allPeers() {
		state := PeerState{
			Name: p.Name, Member: p.Member, Linked: p.linked(), HasOtherAddresses: len(*p.ports.Load()) > 1,
			ReadsParcels: p.hasFeature(featureParcels), MemberSessions: p.isSibling() && p.hasFeature(featureMemberSessions),
		}
		for range p.terms.Load().Imports {
			state.Imported = true
			break
		}
		states = append(states, state)
	}
	slices.SortFunc(states, func(a, b PeerState) int { return strings.Compare(a.Name, b.Name) })
	return states
}

// InterestPosition is a position in a want-log.
type InterestPosition struct {
	Epoch uint64 `json:"epoch"`
	Seq   uint64 `json:"seq"`
}

// AnnouncedTo is the end of what is on disk of our interests for a peer. The caller holds the store's lock.
func (m *Mesh) AnnouncedTo(node string) InterestPosition {
	p := m.allPeers()[node]
	if p == nil || p.localInterests.Log() == nil {
		return InterestPosition{}
	}
	l := p.localInterests.Log()
	return InterestPosition{l.ID().Epoch, l.Durable().Head.Seq}
}

// RoutesBy reports whether this node routes by all that a peer had announced at a position. The caller holds the
// store's lock.
func (m *Mesh) RoutesBy(node string, position InterestPosition) bool {
	p := m.allPeers()[node]
	if p == nil || p.remoteInterests.log == nil {
		return false
	}
	l := p.remoteInterests.log
	return l.ID().Epoch == position.Epoch && l.Staged().Head.Seq >= position.Seq
}
