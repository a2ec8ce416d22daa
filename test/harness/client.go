package harness

import (
	"context"
	"crypto/tls"
	"net"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/internal/assert"
)

// Login says how a Client connects.
type Login struct {
	ID, User, Password string
	Persistent         bool // resume the session, and keep it for an hour
	KeepAlive          uint16
	Will               *paho.WillMessage
	Properties         paho.UserProperties
	TLS                *tls.Config
}

// Client is Paho's MQTT 5 client, with methods that end the test if they fail.
type Client struct {
	Paho     *paho.Client
	Connack  *paho.Connack
	Messages chan *paho.Publish // it holds 16,384
	t        testing.TB
	conn     net.Conn
}

// Dial connects a client that must be accepted.
func Dial(t testing.TB, address string, login Login) *Client {
	t.Helper()
	c, err := TryDial(t, address, login)
	assert.NoError(t, err)
	return c
}

// TryDial connects a client. If the node refuses, the Client's Connack says why.
func TryDial(t testing.TB, address string, login Login) (*Client, error) {
	c := &Client{t: t, Messages: make(chan *paho.Publish, 1<<14)}
	var err error
	if c.conn, err = net.DialTimeout("tcp", address, Patience); err != nil {
		return c, err
	}
	t.Cleanup(c.Drop)
	conn := c.conn
	if login.TLS != nil {
		conn = tls.Client(conn, login.TLS)
	}
	c.Paho = paho.NewClient(paho.ClientConfig{
		Conn: packets.NewThreadSafeConn(conn), PacketTimeout: Patience,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
			select {
			case c.Messages <- r.Packet:
			case <-t.Context().Done():
			}
			return true, nil
		}},
	})
	connect := &paho.Connect{
		ClientID: login.ID, CleanStart: !login.Persistent, KeepAlive: login.KeepAlive, WillMessage: login.Will,
		Username: login.User, UsernameFlag: login.User != "", Password: []byte(login.Password), PasswordFlag: login.Password != "",
		Properties: &paho.ConnectProperties{User: login.Properties, RequestProblemInfo: true},
	}
	if login.Persistent {
		connect.Properties.SessionExpiryInterval = new(uint32(3600))
	}
	c.Connack, err = c.Paho.Connect(context.Background(), connect)
	return c, err
}

// TrySubscribe returns the SUBACK's reason code.
func (c *Client) TrySubscribe(filter string, qos byte) byte {
	c.t.Helper()
	ack, err := c.Paho.Subscribe(context.Background(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: filter, QoS: qos}}})
	if ack != nil {
		return ack.Reasons[0]
	}
	c.t.Fatalf("subscribing to %s: %v", filter, err)
	return 0
}

// Subscribe subscribes, and expects to be granted the QoS.
func (c *Client) Subscribe(filter string, qos byte) *Client {
	c.t.Helper()
	if reason := c.TrySubscribe(filter, qos); reason != qos {
		c.t.Fatalf("subscribing to %s: reason code %#x", filter, reason)
	}
	return c
}

// Send publishes and returns the reason code, which is 0 at QoS 0. The error is for an answer that never came.
func (c *Client) Send(message *paho.Publish) (reason byte, err error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		select {
		case <-c.Paho.Done():
			cancel()
		case <-ctx.Done():
		}
	}()
	ack, err := c.Paho.Publish(ctx, message)
	if ack != nil && (err == nil || ack.ReasonCode >= 0x80) {
		return ack.ReasonCode, nil
	}
	return 0, err
}

// Publish publishes, and expects the message to be taken.
func (c *Client) Publish(topic, payload string, qos byte) {
	c.t.Helper()
	c.mustSend(&paho.Publish{Topic: topic, Payload: []byte(payload), QoS: qos})
}

// Retain publishes a retained message at QoS 1.
func (c *Client) Retain(topic, payload string) {
	c.t.Helper()
	c.mustSend(&paho.Publish{Topic: topic, Payload: []byte(payload), QoS: 1, Retain: true})
}

func (c *Client) mustSend(message *paho.Publish) {
	c.t.Helper()
	if reason, err := c.Send(message); err != nil || reason >= 0x80 {
		c.t.Fatalf("publishing to %s: reason code %#x, error %v", message.Topic, reason, err)
	}
}

// Next waits for a message.
func (c *Client) Next() *paho.Publish {
	c.t.Helper()
	select {
	case message := <-c.Messages:
		return message
	case <-time.After(Patience):
		c.t.Fatal("gave up waiting for a message")
		return nil
	}
}

// Expect checks the next message.
func (c *Client) Expect(topic, payload string) *paho.Publish {
	c.t.Helper()
	message := c.Next()
	if message.Topic != topic || string(message.Payload) != payload {
		c.t.Fatalf("got %.200q on %s, want %.200q on %s", message.Payload, message.Topic, payload, topic)
	}
	return message
}

// WaitClosed waits until the connection has ended.
func (c *Client) WaitClosed() {
	c.t.Helper()
	select {
	case <-c.Paho.Done():
	case <-time.After(Patience):
		c.t.Fatal("gave up waiting for the connection to end")
	}
}

// Close disconnects in good order.
func (c *Client) Close() {
	c.t.Helper()
	if err := c.Paho.Disconnect(&paho.Disconnect{}); err != nil {
		c.t.Fatalf("disconnecting: %v", err)
	}
}

// Drop cuts the connection without a word.
func (c *Client) Drop() { c.conn.Close() }
