// Package bridge connects this node to another MQTT broker as its client, and carries messages both ways.
//
// A bridge is a durable session of this node, which is attached while the connection is up. An outgoing message
// leaves the session's queue when the remote broker has acknowledged it. An incoming message is acknowledged when
// this node would acknowledge it to any publisher.
package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/protocol/mqttclient"
	"github.com/waybill-broker/waybill/internal/protocol/outbound"
)

const (
	// stableAfter is how long an idle connection must last for the backoff to start again from its shortest delay.
	stableAfter = 10 * time.Second
	// failbackFactor times the shortest delay is how often the first URL is tried while a later one is in use.
	failbackFactor = 5

	// retainedOnce is Retain Handling 1: the retained messages are sent only to a subscription that is new.
	retainedOnce packet.Options = 1 << 4
)

// Options describe a bridge.
type Options struct {
	NodeID     string // names this node to other brokers
	URLs       []*url.URL
	RoundRobin bool
	Dialer     mqttclient.Dialer
	Backoff    outbound.Backoff
	Rules      []Rule

	Version    packet.Version
	ClientID   string
	User       string
	Password   []byte // nil is none
	CleanStart bool
	KeepAlive  time.Duration

	StateTopic              string
	LocalState, RemoteState bool // which brokers get it

	BridgeBit     bool
	Retain        bool
	MaxQoS        byte
	MaxRate       float64 // 0 is no limit, as for the next two
	MaxInflight   int
	MaxPacketSize int
}

// Spec returns the parts of a connector that make it this bridge.
func (opt Options) Spec() outbound.Spec {
	in, out := routesOf(opt.Rules)
	spec := outbound.Spec{Address: addressOf(opt.URLs[0])}
	for _, r := range out.subscriptions() {
		spec.Subscriptions = append(spec.Subscriptions, r.localSubscription(retainedOnce))
	}
	spec.Run = func(ctx context.Context, connector *outbound.Connector) {
		b := &bridge{Options: opt, connector: connector, in: in, out: out, echoes: echoFilter{seed: maphash.MakeSeed()}}
		for _, u := range opt.URLs {
			b.remotes = append(b.remotes, &remote{url: u})
		}
		b.run(ctx)
	}
	return spec
}

func (r route) localSubscription(retainHandling packet.Options) broker.SubscriptionSpec {
	return broker.SubscriptionSpec{Filter: r.subscription, Options: r.options(r.qos) | retainHandling}
}

func addressOf(u *url.URL) string { return u.Scheme + "://" + u.Host }

type bridge struct {
	Options
	connector  *outbound.Connector
	in, out    routes
	remotes    []*remote
	poison     poisonDetector
	echoes     echoFilter
	hasRun     bool   // a connection has been up
	lastBroker string // the remoteSession.brokerID of the last connection
}

func (b *bridge) run(ctx context.Context) {
	b.publishState(false)
	var session *remoteSession // one that is open already
	for first := 0; ctx.Err() == nil; {
		if session == nil {
			if session = b.connectAny(ctx, first); session == nil {
				b.pause(ctx, b.Backoff.Next())
				continue
			}
		}
		c, started := newConnection(b, session), time.Now()
		firstURL, err := b.serve(ctx, c)
		if first = 0; b.RoundRobin {
			first = session.index
		}
		if session = firstURL; session != nil || errors.Is(err, errUpgrade) || ctx.Err() != nil {
			continue
		}
		if b.RoundRobin {
			first++
		}
		if c.progressed || time.Since(started) > stableAfter {
			b.Backoff.Reset()
		}
		b.connector.SetState(addressOf(c.url), false, describeEnd(err))
		if c.blamed { // The next connection tests a message, while the network is known to work.
			b.pause(ctx, b.Backoff.Min/2)
		} else {
			b.pause(ctx, b.Backoff.Next())
		}
	}
	if session != nil {
		_ = session.Close()
	}
}

func (b *bridge) pause(ctx context.Context, delay time.Duration) {
	if outbound.Sleep(ctx, delay) {
		b.connector.Prepare()
	}
}

// connectAny tries each URL once, from the given one on. If all fail it says why in the status, and returns nil.
func (b *bridge) connectAny(ctx context.Context, first int) *remoteSession {
	var problems []string
	for i := range b.remotes {
		index := (first + i) % len(b.remotes)
		session, err := b.connect(ctx, index)
		if err == nil || ctx.Err() != nil {
			return session
		}
		problems = append(problems, fmt.Sprintf("cannot connect to %s: %s", addressOf(b.URLs[index]), describeRefusal(err)))
	}
	b.connector.SetState(addressOf(b.URLs[0]), false, strings.Join(problems, "; "))
	return nil
}

// serve runs a connection to its end. If that came about because the first URL works again, it returns a session there.
func (b *bridge) serve(ctx context.Context, c *connection) (firstURL *remoteSession, err error) {
	ctx, cancel := context.WithCancel(ctx)
	var failback sync.WaitGroup
	if c.index > 0 && !b.RoundRobin {
		failback.Go(func() {
			for firstURL == nil && outbound.Sleep(ctx, failbackFactor*b.Backoff.Min) {
				firstURL, _ = b.connect(ctx, 0) // While it fails, the bridge works as it is.
			}
			cancel()
		})
	}
	err = c.run(ctx)
	cancel()
	failback.Wait()
	if c.up {
		b.publishState(false)
	}
	return firstURL, err
}

// publishState tells this node's clients whether the bridge is up.
func (b *bridge) publishState(up bool) {
	payload := []byte("0")
	if up {
		payload = []byte("1")
	}
	switch {
	case !b.LocalState:
	case strings.HasPrefix(b.StateTopic, "$SYS/"):
		b.connector.Broker.SetSystemValue(b.StateTopic, payload)
	default:
		result := b.connector.Broker.Publish(&auth.Principal{}, &mqtt.Message{Topic: b.StateTopic, Payload: payload, QoS: 1, Retain: true})
		if result.Refusal != nil {
			b.connector.Log.Warn("cannot publish the state of a bridge", "error", result.Refusal)
		}
	}
}

// lowestLimit returns the lowest of some limits, where 0 is none.
func lowestLimit(highest int, limits ...int) int {
	for _, limit := range limits {
		highest = min(highest, cmp.Or(limit, highest))
	}
	return highest
}
