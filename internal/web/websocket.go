package web

// This file carries MQTT over WebSocket (MQTT 5, section 6). The client logs in with its CONNECT or, if that has no
// password, by the cookie of its session in the console.

import (
	"context"
	"net"
	"net/http"
	"sync"

	"github.com/coder/websocket"

	"github.com/waybill-broker/waybill/internal/web/call"
)

func (s *Server) upgradeToMQTT(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") == "" {
		call.Refuse("invalid", "this is MQTT over WebSocket: connect with an MQTT client and a ws:// or wss:// address").Write(w)
		return
	}
	info := connInfoOf(r)
	info.Session = s.sessionGrant(r)
	socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{
		Subprotocols:       []string{"mqtt", "mqttv3.1"},
		InsecureSkipVerify: true, // checkOrigin has already checked the Origin header.
	})
	if err != nil {
		return // Accept has written the response.
	}
	// The connection must outlive the server's context, because the broker sends DISCONNECT after that has ended.
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	defer cancel()
	conn := &mqttSocket{Conn: websocket.NetConn(ctx, socket, websocket.MessageBinary), closed: make(chan struct{})}
	s.serveMQTT(conn, info)
	_ = conn.Close() // It always returns nil.
	<-conn.closed
}

// mqttSocket closes without making its caller wait for the client's half of the closing handshake.
type mqttSocket struct {
	net.Conn
	closing sync.Once
	closed  chan struct{}
}

func (c *mqttSocket) Close() error {
	c.closing.Do(func() {
		go func() {
			defer close(c.closed)
			c.Conn.Close()
		}()
	})
	return nil
}
