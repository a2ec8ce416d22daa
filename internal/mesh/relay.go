package mesh

// This file passes retained values on between the nodes of one member, when the node where they were published cannot
// be reached. A relayed value is an envelope of that kind which names its origin.

import (
	"strings"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// relayAfterTicks is how long a peer is without a link before its values are relayed. By then a node that has just
// started has linked to the peers that are up.
const relayAfterTicks = 2

// relayState says which values a sibling may lack. Both maps are by origin, and hold the lowest stamp in question.
type relayState struct {
	since   map[string]uint64 // values that have come since their origin's were last relayed; an absent origin has none
	sending map[string]uint64 // those of the scan under way
	cursor  string
}

// trackForRelay records a retained value from another node, which the siblings may come to need.
func (m *Mesh) trackForRelay(from *peer, message *mqtt.Message) {
	for _, p := range m.allPeers() {
		if p != from && p.isSibling() {
			p.lowerRelayStamp(message.Origin, message.Stamp)
		}
	}
}

func (p *peer) lowerRelayStamp(origin string, stamp uint64) {
	if p.relay.since == nil {
		p.relay.since = map[string]uint64{}
	}
	if lowest, found := p.relay.since[origin]; origin != p.origin && (!found || stamp < lowest) {
		p.relay.since[origin] = stamp
	}
}

// startRelay considers all values for a sibling, since it is not known what earlier runs have relayed.
func (p *peer) startRelay() {
	for _, other := range p.mesh.allPeers() {
		if p.isSibling() {
			p.lowerRelayStamp(other.origin, 0)
		}
	}
}

// tickRelay begins a scan for the origins that have been without a link for long enough.
func (p *peer) tickRelay() {
	p.unlinkedTicks++
	if p.established == nil {
		return
	}
	p.unlinkedTicks = 0
	if len(p.relay.sending) > 0 || !p.hasFeature(featureParcels) {
		return
	}
	p.relay.sending = map[string]uint64{}
	for origin, stamp := range p.relay.since {
		_, node, _ := strings.Cut(origin, "/")
		if from := p.mesh.allPeers()[node]; from != nil && from.unlinkedTicks >= relayAfterTicks {
			p.relay.sending[origin] = stamp
			delete(p.relay.since, origin)
		}
	}
}

// relayRetained puts the next few values of such a scan in the outbox.
func (pl *peerLink) relayRetained(batch *store.Batch) {
	r := &pl.peer.relay
	if len(r.sending) == 0 {
		return
	}
	done := pl.scanRetained(batch, &r.cursor, func(m *mqtt.Message) bool {
		lowest, found := r.sending[m.Origin]
		return found && m.Stamp >= lowest
	})
	if done {
		r.sending = nil
	}
}

// acceptsRelayed reports whether a relayed value is to be injected. It is not if its origin can send it itself, or if
// this node's rules would not let it in from there.
func (m *Mesh) acceptsRelayed(message *mqtt.Message) bool {
	_, node, _ := strings.Cut(message.Origin, "/")
	from := m.allPeers()[node]
	if from == nil || from.origin != message.Origin || from.established != nil || !from.terms.Load().Imported(message.Topic) {
		return false
	}
	if !m.acceptsRetained(message, true, false) {
		return false
	}
	// The message itself may still come from its origin's outbox, and must not be delivered twice at QoS 2.
	message.Audience.SharedOnly = message.Audience.SharedOnly || message.QoS == 2
	return true
}
