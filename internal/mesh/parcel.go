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
