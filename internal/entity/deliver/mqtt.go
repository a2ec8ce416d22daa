package deliver

// This file publishes notifications to an MQTT broker, with Paho's client for MQTT 3.1.1.

import (
	"context"
	"crypto/rand"
	"net"
	"net/url"
	"os"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"
)

const (
	// maxUnacknowledged is how many messages are in flight at a time. It is Mosquitto's default limit.
	maxUnacknowledged = 20
	disconnectMillis  = 100
	mqtt311           = 4
)

type mqttConnection struct {
	socket net.Conn
	client paho.Client
}

func openMQTT(ctx context.Context, socket net.Conn, m *Message) (connection, error) {
	options := paho.NewClientOptions().AddBroker("tcp://" + AddressOf(m.URL)).SetProtocolVersion(mqtt311).
		SetClientID("waybill" + rand.Text()[:16]).SetUsername(m.User).SetPassword(m.Password).
		SetAutoReconnect(false).SetWriteTimeout(m.timeout()).
		SetCustomOpenConnectionFn(func(*url.URL, paho.ClientOptions) (net.Conn, error) { return socket, nil })
	c := &mqttConnection{socket: socket, client: paho.NewClient(options)}
	return c, await(ctx, c.client.Connect(), m.timeout())
}

func await(ctx context.Context, token paho.Token, timeout time.Duration) error {
	select {
	case <-token.Done():
		return token.Error()
	case <-time.After(timeout):
		return os.ErrDeadlineExceeded
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *mqttConnection) send(ctx context.Context, messages []Message) (statuses []int, reusable bool, err error) {
	defer context.AfterFunc(ctx, func() { _ = c.socket.Close() })()
	var tokens []paho.Token
	for _, m := range messages[:min(len(messages), maxUnacknowledged)] {
		tokens = append(tokens, c.client.Publish(m.Topic, m.QoS, m.Retain, m.Body))
	}
	for i, token := range tokens {
		if err := await(ctx, token, messages[i].timeout()); err != nil {
			return statuses, false, err
		}
		statuses = append(statuses, 0)
	}
	return statuses, true, nil
}

func (c *mqttConnection) close() {
	c.client.Disconnect(disconnectMillis)
	_ = c.socket.Close()
}
