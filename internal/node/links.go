package node

// This file measures the links to other networks.

import "github.com/waybill-broker/waybill/client/op"

func linkMetrics(s scrape, links []op.LinkStatus) {
	for _, l := range links {
		s.gauge("link_active", "1 unless the link is frozen, expired or unlinked.", oneIf(l.State == op.LinkActive), "network", l.Network)
		s.gauge("link_expires_seconds", "When the link expires unless it is renewed, in seconds since 1970.", float64(l.Expires.Std().Unix()), "network", l.Network)
		s.gauge("link_outgoing", "Exports that are locked until the other network answers.", float64(l.Outgoing), "network", l.Network)
		s.gauge("link_incoming", "Open offers from the other network.", float64(l.Incoming), "network", l.Network)
		s.gauge("link_relay_failing", "1 while this node's attempts to relay fail.", oneIf(l.Problem != ""), "network", l.Network)
		s.counter("link_proofs_total", "Proofs that this node has relayed.", l.Relayed, "network", l.Network)
		for code, n := range l.Refused {
			s.counter("link_proofs_refused_total", "Proofs that this node fetched and that were refused, by code.", n, "network", l.Network, "code", string(code))
		}
	}
}
