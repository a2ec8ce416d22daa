package node

// This file wires the ledger, and the gateway through which MQTT and HTTP clients use it.

import (
	"context"
	"fmt"
	"maps"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/gateway"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/web/api"
)

// loadIdentity takes the node's names from its card. Without keys it becomes a network of one, with the names given.
func (n *Node) loadIdentity() (err error) {
	member, name := n.member, n.name
	if n.identity, err = ledger.LoadIdentity(n.cfg.Dir, member, name); err != nil {
		return err
	}
	n.member, n.name = n.identity.Card.Member, n.identity.Card.Node
	if member != "" && member != n.member || name != "" && name != n.name {
		return fmt.Errorf("%s is node %s of member %s: leave out --member and --node, which only name a new node",
			n.cfg.Dir, n.name, n.member)
	}
	return nil
}

func (n *Node) openLedger(hooks *broker.Hooks) (err error) {
	n.ledger, err = ledger.Open(ledger.Options{
		Dir: n.cfg.Dir, Identity: n.identity, Journal: n.store, Listen: n.cfg.Listen.Consensus, Verified: n.verified[ledger.DataDir],
		DiskReserve: int64(n.cfg.Limits.DiskReserve), Memory: ledgerCaches * int64(n.cfg.Limits.Cache), Log: n.log,
		KeepBlocks: n.cfg.Ledger.KeepBlocks, KeepEvents: n.cfg.Ledger.KeepEvents, Clock: n.clock, Release: Version(),
		Tenure: n.tenure,
		Locate: func(value []byte) (op.Location, error) { return query.Locate(n.settings.geo.Atlas, value) },
	})
	if err != nil {
		return err
	}
	n.onStop(n.ledger.Close)
	n.onStatus(func(s *Status) { s.Ledger = n.ledger.Status() })
	n.metrics.MustRegister(metricSource(n.ledgerMetrics))

	if err := n.openPrivate(); err != nil {
		return err
	}
	n.gateway, err = gateway.New(gateway.Options{Store: n.store, Ledger: n.ledger, Vault: n.private.vault, Aliases: n.private.aliases, Log: n.log})
	if err != nil {
		return err
	}
	hooks.SubscriptionWatchers = append(hooks.SubscriptionWatchers, n.gateway)
	maps.Copy(hooks.Handlers, n.gateway.Handlers())
	n.web.Handle(api.Routes(n.gateway.Service(), n.settings.geo.Atlas, n.log)...)
	n.web.Handle(api.OpenAPIRoute(Version()))
	return nil
}

func (n *Node) startLedger(b *broker.Broker) error {
	if err := n.ledger.Start(); err != nil {
		return err
	}
	switch status := n.ledger.Status(); {
	case status.KeyDiffers:
		n.log.Warn("this node's copy of the ledger lists it with another key: its ops wait until it has "+
			"been rekeyed, and has caught up", "network", status.Network)
	case !status.Listed:
		n.log.Warn("this node's copy of the ledger does not list its name and key: its ops wait until it has "+
			"been admitted, added or rekeyed, and has caught up", "network", status.Network)
	}
	n.run(func(ctx context.Context) { n.gateway.Run(ctx, b) })
	return nil
}

func (n *Node) ledgerMetrics(s scrape) {
	status := n.ledger.Status()
	s.gauge("ledger_height", "The last block on this node.", float64(status.Height))
	s.counter("ledger_events_total", "Events in the ledger.", status.Seq)
	s.counter("ledger_failed_rounds_total", "Rounds of consensus that ended without a block.", n.ledger.FailedRounds())
	s.gauge("ledger_waiting_ops", "Ops on this node's disk that have not committed.", float64(status.Waiting))
	s.gauge("ledger_quorum", "1 while more than two thirds of the voting power is reachable, and the ledger is not stalled.", oneIf(status.Quorum))
	s.gauge("ledger_failed", "1 if the ledger has stopped on this node.", oneIf(status.Failure != ""))
	s.gauge("ledger_stalled", "1 while a block is due and has not come for ten seconds.", oneIf(status.Stalled != ""))
	s.gauge("ledger_clock_wrong", "1 while this node's clock disagrees with the ledger's time by over a minute.", oneIf(status.Clock != ""))
	s.gauge("ledger_evidence", "Records of validators that signed two different votes.", float64(len(status.Evidence)))
	linkMetrics(s, status.Links)
}
