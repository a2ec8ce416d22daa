// Package ngsi serves NGSI-v2, the API of FIWARE's Orion, over the store of internal/entity. It also ties tenants to
// the rest of the node: one may publish its entities on MQTT topics or mirror them from there, and the tenant
// "ledger" shows the ledger's assets.
//
// The right to read or write an entity is that to the MQTT topic $ngsi/TENANT/TYPE/ID.
package ngsi

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/entity"
	"github.com/waybill-broker/waybill/internal/entity/deliver"
	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/gateway"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi/wire"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/sys/clock"
)

// Tenant ties a tenant to MQTT topics. At most one of its fields is set.
type Tenant struct {
	Publish string // each entity is retained on a topic under this prefix
	Mirror  string // the entities are read-only, and come from such topics
}

// Options configure Start.
type Options struct {
	Store   *store.Store
	Broker  *broker.Broker
	Assets  *gateway.Service // nil leaves the ledger's tenant empty
	Ledger  Ledger
	Network string // the id of the ledger's network
	Clock   *clock.Clock
	Log     *slog.Logger // nil discards

	Version    string // Waybill's
	Targets    deliver.Targets
	Tenants    map[string]Tenant
	MaxBytes   int64 // see entity.Options
	QueueBytes int64
	// Principal gives the present rights of the owner of a subscription or a registration, or nil if the owner can no
	// longer log in.
	Principal func(*entity.Document) *auth.Principal
}

// Server answers the requests of NGSI clients.
type Server struct {
	opt       Options
	entities  *entity.Store
	sender    *deliver.Sender
	providers atomic.Pointer[http.Client] // replaced with the targets, so that no connection outlives them
	assets    *assetTenant
	started   time.Time
	buffers   sync.Pool  // of *[]byte, for bodies
	patching  sync.Mutex // held from reading a subscription to storing its patched form

	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Start reads the stored entities, and starts to send notifications and to follow the tenants' sources.
func Start(opt Options) (*Server, error) {
	opt.Log = cmp.Or(opt.Log, slog.New(slog.DiscardHandler))
	s := &Server{opt: opt, sender: deliver.NewSender(opt.Targets), started: time.Now()}
	s.buffers.New = func() any { return new([]byte) }
	s.providers.Store(newProviderClient(opt.Targets))
	var err error
	s.entities, err = entity.Open(entity.Options{
		Store: opt.Store, Broker: &brokerLink{broker: opt.Broker}, Sender: s.sender, Clock: opt.Clock, Log: opt.Log,
		MaxBytes: opt.MaxBytes, QueueBytes: opt.QueueBytes, Message: s.messageOfChange,
		MayRead:             func(d *entity.Document, key model.Key) bool { return s.ownerMay(mayRead, d, key) },
		CompileSubscription: wire.CompileSubscription, CompileRegistration: wire.CompileRegistration,
	})
	if err != nil {
		return nil, err
	}
	var ctx context.Context
	ctx, s.cancel = context.WithCancel(context.Background())
	s.assets = newAssetTenant(s)
	s.running.Go(func() { s.assets.follow(ctx) })
	s.startTenants(ctx)
	return s, nil
}

// Close stops all that Start has started. Call it before the broker's Close.
func (s *Server) Close() {
	s.cancel()
	s.running.Wait()
	s.entities.Close()
	s.sender.Close()
	s.providers.Load().CloseIdleConnections()
}

// SetTargets replaces the addresses that notifications and forwarded requests may go to.
func (s *Server) SetTargets(targets deliver.Targets) {
	s.sender.SetTargets(targets)
	s.providers.Swap(newProviderClient(targets)).CloseIdleConnections()
}

// Stats counts the entities, subscriptions and notifications.
func (s *Server) Stats() entity.Stats { return s.entities.Stats() }

// Serve answers a request of a caller who has logged in. If it refuses the caller for lack of rights, it returns why.
func (s *Server) Serve(w http.ResponseWriter, r *http.Request, who *auth.Principal) (denied error) {
	req := s.newRequest(w, r, who)
	defer req.release()
	w.Header()[wire.CorrelatorHeader] = []string{req.correlator}
	err := req.dispatch()
	if err == nil {
		return nil
	}
	refusal := req.errorOf(cmp.Or(req.waitForWrites(), err)) // A part of a batch may have been applied.
	writeError(w, refusal)
	if refusal.Name == wire.Forbidden {
		return refusal
	}
	return nil
}

// Refuse answers a request that does not get as far as Serve, such as one whose login fails.
func (s *Server) Refuse(w http.ResponseWriter, status int, detail string) { refuse(w, status, detail) }

// Unavailable stands in for the Server on a node that serves no entities, and is the reason that it gives.
type Unavailable string

// Serve answers with status 503.
func (u Unavailable) Serve(w http.ResponseWriter, _ *http.Request, _ *auth.Principal) (denied error) {
	refuse(w, http.StatusServiceUnavailable, string(u))
	return nil
}

// Refuse is Server.Refuse.
func (Unavailable) Refuse(w http.ResponseWriter, status int, detail string) {
	refuse(w, status, detail)
}

func refuse(w http.ResponseWriter, status int, detail string) {
	name := map[int]wire.Name{
		http.StatusUnauthorized: wire.Unauthorized, http.StatusForbidden: wire.Forbidden, http.StatusTooManyRequests: wire.TooManyRequests,
	}[status]
	writeError(w, wire.Errorf(cmp.Or(name, wire.ServiceUnavailable), "%s", detail))
}

// ListEntities answers as GET /v2/entities does, but for the tenant in the parameter "tenant", and without asking
// providers. It returns an error, which is a *wire.Error, in place of writing it.
func (s *Server) ListEntities(w http.ResponseWriter, r *http.Request, who *auth.Principal) error {
	req := s.newRequest(w, r, who)
	defer req.release()
	err := req.parseParameters()
	if err == nil {
		req.options |= optionSkipForwarding
		req.tenant, err = wire.ParseTenant(req.parameter("tenant"))
	}
	if err == nil {
		err = req.listEntities()
	}
	if err != nil {
		return req.errorOf(err)
	}
	return nil
}

// checkTarget refuses the address of a receiver or a provider that the node would not dial. address is empty if it is
// not known yet.
func (s *Server) checkTarget(ctx context.Context, address string) error {
	switch targets := s.sender.Targets(); {
	case address != "":
		return targets.Check(ctx, address)
	case len(targets) == 0:
		return fmt.Errorf("whatever address the url stands for is %w", deliver.ErrNotAllowed)
	default:
		return nil
	}
}
