package mqtt

// This file begins and ends a client's use of its session: CONNECT, DISCONNECT and the Keep Alive.

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"math"
	"time"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/broker/prefix"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

// handleConnect answers a CONNECT.
func (c *client) handleConnect(tx *broker.Txn, h *handshake) {
	s := c.server
	s.readers[tx.Slot].packets++
	s.readers[tx.Slot].bytes += uint64(h.size)

	ack := s.newConnack(h)
	identity, refusal := c.checkConnect(h, ack)
	if refusal != nil {
		s.broker.RefuseSession(tx, identity, &h.info, refusal)
	} else {
		c.attachment, refusal = s.broker.OpenSession(tx, s.sessionSpec(h, identity))
	}
	if refusal != nil {
		c.refuseConnect(h, refusal)
		return
	}

	ack.SessionPresent = c.attachment.Resumed
	c.write(c.attachment.Commit, ack.Append(nil, c.peer))
	c.receiveMaximum = int(cmp.Or(ack.ReceiveMaximum, math.MaxUint16)) // Section 3.2.2.3.3
	c.aliases.maxIn, c.aliases.maxOut = ack.TopicAliasMaximum, min(s.limits.TopicAliasMaximum, h.Props.TopicAliasMaximum)
	c.startKeepAlive(tx, cmp.Or(ack.ServerKeepAlive, h.KeepAlive))
	c.attachment.Start(tx, c)
}

func (s *Server) newConnack(h *handshake) *packet.Connack {
	ack := &packet.Connack{
		ReceiveMaximum:    s.limits.ReceiveMaximum,
		TopicAliasMaximum: s.limits.TopicAliasMaximum,
		MaximumPacketSize: uint32(min(s.limits.MaxPacketSize, packet.MaxAnnouncedSize)),
	}
	if _, asks := h.Props.Carried.User(packet.ViaProperty); asks {
		ack.Via = s.brokerID
	}
	if s.exceedsKeepAlive(h.KeepAlive) {
		ack.ServerKeepAlive = s.limits.MaxKeepAlive
	}
	if limit := s.limits.SessionExpiry; limit > 0 && time.Duration(h.Props.SessionExpiry)*time.Second > limit {
		ack.SessionExpiry = uint32(max(1, limit/time.Second)) // Section 3.2.2.3.2
	}
	return ack
}

func (s *Server) exceedsKeepAlive(seconds uint16) bool {
	return s.limits.MaxKeepAlive != 0 && (seconds == 0 || seconds > s.limits.MaxKeepAlive)
}

// checkConnect says who the client is, and why MQTT cannot serve it. It completes the CONNACK.
func (c *client) checkConnect(h *handshake, ack *packet.Connack) (identity mqtt.Client, refusal *mqtt.Refusal) {
	identity = mqtt.Client{ID: h.ClientID, User: h.User}
	if h.refusal != nil {
		return identity, h.refusal
	}
	if h.grant.Valid != nil && !h.grant.Valid() { // Broker.Reauthorize has not seen this client.
		return identity, mqtt.Refuse(reason.NotAuthorized, mqtt.CauseUnauthenticated, "a reload has just revoked this login")
	}
	identity.User = h.grant.User
	if identity.ID == "" {
		identity.ID = "auto-" + rand.Text()
		ack.AssignedClientID = identity.ID
	}
	switch {
	case h.Props.HasAuthMethod():
		refusal = mqtt.Refuse(reason.BadAuthenticationMethod, mqtt.CauseUnauthenticated,
			"enhanced authentication is not offered; use a password or a client certificate")
	case h.ClientID == "" && (h.Version == packet.V31 || h.Version == packet.V311 && !h.CleanStart):
		refusal = mqtt.Refuse(reason.ClientIDNotValid, mqtt.CauseInvalid, "this client must give a client id")
	case h.Version != packet.V5 && ack.ServerKeepAlive != 0:
		refusal = mqtt.Refuse(reason.ClientIDNotValid, mqtt.CauseLimit,
			"MQTT %s cannot be told to shorten its keep-alive; set it from 1 to %d seconds, or raise limits.max_keepalive",
			h.Version, ack.ServerKeepAlive)
	case !ack.Fit(c.peer):
		refusal = mqtt.Refuse(reason.ImplementationError, mqtt.CauseTooLarge,
			"the client's Maximum Packet Size of %d bytes has no room for its CONNACK; raise it", c.peer.MaxSize)
	}
	return identity, refusal
}

