package mqtt

// This file splits what a client sends into packets, and gives each to its handler.

import (
	"errors"
	"time"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/protocol/mqtt/conn"
)

// maxUnreadBytes is how many answers a client may leave unread, beyond its messages, before it is disconnected.
const maxUnreadBytes = 16 << 20

// client is one connection, from its CONNECT on. It is the conn.Receiver of its socket and the broker.Sink of its session.
type client struct {
	server     *Server
	conn       *conn.Conn
	attachment *broker.Attachment // nil if the CONNECT was refused
	peer       packet.Peer

	receiveMaximum int // ours, as its CONNACK stated it
	aliases        topicAliases
	lastTopic      string // spares an allocation when the next PUBLISH has the same

	lastRead       time.Time
	keepAliveTimer *time.Timer

	throttledAcks *throttledAcks
	barrier       uint64 // the last commit that its output waits for, while it is in pendingOutput.waiting
	flushDue      bool   // it is in pendingOutput.due
	isBridge      bool   // see packet.Connect
	closed        bool
}

// inbound is where a PUBLISH is decoded. One serves all the packets of a read, so that none of them allocates.
type inbound struct {
	packet  packet.Publish
	message mqtt.Message
}

// Receive handles all the whole packets of one read.
func (c *client) Receive(data []byte) (used int) {
	s := c.server
	in := s.borrowInbound()
	defer s.inbounds.Put(in)
	for {
		var more bool
		s.broker.Update(func(tx *broker.Txn) {
			s.output.flushScheduled = true // by afterReads
			var n int
			n, more = c.handlePackets(tx, data[used:], in)
			used += n
		})
		if !more {
			return used
		}
		s.afterReads()
	}
}

func (s *Server) borrowInbound() *inbound {
	if in, ok := s.inbounds.Get().(*inbound); ok {
		return in
	}
	return new(inbound)
}

// handlePackets stops early, with more set, when it is time for a flush.
func (c *client) handlePackets(tx *broker.Txn, data []byte, in *inbound) (used int, more bool) {
	s, batchSize := c.server, tx.Batch.Size()
	c.lastRead = tx.Wall // Part of a large packet on a slow link is a sign of life too.
	for !c.closed && !more {
		frame, size, err := packet.Split(data[used:], s.limits.MaxPacketSize)
		if err == nil && size > len(data)-used {
			break
		}
		if err == nil {
			used += size
			s.stats.PacketsReceived++
			err = frame.CheckLength(size, c.peer.Version)
		}
		if err == nil {
			err = c.handlePacket(tx, frame, in)
		}
		if err != nil {
			c.attachment.Close(tx, refusalOf(err))
		}
		more = int64(s.output.bytes)+tx.Batch.Size()-batchSize >= flushBytes
	}
	s.stats.BytesReceived += uint64(used)
	if c.closed {
		return len(data), false
	}
	if c.conn.Buffered() > conn.OverflowBytes+s.limits.MaxPacketSize+maxUnreadBytes {
		c.attachment.Close(tx, mqtt.Refuse(reason.QuotaExceeded, mqtt.CauseLimit, "the client sends requests but does not read the answers"))
	}
	c.attachment.RedirectIfMoved(tx)
	c.attachment.Resume(tx)
	return used, more
}

// handlePacket returns an error for which the connection must be closed.
func (c *client) handlePacket(tx *broker.Txn, frame packet.Frame, in *inbound) error {
	switch frame.Type() {
	case packet.TypePublish:
		return c.handlePublish(tx, frame, in)
	case packet.TypePuback, packet.TypePubrec, packet.TypePubcomp:
		return c.handleAck(tx, frame)
	case packet.TypePubrel:
		return c.handlePubrel(tx, frame)
	case packet.TypeSubscribe, packet.TypeUnsubscribe:
		return c.handleSubscribe(tx, frame)
	case packet.TypePingreq:
		err := packet.DecodePingreq(frame, c.peer.Version)
		if err == nil {
			c.write(packet.AppendPingresp(nil))
		}
		return err
	case packet.TypeDisconnect:
		return c.handleDisconnect(tx, frame)
	case 0:
		return &packet.Error{Reason: reason.MalformedPacket, Detail: "there is no packet type 0"}
	default:
		return mqtt.Refuse(reason.ProtocolError, mqtt.CauseProtocol, "a connected client cannot send packet type %d", frame.Type())
	}
}

// refusalOf is the reason to close a connection for an error in one of its packets.
func refusalOf(err error) *mqtt.Refusal {
	if refusal, ok := errors.AsType[*mqtt.Refusal](err); ok {
		return refusal
	}
	refusal := &mqtt.Refusal{Reason: reason.MalformedPacket, Cause: mqtt.CauseProtocol, Detail: err.Error()}
	if bad, ok := errors.AsType[*packet.Error](err); ok {
		refusal.Reason = bad.Reason
	}
	if refusal.Reason == reason.PacketTooLarge {
		refusal.Cause = mqtt.CauseTooLarge
	}
	return refusal
}
