package soak

// The load that leaves the first node: on a moving session, over the bridge, and to the webhook.

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/paho"
)

const (
	// These topics carry numbered messages: from the first node, and to it from the partner.
	countTopic, commandTopic = "count", "commands"

	webhookPath, notificationPath = "/webhook", "/notification"
	// The receiver refuses one request in so many, so that retries are part of the load.
	refusalInterval = 200
)

func (s *site) connectorSettings() []string {
	return []string{
		fmt.Sprintf("bridges=[{name: partner, url: 'mqtt://%s', topics: [{filter: %s, remote_prefix: site/}, {filter: 'qos2/#', qos: 2}, "+
			"{filter: %s, direction: in}]}]", s.partner.MQTT, countTopic, commandTopic),
		fmt.Sprintf("webhooks=[{name: erp, url: '%s', topics: %s}]", s.receiver+webhookPath, countTopic),
	}
}

// startReceiver serves the webhook and the entities' subscription, on loopback.
func startReceiver(p *progress) *httptest.Server {
	mux := http.NewServeMux()
	for path, t := range map[string]*tracker{webhookPath: p.track("Webhook"), notificationPath: p.track("NGSI notifications")} {
		var requests atomic.Int64
		mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(r.Body)
			if err != nil || requests.Add(1)%refusalInterval == 0 {
				// Requests may be pipelined, and those behind a refused one must not be taken before it.
				w.Header().Set("Connection", "close")
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			t.number(body)
		})
	}
	return httptest.NewServer(mux)
}

// command publishes at the partner what the bridge brings in.
func (m *mix) command(ctx context.Context) error {
	c, err := dial(ctx, login{node: m.partner.Server, id: "dispatcher"})
	if err != nil {
		return err
	}
	defer c.drop()
	return every(ctx, 200*time.Millisecond, func(n int) error {
		return c.send(ctx, &paho.Publish{Topic: commandTopic, QoS: 1, Payload: fmt.Append(nil, n)})
	})
}

// roam takes one session back and forth between n1 and n3. It subscribes only once, and is offline half of the time.
func (m *mix) roam(ctx context.Context) error {
	const stay = time.Second
	moves, messages := m.progress.track("Moves of a session"), m.progress.track("Messages to that session")
	return every(ctx, 2*stay, func(n int) error {
		l := login{node: m.nodes[n%2*2].Server, id: "roamer", expiry: forever, heard: messages.number}
		if n == 0 {
			l.filters = []string{countTopic}
		}
		c, err := dial(ctx, l)
		if err != nil {
			return err
		}
		defer c.drop()
		if n > 0 && !c.resumed {
			return fmt.Errorf("the roaming client lost its session at move %d", n)
		}
		moves.step()
		time.Sleep(stay)
		return nil
	})
}
