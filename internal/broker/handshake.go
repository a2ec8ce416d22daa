package broker

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/store"
)

// politeConnections is how many connections past the limit are told so. Further ones are closed at once.
const politeConnections = 1024

// hello is the outcome of a connection's first packet.
type hello struct {
	packet.Connect
	grant   mqtt.Grant
	refusal *mqtt.Refusal
	place   *geo.Place
	early   []byte // what the client sent after it
	size    int
}

// Serve takes over a new connection. Call it on a goroutine of its own: it returns when the connection has ended,
// or when a poller has taken it over.
func (b *Broker) Serve(nc net.Conn, door mqtt.Door) {
	var accepted bool
	var crowded *mqtt.Refusal
	b.update(func(*store.Tx) {
		if b.connections >= b.limits.Connections {
			crowded = mqtt.Refuse(packet.QuotaExceeded, mqtt.CauseLimit,
				"this node has its %d connections; raise limits.connections", b.limits.Connections)
		}
		if accepted = b.connections-b.limits.Connections < politeConnections; accepted {
			b.connections++
			b.running.Add(1)
		} else {
			b.refuseConnect(&mqtt.Client{}, &door, crowded)
		}
	})
	if !accepted {
		_ = nc.Close()
		return
	}
	defer b.running.Done()

	h, ok := b.readHello(nc)
	if !ok { // A port scan or a health check.
		_ = nc.Close()
		b.update(func(*store.Tx) { b.connections-- })
		return
	}
	if h.refusal == nil {
		h.refusal = crowded
	}
	if h.refusal == nil {
		h.grant, h.refusal = b.access.Login(b.ctx, mqtt.Login{Door: door, User: h.User, Password: h.Password})
	}
	c := &client{broker: b, peer: h.Peer(), door: door, valid: h.grant.Valid, bridge: h.Bridge}
	c.conn = b.hub.New(nc, c)
	b.store.Update(func(tx *store.Tx) {
		b.tick()
		c.connect(tx, h)
	})
	c.conn.Run(h.early)
}

// readHello reads and decodes the first packet. ok is false if the client went away without finishing one.
func (b *Broker) readHello(nc net.Conn) (h *hello, ok bool) {
	_ = nc.SetDeadline(time.Now().Add(b.limits.ConnectTimeout))
	defer context.AfterFunc(b.ctx, func() { _ = nc.Close() })()
	h = new(hello)
	for buf := make([]byte, 0, 256); ; {
		f, size, err := packet.Split(buf, b.limits.MaxPacketSize)
		switch {
		case len(buf) > 0 && packet.Type(buf[0]>>4) != packet.TypeConnect: // [MQTT-3.1.0-1]
			h.refusal = mqtt.Refuse(packet.ProtocolError, mqtt.CauseProtocol,
				"the first packet is not CONNECT; a client that speaks TLS, WebSocket or HTTP needs a listener of that kind")
			return h, true
		case err != nil:
			h.refusal = violation(err)
			return h, true
		case size <= len(buf):
			_ = nc.SetDeadline(time.Time{})
			if err = h.Decode(f); err == nil {
				err = f.CheckLength(size, h.Version)
			}
			if err != nil {
				h.refusal = violation(err)
			}
			h.early, h.size = buf[size:], size
			return h, true
		}
		if len(buf) == cap(buf) {
			buf = slices.Grow(buf, len(buf)) // By what has come, not by what was declared.
		}
		n, err := nc.Read(buf[len(buf):cap(buf)])
		if buf = buf[:len(buf)+n]; n == 0 && err != nil {
			h.refusal = mqtt.Refuse(packet.KeepAliveTimeout, mqtt.CauseTimeout,
				"no CONNECT came within %s; see limits.connect_timeout", b.limits.ConnectTimeout)
			return h, errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded)
		}
	}
}
