// Package gateway gives clients access to the ledger.
//
// Service is the one place that checks who may submit an op or read an asset, whatever the protocol. Gateway adapts
// it to MQTT: it accepts ops on $asset/ID/OP, and relays what the ledger commits to $asset/ID/events, $asset/ID/state,
// $inbox, $service and $reply. The broker checks each of those deliveries against the same topics that Service uses.
//
// Consensus pushes nothing. The relay and every replay read the ledger's log from a cursor, so a slow subscriber
// delays only itself.
package gateway

import (
	"context"
	"log/slog"
	"sync"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/private"
	"github.com/waybill-broker/waybill/internal/private/alias"
	"github.com/waybill-broker/waybill/internal/store"
)

// Options configure New.
type Options struct {
	Store   *store.Store // the broker's store
	Ledger  *ledger.Ledger
	Vault   *private.Vault
	Aliases *alias.Table
	Log     *slog.Logger
}

// Gateway connects one node's broker to its ledger. Register its Handlers with the broker, and the Gateway itself as
// a broker.SubscriptionWatcher.
type Gateway struct {
	Options
	service *Service
	network string
	broker  *broker.Broker // from Run on

	// The store's lock guards these three fields.
	relayed             relayPosition
	subscribers         subscribers
	journalBackpressure mqtt.Backpressure // full from when an op finds the journal over half full until the next outcomes

	progress relayProgress
}

// New returns a gateway whose relay resumes from its stored position.
func New(opt Options) (*Gateway, error) {
	service := &Service{ledger: opt.Ledger, vault: opt.Vault, aliases: opt.Aliases, member: opt.Ledger.Identity().Card.Member}
	g := &Gateway{Options: opt, service: service, network: service.NetworkID(), subscribers: newSubscribers()}
	g.journalBackpressure.Limit = 1
	var err error
	if g.relayed, err = loadRelayPosition(opt.Store, g.network); err != nil {
		return nil, err
	}
	g.progress.advance(g.relayed.seq)
	return g, nil
}

// Service returns the asset service, for the adapters of other protocols.
func (g *Gateway) Service() *Service { return g.service }

// Handlers returns the broker's handlers for the ledger's topics, by their first level.
func (g *Gateway) Handlers() map[string]broker.Handler {
	return map[string]broker.Handler{assetRoot: handler{g}, inboxRoot: handler{g}, serviceRoot: handler{g}}
}

// Run relays until ctx ends. Neither the broker nor the ledger may close before Run returns.
func (g *Gateway) Run(ctx context.Context, b *broker.Broker) {
	g.broker = b
	var rotation sync.WaitGroup
	defer rotation.Wait()
	rotation.Go(func() { g.rotateOffers(ctx) })
	g.relay(ctx, g.relayed) // Only the relay writes g.relayed, so it may read it without the lock.
}

// handler implements broker.Handler.
type handler struct{ *Gateway }
