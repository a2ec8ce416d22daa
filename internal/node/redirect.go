package node

import (
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mesh/route"
)

// doors are the listeners to which this member's other nodes may redirect clients.
func (n *Node) doors() (doors []route.Door) {
	for _, l := range n.listeners.bound {
		doors = append(doors, route.Door{Listener: string(l.Kind), Address: l.address()})
	}
	return doors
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