// sessionSpec translates a CONNECT.
func (s *Server) sessionSpec(h *handshake, identity mqtt.Client) *broker.SessionSpec {
	grant, info := h.grant, h.info
	spec := &broker.SessionSpec{
		ClientID: identity.ID, Principal: s.auth.SessionPrincipal(identity.ID, grant, info),
		Reauthorize: func() *auth.Principal {
			if grant.Valid != nil && !grant.Valid() {
				return nil
			}
			return s.auth.SessionPrincipal(identity.ID, grant, info)
		},
		Conn: h.info, Protocol: h.Version.String(), ChecksText: true,
		CleanStart: h.CleanStart, Expiry: h.Props.SessionExpiry, MaxInflight: int(h.Props.ReceiveMaximum),
		Redirectable: h.Version == packet.V5, Roams: s.broker.Roams(),
	}
	if limit := int(s.limits.MaxInflight); limit > 0 {
		spec.MaxInflight = min(cmp.Or(spec.MaxInflight, limit), limit)
	}
	if h.Version != packet.V5 && !h.CleanStart {
		spec.Expiry = broker.NeverExpires
	}
	if text, found := h.Props.Carried.User(prefix.LocationProperty); found {
		spec.Location = &text
	}
	if w := h.Will; w != nil {
		spec.Will = &broker.Will{
			Message: mqtt.Message{
				Topic: mountPoint(info.MountPoint).topic(w.Topic), Payload: bytes.Clone(w.Payload), Props: w.Props.Carried, QoS: w.QoS, Retain: w.Retain,
			},
			Delay: w.Props.WillDelay, TTL: w.Props.MessageExpiry, HasTTL: w.Props.HasMessageExpiry(),
		}
	}
	return spec
}

func (c *client) refuseConnect(h *handshake, refusal *mqtt.Refusal) {
	// Before MQTT 5 there is no code for a bad packet, and the connection just closes.
	hasCode := refusal.Cause != mqtt.CauseProtocol || refusal.Reason == reason.UnsupportedProtocolVersion
	if h.Version == packet.V5 || h.Version != 0 && hasCode {
		ack := packet.Connack{Reason: refusal.Reason, Detail: refusal.Detail, ServerReference: refusal.Server}
		c.write(0, ack.Append(nil, c.peer))
	}
	c.closeAfterOutput()
}

func (c *client) handleDisconnect(tx *broker.Txn, frame packet.Frame) error {
	var p packet.Disconnect
	if err := p.Decode(frame, c.peer.Version); err != nil {
		return err
	}
	tx.Upgrade()
	if c.closed {
		return nil
	}
	s := c.attachment.Session()
	if p.Props.HasSessionExpiry() {
		if s.Expiry == 0 && p.Props.SessionExpiry != 0 { // Section 3.14.2.2.2
			return mqtt.Refuse(reason.ProtocolError, mqtt.CauseProtocol, "a session that ends with its connection cannot be extended in DISCONNECT")
		}
		s.Expiry = p.Props.SessionExpiry
	}
	if p.Reason == reason.Success {
		s.Will = nil // [MQTT-3.14.4-3]
	}
	c.closeAfterOutput()
	c.attachment.Detach(tx, mqtt.CauseClosed)
	return nil
}

// Close tells an MQTT 5 client why the broker ends its connection. It is part of broker.Sink.
func (c *client) Close(why *mqtt.Refusal) {
	c.sendThrottledAcks()
	disconnect := packet.Disconnect{Reason: why.Reason, Detail: why.Detail, ServerReference: why.Server}
	c.write(0, disconnect.Append(nil, c.peer))
	c.closeAfterOutput()
}

// ConnectionEnded follows the end of the connection, whichever side ended it.
func (c *client) ConnectionEnded() {
	c.server.broker.Update(func(tx *broker.Txn) {
		c.server.uncountConnection(c.listenerID)
		if !c.closed {
			c.closeAfterOutput()
			c.attachment.Detach(tx, mqtt.CauseConnectionLost)
		}
	})
}

// closeAfterOutput stops handling packets. The connection closes once its output has left.
func (c *client) closeAfterOutput() {
	c.closed = true
	c.conn.Lock()
	c.conn.CloseAfterOutput()
	c.conn.Unlock()
	if c.keepAliveTimer != nil {
		c.keepAliveTimer.Stop()
	}
}

// startKeepAlive disconnects a client that sends nothing for one and a half times its Keep Alive [MQTT-3.1.2-22].
// A packet only notes the time, which the timer looks at when it fires.
func (c *client) startKeepAlive(tx *broker.Txn, seconds uint16) {
	c.lastRead = tx.Wall
	if seconds == 0 {
		return
	}
	timeout := time.Duration(seconds) * 1500 * time.Millisecond
	c.keepAliveTimer = time.AfterFunc(timeout, func() {
		c.server.broker.Update(func(tx *broker.Txn) {
			silence := tx.Wall.Sub(c.lastRead)
			switch {
			case c.closed:
			case silence < timeout:
				c.keepAliveTimer.Reset(timeout - silence)
			case c.conn.HasInput(): // The client has sent something that this node has yet to read.
				c.keepAliveTimer.Reset(timeout)
			default:
				c.attachment.CloseSilent(tx, silence, mqtt.Refuse(reason.KeepAliveTimeout, mqtt.CauseTimeout, "nothing was heard for %s", timeout))
			}
		})
	})
}
