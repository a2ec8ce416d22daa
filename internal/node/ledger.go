package node

// This file wires the ledger, and its doors for MQTT and HTTP.

import (
	"fmt"
	"maps"

	"github.com/waybill-broker/waybill/client/op"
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

func (n *Node) openLedger() (err error) {
	n.ledger, err = ledger.Open(ledger.Options{
		Dir: n.cfg.Dir, Identity: n.identity, Journal: n.store, Listen: n.cfg.Listen.Consensus,
		Cache: n.cache, DiskReserve: int64(n.cfg.Limits.DiskReserve), Log: n.log,
		Locate: func(value []byte) (op.Location, error) { return query.Locate(n.settings.geo.Atlas, value) },
	})
	if err != nil {
		return err
	}
	n.onStop(n.ledger.Close)
	n.onStatus(func(s *Status) { s.Ledger = n.ledger.Status() })
	n.web.Handle((&api.Ledger{Ledger: n.ledger, Atlas: n.settings.geo.Atlas}).Routes()...)
	n.web.Handle(api.OpenAPIRoute(Version()))

	n.gateway, err = gateway.New(gateway.Options{
		Store: n.store, Broker: n.broker, Ledger: n.ledger, Rights: n.auth.Rights, Admin: n.IsAdmin, Log: n.log,
	})
	if err != nil {
		return err
	}
	n.seams.Watch(n.gateway)
	maps.Copy(n.seams.Handlers, n.gateway.Handlers())
	return nil
}

func (n *Node) startLedger() error {
	if err := n.ledger.Start(); err != nil {
		return err
	}
	n.run(n.gateway.Run)
	return nil
}
