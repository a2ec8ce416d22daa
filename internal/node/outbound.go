package node

// This file wires the bridges and the webhooks, and the route that publishes.

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/private/forget"
	"github.com/waybill-broker/waybill/internal/protocol/outbound"
	"github.com/waybill-broker/waybill/internal/web/api"
)

func (n *Node) startOutbound(b *broker.Broker) error {
	n.web.Handle(api.PublishRoute(b, int64(n.cfg.Limits.MaxPacketSize)))

	newSet := func(kind, prefix string) *outbound.Set {
		set := outbound.NewSet(outbound.Options{Kind: kind, Prefix: prefix, Broker: b, Principal: n.connectorPrincipal, Log: n.log})
		n.metrics.MustRegister(metricSource(func(s scrape) { outboundMetrics(s, kind, set.Status()) }))
		n.onStop(func() error {
			set.Close()
			return nil
		})
		return set
	}
	bridges, webhooks := newSet("bridge", auth.BridgePrefix), newSet("webhook", auth.WebhookPrefix)
	n.onStatus(func(status *Status) { status.Bridges, status.Webhooks = bridges.Status(), webhooks.Status() })

	n.onForget(func(_ context.Context, _ string, result *forget.Result) error {
		if result.Last {
			reportBacklogs(result, auth.BridgePrefix, bridges.Status())
			reportBacklogs(result, auth.WebhookPrefix, webhooks.Status())
		}
		return nil
	})

	prepare := func(cfg *config.Config) (apply func(), err error) {
		specs, err := readOutbound(cfg, n.brokerID())
		return func() {
			webhooks.Apply(specs.webhooks) // First, so that they get what a new bridge brings in.
			bridges.Apply(specs.bridges)
		}, err
	}
	n.onReload(prepare)
	apply, err := prepare(n.cfg)
	if err == nil {
		apply()
	}
	return err
}

// reportBacklogs names the queues that may yet take a forgotten user's messages to another system. A queued message does
// not say who sent it.
func reportBacklogs(result *forget.Result, prefix string, connectors []outbound.Status) {
	for _, c := range connectors {
		if c.Backlog > 0 {
			result.Leave("backlog", "%d messages wait for %s, and may include the user's: 'waybill client purge' discards them all", c.Backlog, prefix+c.Name)
		}
	}
}

// brokerID names this node to other brokers. Names would not do, since every node that stands alone has the same.
func (n *Node) brokerID() string {
	digest := sha256.Sum256(n.identity.Key.Public().(ed25519.PublicKey))
	return hex.EncodeToString(digest[:6])
}

// connectorPrincipal gives a connector the rights of its local_user. One without has its client id for a user name, and the
// config that lists its topics is all the permission that it needs. So it is for an NGSI mirror.
func (n *Node) connectorPrincipal(client *mqtt.Client) *auth.Principal {
	if client.User == client.ID || client.User == auth.NGSIUser {
		return &auth.Principal{User: client.User, Method: auth.MethodClaimed}
	}
	return n.auth.Principal(client.ID, mqtt.Grant{User: client.User}, mqtt.ConnInfo{}, false)
}

func outboundMetrics(s scrape, kind string, connectors []outbound.Status) {
	for _, c := range connectors {
		s.gauge(kind+"_connected", "1 while the other system can be reached.", oneIf(c.Connected), "name", c.Name)
		s.gauge(kind+"_problem", "1 while the status names a problem.", oneIf(c.Problem != ""), "name", c.Name)
		s.gauge(kind+"_backlog_messages", "Stored messages that the other system has not acknowledged.", float64(c.Backlog), "name", c.Name)
		s.gauge(kind+"_backlog_bytes", "Bytes of those messages.", float64(c.BacklogBytes), "name", c.Name)
		s.counter(kind+"_sent_total", "Messages that the other system has taken.", c.Sent, "name", c.Name)
		s.counter(kind+"_dropped_total", "Messages that one side would never take.", c.Dropped, "name", c.Name)
		if kind == "bridge" {
			s.counter("bridge_received_total", "Messages that this node has taken.", c.Received, "name", c.Name)
		}
	}
}
