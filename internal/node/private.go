package node

// This file wires private values and files, and aliases. Forgetting a person is in forget.go.

import (
	"context"
	"errors"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/private"
	"github.com/waybill-broker/waybill/internal/private/alias"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/replica"
)

// privatePart is what keeps confidential and personal data off the ledger.
type privatePart struct {
	vault   *private.Vault
	files   *replica.Files // nil on a node without replicas
	aliases *alias.Table
	erasers erasers
}

func checkAliases(cfg *config.Config) error {
	var errs []error
	for i, user := range trimmed(cfg.Ledger.Aliases) {
		if op.Actor("member/"+user).Check() != nil || alias.IsAlias(user) {
			errs = append(errs, cfg.Errorf(config.Item("ledger.aliases", i), `%q is not a user: write the login name without its member, or "*"`, user))
		}
	}
	return errors.Join(errs...)
}

// openPrivate follows the ledger's opening, and comes before the gateway's.
func (n *Node) openPrivate() (err error) {
	part := &n.private
	if n.tenure != nil {
		part.files = n.tenure.Files(private.Dir)
	}
	part.vault, err = private.Open(private.Options{
		Dir: n.cfg.Dir, Store: n.store, Ledger: n.ledger, Network: n.identity.Genesis.Network, Member: n.member, Node: n.name,
		Limit: int64(n.cfg.Limits.Private), Replicas: part.files, Log: n.log,
	})
	if err != nil {
		return err
	}
	if part.aliases, err = alias.Open(n.store); err != nil {
		return err
	}
	part.aliases.SetUsers(trimmed(n.cfg.Ledger.Aliases))
	n.onReload(func(cfg *config.Config) (func(), error) {
		return func() { part.aliases.SetUsers(trimmed(cfg.Ledger.Aliases)) }, nil
	})
	n.onStatus(func(s *Status) { s.Private = part.vault.Status() })
	n.metrics.MustRegister(metricSource(func(s scrape) {
		status := part.vault.Status()
		s.gauge("private_bytes", "Bytes of the private values and files that this node holds.", float64(status.Bytes))
		s.gauge("private_missing", "Private values and files that this member may read, and that this node lacks.", float64(status.Missing))
	}))
	return nil
}

// startPrivate comes before startMesh, so that no peer's call finds its service missing.
func (n *Node) startPrivate(b *broker.Broker) error {
	part := &n.private
	n.mesh.Handle(private.Service, func(ctx context.Context, from mesh.Node, request []byte) ([]byte, error) {
		return part.vault.Serve(ctx, from.Member, request)
	})
	n.mesh.HandleSiblings(alias.Service, part.aliases.Serve)
	peers := func(ctx context.Context, node string, request []byte) ([]byte, error) {
		return n.mesh.Call(ctx, node, private.Service, request)
	}
	n.run(func(ctx context.Context) {
		part.vault.Run(ctx, peers, func(batch *store.Batch, it *private.Item) { n.gateway.DeliverValue(b, batch, it) })
	})
	n.run(func(ctx context.Context) { part.aliases.Share(ctx, n.mesh) })
	n.startForgetting()
	return nil
}
