// Package outbound holds what bridges and webhooks have in common. Each is a connector: a durable session of the
// broker, and a goroutine that takes the session's messages to another system.
package outbound

import (
	"context"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// Spec describes a connector.
type Spec struct {
	Name      string
	LocalUser string // whose rights its session has; "" is not restricted
	Address   string // of the other system, as operators are shown it
	// Fingerprint differs between any two specs that would work differently.
	Fingerprint   string
	Subscriptions []broker.SubscriptionSpec
	// Run does the connector's work until ctx ends. The session exists and is not attached, before and after.
	Run func(ctx context.Context, connector *Connector)
}

// Options configure NewSet.
type Options struct {
	Kind   string // "bridge" or "webhook"
	Prefix string // of the client ids of the sessions
	Broker *broker.Broker
	// Principal returns the present rights of a session, without waiting.
	Principal func(*mqtt.Client) *auth.Principal
	Log       *slog.Logger
}

// Set runs the connectors of one kind. Apply and Close must not be called at the same time.
type Set struct {
	opt Options

	mu         sync.Mutex
	connectors []*Connector // replaced, and never changed
}

// NewSet returns an empty set.
func NewSet(opt Options) *Set { return &Set{opt: opt} }

// Apply makes the connectors those of specs. One that has not changed keeps its connection, and one that has keeps its
// backlog. One that this node has refused starts again, since its user may have new rights. When Apply returns, every
// connector's session collects messages.
func (s *Set) Apply(specs []Spec) {
	old := s.current()
	connectors := make([]*Connector, len(specs))
	for i, spec := range specs {
		j := slices.IndexFunc(old, func(c *Connector) bool { return c.spec.Name == spec.Name })
		if j >= 0 && old[j].spec.Fingerprint == spec.Fingerprint && !old[j].isRefused() {
			connectors[i] = old[j]
		}
	}
	stop(slices.DeleteFunc(slices.Clone(old), func(c *Connector) bool { return slices.Contains(connectors, c) }))
	for i, spec := range specs {
		if connectors[i] == nil {
			connectors[i] = newConnector(&s.opt, spec)
			connectors[i].start()
		}
	}
	s.mu.Lock()
	s.connectors = connectors
	s.mu.Unlock()
	s.retireUnlisted(specs)
}

// retireUnlisted ends the sessions of connectors that the config does not have. One with a backlog only loses its
// subscriptions, so that a start with the wrong config loses no message that was acknowledged.
func (s *Set) retireUnlisted(specs []Spec) {
	for _, session := range s.opt.Broker.Sessions(s.opt.Prefix, "", math.MaxInt) {
		name := strings.TrimPrefix(session.Client.ID, s.opt.Prefix)
		switch {
		case slices.ContainsFunc(specs, func(spec Spec) bool { return spec.Name == name }):
		case session.Queued == 0:
			s.opt.Broker.EndSession(session.Client.ID)
		default:
			connector := newConnector(&s.opt, Spec{Name: name, LocalUser: session.Client.User})
			connector.Prepare()
			connector.Log.Warn("this is not in the config, and collects no messages; its backlog stays until it returns, "+
				"or until an admin ends its session", "backlog", session.Queued, "client", session.Client.ID)
		}
	}
}

// Close stops every connector, and keeps their sessions. Call it before the broker's Close.
func (s *Set) Close() { stop(s.current()) }

// Status describes the connectors, in the order of their specs.
func (s *Set) Status() []Status {
	statuses := []Status{}
	for _, connector := range s.current() {
		statuses = append(statuses, connector.status())
	}
	return statuses
}

func (s *Set) current() []*Connector {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.connectors
}

func stop(connectors []*Connector) {
	for _, connector := range connectors {
		connector.cancel()
	}
	for _, connector := range connectors {
		connector.running.Wait()
	}
}
