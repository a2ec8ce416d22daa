package node

import (
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mesh/route"
)

// redirectListeners are the listeners to which this member's other nodes may redirect clients.
func (n *Node) redirectListeners() (listeners []route.Listener) {
	for _, l := range n.listeners.bound {
		if _, isUnix := l.UnixPath(); isUnix || l.MountPoint != "" || len(l.ProxyProtocol) > 0 {
			continue // A client of another node could not use it as it used its own.
		}
		listeners = append(listeners, route.Listener{Kind: string(l.Kind), Address: l.address()})
	}
	return listeners
}

func (n *Node) openRedirect(hooks *broker.Hooks) error {
	if !n.cfg.Geo.Redirect {
		return nil
	}
	hooks.Redirectors = append(hooks.Redirectors, n.mesh)
	if n.settings.geo.area == nil {
		n.log.Warn("geo.redirect has no effect without geo.area, since no client can leave the node's area")
	}
	return nil
}
