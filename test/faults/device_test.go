//go:build interop && linux

package faults

// This file holds a device: Paho's MQTT 5 client, in a persistent session that it resumes whenever it is cut off.

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"github.com/eclipse/paho.golang/paho/session"
	"github.com/eclipse/paho.golang/paho/session/state"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/faults/check"
)

const (
	retryPause = 50 * time.Millisecond
	// lifetime outlasts any fault, so that a device never gives up on a session or an acknowledgement.
	lifetime = 24 * time.Hour
)

type device struct {
	site     *site
	id, user string
	at       check.Place
	receive  func(*paho.Publish)
	client   atomic.Pointer[paho.Client] // of the latest connection
	movedTo  atomic.Pointer[site]
	servedBy atomic.Pointer[site] // the node that last accepted it
	conn     atomic.Pointer[net.Conn]
}

func (d *device) stayConnected(ctx context.Context) {
	inFlight := state.NewInMemory()
	for ; ctx.Err() == nil; sleep(ctx, retryPause) {
		at := d.currentSite()
		if conn, err := at.dial(ctx, "tcp", mqttAddress); err == nil {
			d.conn.Store(&conn)
			if d.currentSite() != at {
				conn.Close()
				continue
			}
			stop := context.AfterFunc(ctx, func() { conn.Close() })
			d.converse(ctx, at, paho.ClientConfig{Conn: packets.NewThreadSafeConn(conn), Session: inFlight, PacketTimeout: lifetime})
			stop()
			conn.Close()
		}
	}
}

func (d *device) currentSite() *site { return cmp.Or(d.movedTo.Load(), d.site) }

// moveTo cuts the connection, whatever is in flight, and waits until the session has been resumed at another node.
func (d *device) moveTo(ctx context.Context, to *site) {
	d.movedTo.Store(to)
	(*d.conn.Load()).Close()
	for d.servedBy.Load() != to && ctx.Err() == nil {
		sleep(ctx, time.Millisecond)
	}
}

func (d *device) converse(ctx context.Context, at *site, config paho.ClientConfig) {
	config.OnPublishReceived = append(config.OnPublishReceived, func(r paho.PublishReceived) (bool, error) {
		d.receive(r.Packet)
		return true, nil
	})
	properties := &paho.ConnectProperties{SessionExpiryInterval: new(uint32(lifetime.Seconds()))}
	if d.at != "" {
		properties.User.Add("location", string(d.at))
	}
	client := paho.NewClient(config)
	ack, err := client.Connect(ctx, &paho.Connect{ClientID: d.id, Username: cmp.Or(d.user, "device"), UsernameFlag: true, Properties: properties})
	if err != nil {
		return
	}
	if d.client.Swap(client) != nil && !ack.SessionPresent {
		d.site.t.Errorf("%s %s has lost the session of %s", time.Now().Format(logTime), at, d.id)
	}
	d.servedBy.Store(at)
	<-client.Done()
}

// subscribe is for the time before the first fault.
func (d *device) subscribe(filter string, fence check.Place) {
	request := &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: filter, QoS: 2}}, Properties: &paho.SubscribeProperties{}}
	if fence != "" {
		request.Properties.User.Add("fence", around(fence))
	}
	_, err := d.client.Load().Subscribe(d.site.t.Context(), request)
	assert.NoError(d.site.t, err)
}

// publish waits for the node's answer, through any number of connections, and notes the times in m.
func (d *device) publish(ctx context.Context, m *check.Message, topic string, payload []byte) {
	for ; ctx.Err() == nil; sleep(ctx, retryPause) {
		m.Sent = time.Now()
		_, err := d.client.Load().Publish(ctx, &paho.Publish{Topic: topic, Payload: payload, QoS: m.QoS, Retain: m.Retain})
		if err == nil {
			m.Acked = time.Now()
		}
		if !errors.Is(err, session.ErrNoConnection) {
			return
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
