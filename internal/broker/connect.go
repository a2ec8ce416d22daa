package broker

import (
	"cmp"
	"crypto/rand"
	"math"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/store"
)

// defaultWindow is how many deliveries may be in flight to a client that names no lower Receive Maximum.
const defaultWindow = 1024

// connect answers a CONNECT.
func (c *client) connect(tx *store.Tx, h *hello) {
	b := c.broker
	b.counters.PacketsReceived++
	b.counters.BytesReceived += uint64(h.size)
	who := mqtt.Client{ID: h.ClientID, User: h.User}
	ack := packet.Connack{
		ReceiveMaximum:    b.limits.ReceiveMaximum,
		TopicAliasMaximum: b.limits.TopicAliasMaximum,
		MaximumPacketSize: uint32(min(b.limits.MaxPacketSize, packet.MaxAnnouncedSize)),
	}
	keepAlive := h.KeepAlive
	if b.exceedsKeepAlive(keepAlive) {
		keepAlive, ack.ServerKeepAlive = b.limits.MaxKeepAlive, b.limits.MaxKeepAlive
	}
	refusal := h.refusal
	if refusal == nil && c.valid != nil && !c.valid() { // Reauthorize has not seen this client.
		refusal = mqtt.Refuse(packet.NotAuthorized, mqtt.CauseUnauthenticated, "a reload has just revoked this login")
	}
	if refusal == nil {
		if who.User = h.grant.User; who.ID == "" {
			who.ID = "auto-" + rand.Text()
			ack.AssignedClientID = who.ID
		}
		refusal = b.checkConnect(tx, h, &who)
	}
	if refusal == nil && !ack.Fit(c.peer) {
		refusal = mqtt.Refuse(packet.ImplementationError, mqtt.CauseTooLarge,
			"the client's Maximum Packet Size of %d bytes has no room for its CONNACK; raise it", c.peer.MaxSize)
	}
	if refusal == nil {
		h.place, refusal = b.readConnectPlace(h.Props.Carried)
	}
	if refusal == nil {
		refusal = c.referAtConnect(tx, h)
	}
	if refusal != nil {
		b.refuseConnect(&who, &c.door, refusal)
		// Before MQTT 5 there is no code for a bad packet, and the connection just closes.
		if h.Version == packet.V5 || h.Version != 0 && (refusal.Cause != mqtt.CauseProtocol || refusal.Reason == packet.UnsupportedProtocolVersion) {
			c.write(tx, (&packet.Connack{Reason: refusal.Reason, Detail: refusal.Detail, ServerReference: refusal.Server}).Append(nil, c.peer))
		}
		c.closed = true
		c.touch(tx)
		return
	}

	writes := tx.Writes()
	var s *clientSession
	s, ack.SessionPresent = b.openSession(tx, &who, h)
	if tx.Writes() != writes || h.place != nil && s.saved {
		c.hold(tx)
	}
	c.write(tx, ack.Append(nil, c.peer))

	if c.window = defaultWindow; h.Props.ReceiveMaximum != 0 {
		c.window = min(int(h.Props.ReceiveMaximum), defaultWindow)
	}
	c.receiveMaximum = int(cmp.Or(ack.ReceiveMaximum, math.MaxUint16)) // Section 3.2.2.3.3
	c.aliases.MaxIn, c.aliases.MaxOut = ack.TopicAliasMaximum, min(b.limits.TopicAliasMaximum, h.Props.TopicAliasMaximum)
	c.watchSilence(keepAlive)
	b.observe(&mqtt.Action{Kind: mqtt.Connect, Client: s.who, Door: &c.door})
	if b.attach(tx, s, c); h.place != nil {
		b.move(tx, s, h.place)
	}
}

func (b *Broker) exceedsKeepAlive(seconds uint16) bool {
	return b.limits.MaxKeepAlive != 0 && (seconds == 0 || seconds > b.limits.MaxKeepAlive)
}

