package node

// This file wires the mesh. What it needs of the ledger is in directory.go.

import (
	"errors"
	"fmt"
	"strings"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/internal/mesh/link"
	"github.com/waybill-broker/waybill/internal/mesh/policy"
	"github.com/waybill-broker/waybill/internal/mesh/route"
	"github.com/waybill-broker/waybill/internal/node/config"
)

// readRules reports each bad rule with its line.
func readRules(cfg *config.Config) (policy.Rules, error) {
	rules := policy.Rules{Local: cfg.Mesh.Local}
	var errs []error
	check := func(list string, i int, err error) {
		if err != nil {
			errs = append(errs, cfg.Errorf(config.Item(list, i), "%w", err))
		}
	}
	for i, export := range cfg.Mesh.Export {
		rules.Export = append(rules.Export, policy.Rule{Topics: export.Topics, Members: trimmed(export.Members)})
		check("mesh.export", i, rules.Export[i].Check())
	}
	for i, im := range cfg.Mesh.Import {
		rules.Import = append(rules.Import, policy.Rule{Topics: im.Topics, Members: trimmed(im.Members), Prefix: im.Prefix})
		check("mesh.import", i, rules.Import[i].Check())
	}
	for i, filter := range rules.Local {
		check("mesh.local", i, policy.CheckFilter(filter))
	}
	if err := rules.CheckSize(); err != nil {
		errs = append(errs, cfg.Errorf("mesh", "%w", err))
	}
	return rules, errors.Join(errs...)
}

func trimmed(names []string) (clean []string) {
	for _, name := range names {
		clean = append(clean, strings.TrimSpace(name))
	}
	return clean
}

func (n *Node) openMesh(hooks *broker.Hooks) error {
	mode, err := route.ParseMode(n.cfg.Mesh.Routing)
	if err != nil {
		return n.cfg.Errorf("mesh.routing", "%w", err)
	}
	opt := mesh.Options{
		Store: n.store, Log: n.log, Clock: n.clock,
		Network: n.identity.Genesis.Network, Name: n.name, Member: n.member, Key: n.identity.Key,
		Listen: n.cfg.Listen.Mesh, Advertise: n.meshAddresses(), Transport: link.Transport(n.cfg.Mesh.Transport),
		Rules: n.settings.rules, Mode: mode, Area: n.settings.geo.area, Listeners: n.redirectListeners(),
		OutboxLimit: int64(n.cfg.Limits.Outbox), FeedLimit: int64(n.cfg.Limits.Feed),
		MemberSessions: n.memberSessions(),
		Seed:           n.answerSeed, HandleRequest: n.audit.answer, Throttle: n.audit.throttle,
	}
	if n.audit.recorder != nil {
		opt.Observer = n.audit.recorder
	}
	n.mesh, err = mesh.Open(opt)
	if errors.Is(err, mesh.ErrListen) {
		return n.cfg.Errorf("listen.mesh", "%w; stop what uses the port, or choose another", err)
	}
	if err != nil {
		return err
	}
	n.onStop(n.closeMesh) // for a start that fails before startMesh
	hooks.Forwarders = append(hooks.Forwarders, n.mesh)
	hooks.SubscriptionWatchers = append(hooks.SubscriptionWatchers, n.mesh)
	hooks.LocationWatchers = append(hooks.LocationWatchers, n.mesh)
	hooks.Handlers[policy.FeedRoot] = n.mesh.Feeds()
	n.onStatus(func(s *Status) {
		s.Peers = n.mesh.Peers()
		releases := n.ledger.Releases()
		for i := range s.Peers {
			s.Peers[i].Version = releases[s.Peers[i].Node]
		}
	})
	n.metrics.MustRegister(metricSource(n.meshMetrics))
	n.onReload(func(cfg *config.Config) (func(), error) {
		rules, err := readRules(cfg)
		return func() {
			n.mesh.SetRules(rules)
			n.warnOfUnknownMembers(rules)
		}, err
	})
	n.warnOfUnknownMembers(n.settings.rules)
	if _, err := n.shareDirectory(); err != nil {
		return fmt.Errorf("cannot read what is stored about the peers: %w", err)
	}
	return nil
}

// startMesh has the links closed before the broker, so that nothing is injected into one that has stopped.
func (n *Node) startMesh(b *broker.Broker) error {
	n.mesh.Start(b)
	n.onStop(n.closeMesh)
	n.run(n.roaming.Run)
	n.run(n.followDirectory)
	n.run(n.askSeeds)
	n.run(n.exchangeReplicaAddresses)
	return nil
}

func (n *Node) closeMesh() error {
	n.mesh.Close()
	return nil
}

func (n *Node) meshMetrics(s scrape) {
	for _, p := range n.mesh.Peers() {
		peer := []string{"peer", p.Node, "member", p.Member}
		s.gauge("peer_connected", "Whether the link to the peer is up.", oneIf(p.Connected), peer...)
		s.gauge("peer_interests", "Interests (summaries of subscriptions) that the peer has announced.", float64(p.Interests), peer...)
		s.gauge("peer_backlog_messages", "Messages that the peer has not acknowledged.", float64(p.Backlog), peer...)
		s.gauge("peer_backlog_bytes", "Bytes that the peer has not acknowledged.", float64(p.BacklogBytes), peer...)
		s.gauge("peer_lag_seconds", "The age of the oldest message that the peer has not acknowledged.", p.LagSeconds, peer...)
		s.counter("peer_messages_sent_total", "Messages sent to the peer.", p.MessagesSent, peer...)
		s.counter("peer_messages_received_total", "Messages received from the peer.", p.MessagesReceived, peer...)
		s.counter("peer_messages_dropped_total", "Messages for the peer that were dropped.", p.MessagesDropped, peer...)
		s.counter("peer_messages_offline_total", "Messages of QoS 0 that were not kept while the link was down.", p.MessagesOffline, peer...)
		s.counter("peer_messages_missed_total", "Messages that the peer no longer held for this node.", p.MessagesMissed, peer...)
		s.counter("peer_sent_bytes_total", "Bytes sent to the peer, before encryption.", p.BytesSent, peer...)
		s.counter("peer_received_bytes_total", "Bytes received from the peer, after decryption.", p.BytesReceived, peer...)
		s.counter("peer_refusals_total", "Protocol violations by the peer.", p.Refusals, peer...)
	}
	feeds, bytes := n.mesh.FeedSize()
	s.gauge("feeds", "Feeds that this node holds.", float64(feeds))
	s.gauge("feed_bytes", "Bytes of the feeds that this node holds.", float64(bytes))
}
