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

const (
	// maxUnreadBytes is how many answers a client may leave unread, beyond its messages, before it is disconnected.
	maxUnreadBytes = 16 << 20
	// maxWorkInTurn is how many bytes a client may have sent and stored before the other connections get a turn.
	// It bounds the memory that a wide fan-out takes, and how long others wait.
	maxWorkInTurn = 2 << 20
	// maxWorkBehind is how many it may add while a disk is behind.
	maxWorkBehind = 64 << 10
)

// client is one connection, from its CONNECT on. It is the conn.Receiver of its socket and the broker.Sink of its session.
type client struct {
	server     *Server
	conn       *conn.Conn
	attachment *broker.Attachment // nil if the CONNECT was refused
	peer       packet.Peer
	listenerID string
	mount      mountPoint

	receiveMaximum int // ours, as its CONNACK stated it
	aliases        topicAliases
	lastTopic      string // spares an allocation when the next PUBLISH has the same

	lastRead       time.Time
	keepAliveTimer *time.Timer

	throttledAcks *throttledAcks
	storedInRead  bool // a message of this read has been written to the batch
	workBehind    int  // what it has caused since a disk fell behind
	isBridge      bool // see packet.Connect
	closed        bool
}

// reader is what the transactions of one Txn.Slot use to read from clients.
type reader struct {
	// A PUBLISH is decoded into these, so that it allocates nothing.
	packet  packet.Publish
	message mqtt.Message

	packets, bytes uint64 // received

	_ [64]byte // It must not share a cache line with the next.
}

// Receive handles the whole packets of one read.
func (c *client) Receive(loop int, data []byte) (used int, next conn.Next) {
	c.server.update(loop, func(tx *broker.Txn) { used, next = c.handlePackets(tx, data) })
	return used, next
}

func (c *client) handlePackets(tx *broker.Txn, data []byte) (used int, next conn.Next) {
	s := c.server
	r := s.readers[tx.Slot]
	c.lastRead = tx.Wall // Part of a large packet on a slow link is a sign of life too.
	c.storedInRead = false
	for !c.closed && next == conn.Read {
		frame, size, err := packet.Split(data[used:], s.limits.MaxPacketSize)
		if err == nil && size > len(data)-used {
			break
		}
		if err == nil {
			used += size
			r.packets++
			err = frame.CheckLength(size, c.peer.Version)
		}
		if err == nil {
			err = c.handlePacket(tx, frame, r)
		}
		if err != nil {
			c.attachment.Close(tx, refusalOf(err))
		}
		if tx.Work >= maxWorkInTurn && used < len(data) {
			next = conn.Yield
		}
	}
	r.bytes += uint64(used)
	if c.closed {
		return len(data), conn.Read
	}
	if c.leavesAnswersUnread() {
		c.attachment.Close(tx, mqtt.Refuse(reason.QuotaExceeded, mqtt.CauseLimit, "the client sends requests but does not read the answers"))
	}
	c.attachment.RedirectIfMoved(tx)
	c.attachment.Resume(tx)
	if c.mustPause(tx.Work) {
		next = conn.Pause
	}
	return used, next
}

func (c *client) leavesAnswersUnread() bool {
	if !c.conn.Congested() {
		return false
	}
	c.conn.Lock()
	defer c.conn.Unlock()
	return c.conn.Buffered() > conn.OverflowBytes+c.server.limits.MaxPacketSize+maxUnreadBytes
}

// mustPause reports whether the client has added so much to what a slow disk must write that it has to wait for it.
// Clients that store nothing go on, unless it is the audit trail that is behind.
func (c *client) mustPause(work int) bool {
	storeBehind, auditBehind := c.server.broker.Behind()
	switch {
	case auditBehind || storeBehind && c.storedInRead:
		c.workBehind += work
	case !storeBehind:
		c.workBehind = 0
	}
	return work > 0 && c.workBehind > maxWorkBehind
}

// write adds an encoded packet to the output, which must not leave before a commit is on disk, unless that is 0.
// A packet over the client's Maximum Packet Size is left out [MQTT-3.1.2-24].
func (c *client) write(commit uint64, encoded []byte) {
	c.conn.Lock()
	c.conn.AddBarrier(commit)
	if len(encoded) > 0 && len(encoded) <= c.peer.MaxSize && !c.closed {
		copy(c.conn.Extend(len(encoded))[:len(encoded)], encoded)
	}
	c.conn.Unlock()
}

func (c *client) writeAck(commit uint64, ack packet.Ack) {
	var buf [8]byte
	c.write(commit, ack.Append(buf[:0], c.peer))
}

// answerPing does not let a slow disk make the client give up on the connection.
func (c *client) answerPing() {
	c.conn.Lock()
	defer c.conn.Unlock()
	c.conn.AppendUrgent(packet.AppendPingresp(nil))
}

// handlePacket returns an error for which the connection must be closed.
func (c *client) handlePacket(tx *broker.Txn, frame packet.Frame, r *reader) error {
	switch frame.Type() {
	case packet.TypePublish:
		return c.handlePublish(tx, frame, r)
	case packet.TypePuback, packet.TypePubrec, packet.TypePubcomp:
		return c.handleAck(tx, frame)
	case packet.TypePubrel:
		return c.handlePubrel(tx, frame)
	case packet.TypeSubscribe, packet.TypeUnsubscribe:
		return c.handleSubscribe(tx, frame)
	case packet.TypePingreq:
		err := packet.DecodePingreq(frame, c.peer.Version)
		if err == nil {
			c.answerPing()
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
