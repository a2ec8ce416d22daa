package mesh

// This file adds and removes peers as the directory of nodes changes.

import (
	"crypto/ed25519"
	"maps"

	"github.com/waybill-broker/waybill/internal/mesh/feed"
	"github.com/waybill-broker/waybill/internal/siglog"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

// SetDirectory sets the nodes of the network. A node that has left loses its link, and all that was stored for it.
func (m *Mesh) SetDirectory(nodes []Node) error {
	m.directoryMu.Lock()
	defer m.directoryMu.Unlock()
	byName, producers := map[string]Node{}, map[string]feed.Producer{}
	for _, node := range nodes {
		if node.Name != m.opt.Name && len(node.Key) == ed25519.PublicKeySize {
			byName[node.Name] = node
			producers[node.Name] = feed.Producer{Node: node.Name, Member: node.Member, Key: siglog.Key(node.Key)}
		}
	}
	m.removePeers(byName)
	added, err := m.loadPeers(byName)
	if err != nil {
		return err
	}
	peers := maps.Clone(m.allPeers())
	m.update(func(batch *store.Batch) {
		for name, p := range peers {
			p.setNode(batch, byName[name])
		}
		for name, s := range added {
			peers[name] = m.newPeer(batch, byName[name], s)
		}
	})
	// The new peers cannot be linked until they are in m.peers, so nothing else applies their facts meanwhile.
	for name, s := range added {
		if s.remoteInterests.log != nil {
			_ = peers[name].installSnapshot(s.remoteInterests) // It was within the limits when it was stored.
		}
	}
	m.update(func(batch *store.Batch) {
		m.peers.Store(&peers)
		for name, s := range added {
			p := peers[name]
			p.terms.Store(m.termsFor(p.Member)) // The rules may have changed meanwhile.
			if s.remoteInterests.log != nil {
				p.checkRetainedSync(batch)
			}
			if m.started {
				p.start(batch)
			}
		}
		m.feeds.SetDirectory(producers)
	})
	return nil
}

func (m *Mesh) removePeers(byName map[string]Node) {
	for name, p := range m.allPeers() {
		if byName[name].Member == p.Member {
			continue
		}
		m.store.Locked(func() { p.cancel(errRemoved) }) // Under the lock, so that no link can enter afterwards.
		p.running.Wait()
		m.update(func(batch *store.Batch) {
			peers := maps.Clone(m.allPeers())
			delete(peers, name)
			m.peers.Store(&peers)
			p.drop(batch)
		})
	}
}

// loadPeers reads what is stored about the nodes that are not peers yet.
func (m *Mesh) loadPeers(byName map[string]Node) (map[string]*storedPeer, error) {
	logs := map[string][]*logstore.Log{}
	for _, l := range m.logs.All() {
		switch kind, from, to := splitLogName(l.ID().Name); {
		case kind != kindOutbox && kind != kindWants:
		case from == m.opt.Name:
			logs[to] = append(logs[to], l)
		case to == m.opt.Name:
			logs[from] = append(logs[from], l)
		}
	}
	added := map[string]*storedPeer{}
	for name, node := range byName {
		if m.allPeers()[name] != nil {
			continue
		}
		var err error
		if added[name], err = m.load(node, logs[name]); err != nil {
			return nil, err
		}
	}
	return added, nil
}

// peerWithKey returns the peer whose key the directory says this is, or nil.
func (m *Mesh) peerWithKey(key ed25519.PublicKey) *peer {
	for _, p := range m.allPeers() {
		if p.hasKey(key) {
			return p
		}
	}
	return nil
}

func (p *peer) hasKey(key ed25519.PublicKey) bool { return p.node.Load().Key.Equal(key) }
