package mesh

// This file reports the state of the peers, for status, metrics and the map.

import (
	"slices"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/geo"
)

// PeerStatus is the state of one other node. The counts are since this node started.
type PeerStatus struct {
	Node      string    `json:"node"`
	Member    string    `json:"member"`
	Version   string    `json:"version,omitempty"` // its release; the node fills this in from the consensus link
	Connected bool      `json:"connected"`
	Since     time.Time `json:"since"` // when the link last came up or went down, or else when this node learned of the peer
	Transport string    `json:"transport,omitempty"`
	Address   string    `json:"address,omitempty"`
	Problem   string    `json:"problem,omitempty"` // why it is not connected
	Routing   string    `json:"routing"`           // the mode that it announced
	Interests int       `json:"interests"`         // that it announced

	Backlog      uint64  `json:"backlog"` // messages that it has not acknowledged
	BacklogBytes int64   `json:"backlog_bytes"`
	LagSeconds   float64 `json:"lag_seconds"` // the age of the oldest of those

	MessagesSent     uint64 `json:"messages_sent"`
	MessagesReceived uint64 `json:"messages_received"`
	MessagesDropped  uint64 `json:"messages_dropped"` // that were meant for it
	MessagesOffline  uint64 `json:"messages_offline"` // of QoS 0, which are not kept while the link is down
	MessagesMissed   uint64 `json:"messages_missed"`  // that it no longer held for us
	BytesSent        uint64 `json:"bytes_sent"`
	BytesReceived    uint64 `json:"bytes_received"`
	Refusals         uint64 `json:"refusals"` // its protocol errors
}

// Peers lists the other nodes of the directory, by name.
func (m *Mesh) Peers() []PeerStatus {
	peers := []PeerStatus{}
	m.store.Locked(func() {
		for _, p := range m.allPeers() {
			peers = append(peers, p.status())
		}
	})
	slices.SortFunc(peers, func(a, b PeerStatus) int { return strings.Compare(a.Node, b.Node) })
	return peers
}

func (p *peer) status() PeerStatus {
	s := PeerStatus{
		Node: p.Name, Member: p.Member, Address: p.node.Load().Address, Routing: p.route.Mode().String(), Interests: p.route.Interests(),
		MessagesSent: p.sent.Load(), MessagesReceived: p.received.Load(), MessagesDropped: p.dropped.Load(), MessagesMissed: p.missed.Load(),
		BytesSent: p.bytesSent.Load(), BytesReceived: p.bytesReceived.Load(), Refusals: p.refusals.Load(),
		MessagesOffline: p.offline.Load(), Since: p.linkChanged.Time(),
	}
	if backlog, since := p.outbox.Backlog(); backlog > 0 {
		s.Backlog, s.BacklogBytes = backlog, p.outbox.Backpressure.Used()
		s.LagSeconds = (time.Duration(max(p.mesh.nodeTime()-since, 0)) * time.Millisecond).Seconds()
	}
	if pl := p.link.Load(); pl != nil {
		sent, received := pl.conn.Traffic()
		s.BytesSent, s.BytesReceived = s.BytesSent+sent, s.BytesReceived+received
	}
	// Until its want-log has come, we do not know what the peer is to be sent.
	s.Connected = p.linked()
	if s.Connected {
		s.Transport = string(p.established.conn.Transport)
	} else if lastError := p.lastError.Load(); lastError != nil {
		s.Problem = *lastError
	}
	return s
}

// FeedSize counts the feeds that this node holds, and their bytes.
func (m *Mesh) FeedSize() (feeds int, bytes uint64) {
	m.store.Locked(func() { feeds, bytes = m.feeds.Size() })
	return feeds, bytes
}

// Areas calls visit for each peer that has announced an area. It holds the store's lock meanwhile.
func (m *Mesh) Areas(visit func(member, node string, area *geo.Fence)) {
	m.store.Locked(func() {
		for _, p := range m.allPeers() {
			if area := p.route.Area(); area != nil {
				visit(p.route.Member, p.route.Node, area)
			}
		}
	})
}
