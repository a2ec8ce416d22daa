package soak

// The load's MQTT 5 client.

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"time"

	"github.com/coder/websocket"
	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/bench/rig"
)

const (
	patience = time.Minute
	// forever is a session expiry that outlasts any run.
	forever = 1<<32 - 1
)

type login struct {
	node      *rig.Server
	id        string
	expiry    uint32 // of the session, in seconds; 0 is a clean one
	will      string // a topic
	webSocket bool
	filters   []string
	heard     func(payload []byte) // called for each message
}

type mqttClient struct {
	*paho.Client
	conn    net.Conn
	resumed bool // the node had its session
}

// dial connects and subscribes at QoS 2.
func dial(ctx context.Context, l login) (*mqttClient, error) {
	conn, err := l.open(ctx)
	if err != nil {
		return nil, err
	}
	c := &mqttClient{conn: conn, Client: paho.NewClient(paho.ClientConfig{
		Conn: packets.NewThreadSafeConn(conn), PacketTimeout: patience,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(received paho.PublishReceived) (bool, error) {
			if l.heard != nil {
				l.heard(received.Packet.Payload)
			}
			return true, nil
		}},
	})}
	connect := &paho.Connect{
		ClientID: l.id, Username: l.id, UsernameFlag: true, CleanStart: l.expiry == 0,
		Properties: &paho.ConnectProperties{SessionExpiryInterval: &l.expiry, RequestProblemInfo: true},
	}
	if l.will != "" {
		connect.WillMessage = &paho.WillMessage{Topic: l.will, Payload: []byte("gone"), QoS: 1}
	}
	connack, err := c.Connect(ctx, connect)
	c.resumed = err == nil && connack.SessionPresent
	for _, filter := range l.filters {
		if err == nil {
			_, err = c.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: filter, QoS: 2}}})
		}
	}
	if err != nil {
		c.drop()
		return nil, fmt.Errorf("client %s: %w", l.id, err)
	}
	return c, nil
}

func (l login) open(ctx context.Context) (net.Conn, error) {
	if !l.webSocket {
		return new(net.Dialer).DialContext(ctx, "tcp", l.node.MQTT)
	}
	conn, _, err := websocket.Dial(ctx, "ws://"+l.node.HTTP+"/mqtt", &websocket.DialOptions{Subprotocols: []string{"mqtt"}}) //nolint:bodyclose // Dial closes it.
	if err != nil {
		return nil, err
	}
	return websocket.NetConn(ctx, conn, websocket.MessageBinary), nil
}

func (c *mqttClient) send(ctx context.Context, p *paho.Publish) error {
	if _, err := c.Publish(ctx, p); err != nil {
		return fmt.Errorf("publish to %s: %w", p.Topic, err)
	}
	return nil
}

// drop ends the connection without a DISCONNECT.
func (c *mqttClient) drop() { _ = c.conn.Close() }

// noise is a payload that the stores cannot compress.
func noise(size int) []byte {
	payload := make([]byte, size)
	_, _ = rand.Read(payload) // It never fails.
	return payload
}
