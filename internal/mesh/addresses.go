package mesh

// This file remembers where else a peer can be reached. A peer with replicas names them all, so it is found after its
// first one has died, even if this node has restarted meanwhile.
//
//	'm' "a" node  ->  { address(bytes) }

import (
	"slices"

	"github.com/waybill-broker/waybill/internal/mesh/aop"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

func addressesKey(node string) []byte { return store.Mesh.Key("a", node) }

func (m *Mesh) loadAddresses(node string) (addresses []string, err error) {
	value, _, err := m.store.Get(addressesKey(node))
	r := record.NewReader(value)
	for r.Len() > 0 {
		addresses = append(addresses, r.Text())
	}
	if r.Err() != nil {
		return nil, store.Damaged("the addresses of the peer "+node, r.Err())
	}
	return addresses, err
}

// setAddresses takes those of a PORT frame. A single one is the listener that the directory names, and is not stored.
func (p *peer) setAddresses(addresses []string) {
	old := *p.ports.Swap(&addresses)
	if slices.Equal(old, addresses) || len(old) < 2 && len(addresses) < 2 {
		return
	}
	var value []byte
	for _, address := range addresses {
		value = record.AppendBytes(value, address)
	}
	p.mesh.update(func(batch *store.Batch) { batch.Set(addressesKey(p.Name), value) })
}

// SetAdvertised replaces Options.Advertise, and tells the linked peers if it has changed.
func (m *Mesh) SetAdvertised(addresses []string) {
	if slices.Equal(*m.advertised.Swap(&addresses), addresses) {
		return
	}
	m.store.Locked(func() { // Under the lock, so that no link is being made with the old ones.
		for _, p := range m.allPeers() {
			if pl := p.link.Load(); pl != nil {
				pl.withSession(func(s *aop.Session) { s.SetPorts(m.ports()) })
			}
		}
	})
}

// ServingAddress is where a linked peer that has several addresses says that its listener is, and otherwise "".
func (m *Mesh) ServingAddress(node string) string {
	if p := m.allPeers()[node]; p != nil && p.link.Load() != nil {
		if addresses := *p.ports.Load(); len(addresses) > 1 {
			return addresses[0]
		}
	}
	return ""
}
