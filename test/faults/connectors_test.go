//go:build interop && linux

package faults

// This file holds the far ends of the bridge and the webhooks.

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/test/faults/check"
)

const (
	// What comes in has one more level than what goes out.
	bridgedOut, bridgedIn = "data/+/+", "data/open/far/in"

	bridgeConfig = `bridges=[{name: far, url: "mqtt://%s:%d", protocol: 5, state: "off", retry_min: 100ms, retry_max: 1s,
		topics: [{filter: "` + bridgedOut + `", direction: out, qos: 2}, {filter: "` + bridgedIn + `", direction: in, qos: 2}]}]`
	webhookConfig = `webhooks=[{name: erp, topics: ["data/#"], url: "%s/%s", secret_file: %q, retry_min: 20ms, retry_max: 1s}]`
	webhookSecret = "whsec_dGhlIGZhdWx0IHRlc3RzIHNpZ24gd2l0aCB0aGlz"

	// refuseEvery is how many requests there are to one that a receiver drops, and to one that it answers with 503.
	refuseEvery = 50
)

// withWebhooks are the node with replicas, and one that is restored.
func (n *network) withWebhooks() []*site { return n.sites[:2] }

func (n *network) receiverURL() string {
	return fmt.Sprint("http://", n.far.address, ":", receiverPort)
}

func (l *load) startReceivers() {
	routes, verifier := http.NewServeMux(), assert.Must(standardwebhooks.NewWebhook(webhookSecret))
	for _, s := range l.withWebhooks() {
		i := l.enter(s, check.Subscriber{Name: "webhook", Filter: "data/#", Kind: check.Webhook})
		routes.Handle("POST /"+s.name, l.receiver(i, func(header http.Header, body []byte) check.Delivery {
			return check.Delivery{
				ID: string(bytes.TrimRight(body, " ")), Topic: header.Get("Waybill-Topic"), PostID: header.Get("Webhook-Id"),
				Forged: verifier.VerifyIgnoringTimestamp(body, header) != nil, // The sender's clock may be wrong.
			}
		}))
	}
	routes.Handle("POST /notify", l.subscribeToEntities())
	server := &httptest.Server{Config: &http.Server{Handler: routes}}
	l.far.within(func() { server.Listener = assert.Must(net.Listen("tcp", fmt.Sprint(l.far.address, ":", receiverPort))) })
	server.Start()
	l.t.Cleanup(func() { assert.NoError(l.t, server.Config.Close()) })
}

// receiver does not note a request that it drops, so that must come again.
func (l *load) receiver(subscriber int, read func(http.Header, []byte) check.Delivery) http.HandlerFunc {
	var requests atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		turn := requests.Add(1) % refuseEvery
		if err != nil || turn == refuseEvery/2 {
			panic(http.ErrAbortHandler)
		}
		d := read(r.Header, body)
		d.Time = time.Now()
		l.noteDelivery(subscriber, d)
		if turn == 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}
}

func (l *load) watchBridge() {
	l.await("the bridge's subscription", []*site{l.far}, func(s node.Status) bool { return s.Subscriptions > 0 })
	l.listen(l.far, l.enter(l.sites[0], check.Subscriber{Name: "bridge", Filter: bridgedOut, Kind: check.BehindBridge}))
}

func (l *load) publishToBridge() {
	l.publish(l.far, "once", 2, 2*l.pause, func(r *rand.Rand, m *check.Message) (prefixes, payload string) {
		m.Node, m.Topic, m.Bridged = l.sites[0].name, bridgedIn, true
		return "", padded(r, m.ID)
	})
}
