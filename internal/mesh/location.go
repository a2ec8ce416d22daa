package mesh

// This file makes the mesh the broker's LocationWatcher and Redirector.

import (
	"net"
	"net/netip"

	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// Moved tells peers what follows from a client's new location.
func (m *Mesh) Moved(batch *store.Batch, client *mqtt.Client, _, to *geo.Place) {
	m.batch = batch
	m.router.Moved(client, to)
}

// Redirect finds a listener of the same kind on a node of our member whose area holds the place, unless ours does.
func (m *Mesh) Redirect(conn *mqtt.ConnInfo, place *geo.Place) string {
	for target, listener := range m.router.RedirectTargets(place) {
		if listener.Kind != conn.Listener {
			continue
		}
		if address := redirectAddress(listener.Address, m.peersByRoute[target].node.Load().Address, conn.Remote.Addr()); address != "" {
			return address
		}
	}
	return ""
}

// redirectAddress is the address at which a client reaches a peer's listener, or "" if it cannot. A listener on all
// interfaces takes its host from the peer's mesh address. One on loopback serves only if the peer and the client
// are both on this machine.
func redirectAddress(listener, mesh string, client netip.Addr) string {
	host, port, err := net.SplitHostPort(listener)
	meshHost, _, _ := net.SplitHostPort(mesh)
	if ip := net.ParseIP(host); host == "" || ip.IsUnspecified() {
		host = meshHost
	}
	if err != nil || host == "" || isLoopback(host) && (!isLoopback(meshHost) || !client.IsLoopback()) {
		return ""
	}
	return net.JoinHostPort(host, port)
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
