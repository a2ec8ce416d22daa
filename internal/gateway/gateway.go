// Package gateway is the ledger's door for MQTT clients. It takes ops from $asset/ID/OP, and relays what the ledger
// made of them to $asset/ID/events, $asset/ID/state, $inbox, $service and $reply.
//
// Nothing is pushed from consensus. The relay and every replay read the ledger's log by cursor, so a slow subscriber
// delays only itself.
package gateway

import (
	"context"
	"log/slog"
	"sync"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// Options configure New.
type Options struct {
	Store  *store.Store // the broker's
	Broker *broker.Broker
	Ledger *ledger.Ledger
	// Rights and Admin are called under the store's lock. Rights may return nil, which allows everything.
	Rights func(*mqtt.Client) mqtt.Rights
	Admin  func(*mqtt.Client) bool
	Log    *slog.Logger
}

// Gateway joins one node's broker to its ledger. Give the broker its Handlers, and the Gateway itself as a Watcher.
type Gateway struct {
	Options
	network string

	// The store's lock guards these three.
	relayed   position
	listeners listeners
	journal   mqtt.Gauge // full from when an op finds the journal crowded until the next results

	progress progress
}

// New reads how far the relay had got.
func New(opt Options) (*Gateway, error) {
	g := &Gateway{Options: opt, network: opt.Ledger.Identity().Genesis.Network, listeners: newListeners()}
	g.journal.Limit = 1
	var err error
	if g.relayed, err = loadPosition(opt.Store, g.network); err != nil {
		return nil, err
	}
	g.progress.advance(g.relayed.seq)
	return g, nil
}

// Handlers are the broker's handlers for the ledger's topics.
func (g *Gateway) Handlers() map[string]broker.Handler {
	return map[string]broker.Handler{assetRoot: handler{g}, inboxRoot: handler{g}, serviceRoot: handler{g}}
}

// Run relays until ctx ends. The broker must have started, and neither it nor the ledger may close meanwhile.
func (g *Gateway) Run(ctx context.Context) {
	var rotating sync.WaitGroup
	defer rotating.Wait()
	rotating.Go(func() { g.rotateOffers(ctx) })
	g.relay(ctx, g.relayed) // Only the relay writes g.relayed.
}

// handler is the Gateway as a broker.Handler.
type handler struct{ *Gateway }
