package mesh

// This file carries parcels: bytes that one node's sessions send another's through the outbox. They arrive exactly
// once, in order with the messages around them, and in the commit that moves the receiver's position.
//
// A large parcel travels in fragments, which the receiver stores until the last has come:
//
//	'm' 'x' node(bytes) offset(8)  ->  the fragment

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/mesh/outbox"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	fragmentBytes = 1 << 20
	// maxParcelBytes keeps a parcel within one commit.
	maxParcelBytes = 2 << 30
	// parcelReserve is the room for parcels in an outbox that messages have filled.
	parcelReserve = 128 << 20
)

var errOversizedParcel = errors.New("it sent an oversized parcel")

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

func (p *peer) has(feature byte) bool {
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
			ReadsParcels: p.has(featureParcels), MemberSessions: p.isSibling() && p.has(featureMemberSessions),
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

// HandleParcels names the function that takes each parcel, under the store's lock. It has the content on loan.
// Call it before Start.
func (m *Mesh) HandleParcels(handle func(batch *store.Batch, from Node, content []byte)) {
	m.handleParcel = handle
}

// SendParcel puts a parcel in a peer's outbox, however full that is. The peer must be one that reads parcels.
// The caller has the store's lock to itself.
func (m *Mesh) SendParcel(batch *store.Batch, node string, content []byte) {
	p := m.allPeers()[node]
	if p == nil {
		return
	}
	for more := true; more; {
		size := min(len(content), fragmentBytes)
		more = size < len(content)
		p.outbox.Put(batch, outbox.Fragment{Content: content[:size], More: more}.Append(nil), m.nodeTime())
		content = content[size:]
	}
}

// OutboxBytes is how much a peer has yet to acknowledge, and whether that leaves no room even for parcels. The
// caller holds the store's lock.
func (m *Mesh) OutboxBytes(node string) (bytes int64, full bool) {
	if p := m.allPeers()[node]; p != nil {
		return p.outbox.Backpressure.Used(), p.outbox.Backpressure.Used() > p.outbox.Backpressure.Limit+parcelReserve
	}
	return 0, false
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

func fragmentPrefix(node string) []byte { return record.AppendBytes(store.Mesh.Key("x"), node) }

// loadFragments returns the start of a parcel whose end had not come when the node last stopped.
func (m *Mesh) loadFragments(node string) (partial []byte, err error) {
	err = m.store.ScanPrefix(fragmentPrefix(node), func(_, value []byte) (bool, error) {
		partial = append(partial, value...)
		return true, nil
	})
	return partial, err
}

func (p *peer) dropFragments(batch *store.Batch) {
	if len(p.partialParcel) > 0 {
		p.partialParcel = nil
		batch.DeleteRange(fragmentPrefix(p.Name), store.PrefixEnd(fragmentPrefix(p.Name)))
	}
}

// receiveFragment hands a parcel on once it is whole. Only a node of our own member may send one in several fragments.
func (p *peer) receiveFragment(batch *store.Batch, f *outbox.Fragment) error {
	if f.More && !p.isSibling() || int64(len(p.partialParcel))+int64(len(f.Content)) > maxParcelBytes {
		return errOversizedParcel
	}
	if f.More {
		batch.Set(binary.BigEndian.AppendUint64(fragmentPrefix(p.Name), uint64(len(p.partialParcel))), f.Content)
		p.partialParcel = append(p.partialParcel, f.Content...)
		return nil
	}
	content := f.Content
	if len(p.partialParcel) > 0 {
		content = append(p.partialParcel, content...)
		p.dropFragments(batch)
	}
	if p.mesh.handleParcel != nil {
		p.mesh.handleParcel(batch, *p.node.Load(), content)
	}
	return nil
}
