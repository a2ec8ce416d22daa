package broker

// This file sends clients to the node that serves their location (MQTT 5, section 4.11). Only those go that can be
// told where, and that have no session to lose.

import (
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/store"
)

func (c *client) referAtConnect(tx *store.Tx, h *hello) *mqtt.Refusal {
	if old := c.broker.sessions[h.ClientID]; sessionExpiry(&h.Connect) > 0 || old != nil && old.Expiry > 0 {
		return nil
	}
	return c.refer(tx, h.place)
}

// referAfterMove runs between packets. It waits for a QoS 2 publisher's PUBREL, since the client would otherwise send
// to the next node a message that has been delivered.
func (c *client) referAfterMove(tx *store.Tx) {
	s := c.session
	if s.Expiry == 0 && s.received.Len() > 0 {
		return
	}
	if c.moved = false; s.Expiry > 0 {
		return
	}
	if why := c.refer(tx, s.Place); why != nil {
		c.close(tx, why)
	}
}

func (c *client) refer(tx *store.Tx, place *geo.Place) *mqtt.Refusal {
	referrer := c.broker.seams.Referrer
	if referrer == nil || place == nil || c.peer.Version != packet.V5 {
		return nil
	}
	server := referrer.Refer(tx, &c.door, place)
	if server == "" {
		return nil
	}
	why := mqtt.Refuse(packet.UseAnotherServer, mqtt.CauseRedirected, "this location is in another node's area; connect to %s", server)
	why.Server = server
	return why
}
