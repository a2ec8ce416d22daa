// Package outbound holds what bridges and webhooks have in common. Each is a link: a durable session of the broker,
// and a goroutine that takes the session's messages to another system.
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

// Spec describes a link.
type Spec struct {
	Name      string
	LocalUser string // whose rights its session has; "" is not restricted
	Address   string // of the other system, as operators are shown it
	// Fingerprint differs between any two specs that would work differently.
	Fingerprint   string
	Subscriptions []broker.SubscriptionSpec
	// Run does the link's work until ctx ends. The session exists and is not attached, before and after.
	Run func(ctx context.Context, link *Link)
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

// Set runs the links of one kind. Apply and Close must not be called at the same time.
type Set struct {
	opt Options

	mu    sync.Mutex
	links []*Link // replaced, and never changed
}

// NewSet returns an empty set.
func NewSet(opt Options) *Set { return &Set{opt: opt} }

// Apply makes the links those of specs. One that has not changed keeps its connection, and one that has keeps its
// backlog. When Apply returns, every link's session collects messages.
func (s *Set) Apply(specs []Spec) {
	old := s.current()
	links := make([]*Link, len(specs))
	for i, spec := range specs {
		if j := slices.IndexFunc(old, func(l *Link) bool { return l.spec.Name == spec.Name && l.spec.Fingerprint == spec.Fingerprint }); j >= 0 {
			links[i] = old[j]
		}
	}
	stop(slices.DeleteFunc(slices.Clone(old), func(l *Link) bool { return slices.Contains(links, l) }))
	for i, spec := range specs {
		if links[i] == nil {
			links[i] = newLink(&s.opt, spec)
			links[i].start()
		}
	}
	s.mu.Lock()
	s.links = links
	s.mu.Unlock()
	s.retireUnlisted(specs)
}

// retireUnlisted ends the sessions of links that the config does not have. One with a backlog only loses its
// subscriptions, so that a start with the wrong config loses no message that was acknowledged.
func (s *Set) retireUnlisted(specs []Spec) {
	for _, session := range s.opt.Broker.Sessions(s.opt.Prefix, "", math.MaxInt) {
		name := strings.TrimPrefix(session.Client.ID, s.opt.Prefix)
		switch {
		case slices.ContainsFunc(specs, func(spec Spec) bool { return spec.Name == name }):
		case session.Queued == 0:
			s.opt.Broker.EndSession(session.Client.ID)
		default:
			link := newLink(&s.opt, Spec{Name: name, LocalUser: session.Client.User})
			link.Prepare()
			link.Log.Warn("this is not in the config, and collects no messages; its backlog stays until it returns, "+
				"or until an admin ends its session", "backlog", session.Queued, "client", session.Client.ID)
		}
	}
}

// Close stops every link, and keeps their sessions. Call it before the broker's Close.
func (s *Set) Close() { stop(s.current()) }

// Status describes the links, in the order of their specs.
func (s *Set) Status() []Status {
	statuses := []Status{}
	for _, link := range s.current() {
		statuses = append(statuses, link.status())
	}
	return statuses
}

func (s *Set) current() []*Link {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.links
}

func stop(links []*Link) {
	for _, link := range links {
		link.cancel()
	}
	for _, link := range links {
		link.running.Wait()
	}
}