// checkConnect says why a client that has logged in still cannot have its session.
func (b *Broker) checkConnect(tx *store.Tx, h *hello, who *mqtt.Client) *mqtt.Refusal {
	old := b.sessions[who.ID]
	switch {
	case b.stopping:
		return mqtt.Refuse(packet.ServerUnavailable, mqtt.CauseShutdown, "the node is stopping")
	case h.Props.HasAuthMethod():
		return mqtt.Refuse(packet.BadAuthenticationMethod, mqtt.CauseUnauthenticated,
			"enhanced authentication is not offered; use a password or a client certificate")
	case h.ClientID == "" && (h.Version == packet.V31 || h.Version == packet.V311 && !h.CleanStart):
		return mqtt.Refuse(packet.ClientIDNotValid, mqtt.CauseInvalid, "this client must give a client id")
	case h.Version != packet.V5 && b.exceedsKeepAlive(h.KeepAlive):
		return mqtt.Refuse(packet.ClientIDNotValid, mqtt.CauseLimit,
			"MQTT %s cannot be told to shorten its keep-alive; set it from 1 to %d seconds, or raise limits.max_keepalive",
			h.Version, b.limits.MaxKeepAlive)
	case old != nil && old.Expiry > 0 && old.who.User != who.User && old.who.User != "":
		return mqtt.Refuse(packet.NotAuthorized, mqtt.CauseForbidden,
			"this client id has another user's persistent session; use another id, or have an admin end that session")
	case old == nil && len(b.sessions) >= b.limits.Sessions:
		return mqtt.Refuse(packet.QuotaExceeded, mqtt.CauseLimit,
			"this node has its %d sessions; end some, or raise limits.sessions", b.limits.Sessions)
	case tx.DiskLow() && sessionExpiry(&h.Connect) > 0 && (old == nil || !old.durable()):
		return refuseDiskLow()
	case h.Will != nil:
		return b.checkWill(who, h.Will)
	}
	return nil
}

func (b *Broker) refuseConnect(who *mqtt.Client, door *mqtt.Door, refusal *mqtt.Refusal) {
	b.refuse(&mqtt.Action{Kind: mqtt.Connect, Client: who, Door: door}, refusal)
}

func refuseDiskLow() *mqtt.Refusal {
	return mqtt.Refuse(packet.QuotaExceeded, mqtt.CauseDiskLow, "the node's disk is nearly full, so it stores nothing new; try again later")
}

// openSession ends the connection that has this client id, if there is one, and resumes or replaces its session.
func (b *Broker) openSession(tx *store.Tx, who *mqtt.Client, h *hello) (s *clientSession, present bool) {
	if old := b.sessions[who.ID]; old != nil && old.client != nil {
		old.client.close(tx, mqtt.Refuse(packet.SessionTakenOver, mqtt.CauseTakeover, "another connection took this client id"))
	}
	if s = b.sessions[who.ID]; s != nil && (h.CleanStart || *s.who != *who) {
		b.endSession(tx, s, "the client connected with a clean start")
		s = nil
	}
	expiry := sessionExpiry(&h.Connect)
	if present = s != nil; !present {
		s = b.newSession(*who, b.queues.New(expiry > 0))
	}
	s.stopTimer() // A will that still waits is not sent [MQTT-3.1.3-9].
	s.Expiry, s.Left, s.Will = expiry, 0, newWill(h.Will)
	if s.durable() || s.Will != nil && !tx.DiskLow() {
		s.save(tx)
	}
	return s, present
}

// attach starts deliveries to a client.
func (b *Broker) attach(tx *store.Tx, s *clientSession, c *client) {
	s.client, c.session = c, s
	s.connections++
	b.counters.Clients++
	b.counters.Connects++
	for _, sub := range s.shared {
		b.countOnline(tx, sub.group, 1)
	}
	b.pump(tx, s)
}
