package broker

import (
	"errors"
	"time"

	"github.com/waybill-broker/waybill/internal/broker/conn"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/store"
)

// unreadBytes is how many answers a client may leave unread, beyond its messages, before it is disconnected.
const unreadBytes = 16 << 20

// client is one connection, from its CONNECT on.
type client struct {
	broker  *Broker
	conn    *conn.Conn
	session *clientSession // nil if it was refused, and once it is closed
	peer    packet.Peer
	door    mqtt.Door
	valid   func() bool // see mqtt.Grant

	window         int // its Receive Maximum
	receiveMaximum int // ours, as its CONNACK stated it
	credit         int // see shareOutput
	aliases        session.Aliases
	lastTopic      string

	heard   time.Time
	silence time.Duration // after which it is gone; 0 is never
	timer   *time.Timer

	dirty     bool   // it is in pendingOutput.dirty
	heldUntil uint64 // a commit, while it is in pendingOutput.held
	acks      *heldAcks
	bridge    bool // see packet.Connect
	closed    bool
	moved     bool // since it was last considered for a redirect
}

// Receive handles all the whole packets of one read.
func (c *client) Receive(data []byte) (used int) {
	b := c.broker
	for {
		var more bool
		b.store.Update(func(tx *store.Tx) {
			b.tick()
			b.output.owed = true // by afterReads
			var n int
			n, more = c.handleAll(tx, data[used:])
			used += n
		})
		if !more {
			return used
		}
		b.afterReads()
	}
}

// handleAll stops early, with more set, when it is time for a flush.
func (c *client) handleAll(tx *store.Tx, data []byte) (used int, more bool) {
	b := c.broker
	c.heard = b.clock // Part of a large packet on a slow link is a sign of life too.
	for !c.closed && !more {
		f, size, err := packet.Split(data[used:], b.limits.MaxPacketSize)
		if err == nil {
			if size > len(data)-used {
				break
			}
			used += size
			b.counters.PacketsReceived++
			err = f.CheckLength(size, c.peer.Version)
		}
		if err == nil {
			err = c.handle(tx, f)
		}
		if err != nil {
			c.close(tx, violation(err))
		}
		more = b.output.staged >= flushBytes
	}
	b.counters.BytesReceived += uint64(used)
	if c.conn.Waiting() > conn.SheddingBytes+b.limits.MaxPacketSize+unreadBytes {
		c.close(tx, mqtt.Refuse(packet.QuotaExceeded, mqtt.CauseLimit, "the client sends requests but does not read the answers"))
	}
	if c.moved && !c.closed {
		c.referAfterMove(tx)
	}
	if c.closed {
		return len(data), false
	}
	b.pump(tx, c.session)
	return used, more
}

func (c *client) handle(tx *store.Tx, f packet.Frame) error {
	switch f.Type() {
	case packet.TypePublish:
		return c.onPublish(tx, f)
	case packet.TypePuback, packet.TypePubrec, packet.TypePubcomp:
		return c.onAck(tx, f)
	case packet.TypePubrel:
		return c.onRelease(tx, f)
	case packet.TypeSubscribe, packet.TypeUnsubscribe:
		return c.onSubscribe(tx, f)
	case packet.TypePingreq:
		err := packet.DecodePingreq(f, c.peer.Version)
		if err == nil {
			c.write(tx, packet.AppendPingresp(nil))
		}
		return err
	case packet.TypeDisconnect:
		return c.onDisconnect(tx, f)
	case 0:
		return &packet.Error{Reason: packet.MalformedPacket, Detail: "there is no packet type 0"}
	default:
		return mqtt.Refuse(packet.ProtocolError, mqtt.CauseProtocol, "a connected client cannot send packet type %d", f.Type())
	}
}

// violation is the reason to close a connection for an error in one of its packets.
func violation(err error) *mqtt.Refusal {
	if refusal, ok := errors.AsType[*mqtt.Refusal](err); ok {
		return refusal
	}
	refusal := &mqtt.Refusal{Reason: packet.MalformedPacket, Cause: mqtt.CauseProtocol, Detail: err.Error()}
	if bad, ok := errors.AsType[*packet.Error](err); ok {
		refusal.Reason = bad.Reason
	}
	if refusal.Reason == packet.PacketTooLarge {
		refusal.Cause = mqtt.CauseTooLarge
	}
	return refusal
}

// write adds an encoded packet to the output, unless it is over the client's Maximum Packet Size [MQTT-3.1.2-24].
func (c *client) write(tx *store.Tx, encoded []byte) {
	if len(encoded) > 0 && len(encoded) <= c.peer.MaxSize {
		c.reserve(tx, len(encoded))
		c.conn.Out = append(c.conn.Out, encoded...)
	}
}

// reserve makes room in conn.Out for one packet.
func (c *client) reserve(tx *store.Tx, size int) {
	c.conn.Reserve(size)
	c.touch(tx)
	c.broker.output.staged += size
	c.broker.counters.PacketsSent++
}

func (c *client) writeAck(tx *store.Tx, ack packet.Ack) {
	var buf [8]byte
	c.write(tx, ack.Append(buf[:0], c.peer))
}

// Drained resumes deliveries that waited for the socket.
func (c *client) Drained() {
	c.broker.update(func(tx *store.Tx) {
		if !c.closed {
			c.broker.pump(tx, c.session)
		}
	})
}

// Closed follows the end of the connection, whichever side ended it.
func (c *client) Closed() {
	c.broker.update(func(tx *store.Tx) {
		c.broker.connections--
		c.leave(tx, mqtt.CauseConnectionLost, "")
	})
}

// watchSilence disconnects a client that has sent nothing for one and a half times its Keep Alive [MQTT-3.1.2-22].
// A packet only notes the time; the timer looks at it when it fires.
func (c *client) watchSilence(keepAlive uint16) {
	if c.heard, c.silence = c.broker.clock, time.Duration(keepAlive)*1500*time.Millisecond; c.silence == 0 {
		return
	}
	c.timer = time.AfterFunc(c.silence, func() {
		c.broker.update(func(tx *store.Tx) {
			if left := c.silence - c.broker.clock.Sub(c.heard); left > 0 && !c.closed {
				c.timer.Reset(left)
				return
			}
			c.close(tx, mqtt.Refuse(packet.KeepAliveTimeout, mqtt.CauseTimeout, "nothing was heard for %s", c.silence))
		})
	})
}
