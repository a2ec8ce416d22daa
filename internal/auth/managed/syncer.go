package managed

// This file decides when a node exchanges records with each of its member's other nodes.

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// pullInterval is the time between two comparisons while nothing changes. Each costs a few bytes.
	pullInterval = 2 * time.Second
	// pullPause makes a run of changes travel together.
	pullPause      = 50 * time.Millisecond
	requestTimeout = 20 * time.Second
)

// Service is the name under which the network carries a Syncer's requests.
const Service = "users"

// Network reaches the other nodes of this node's member, and no others.
type Network interface {
	Siblings() []string
	// Call returns, for Service, what the node's Syncer.Answer does.
	Call(ctx context.Context, node, service string, request []byte) ([]byte, error)
}

// Syncer keeps a directory the same as those of its siblings. Changes also pass through a third node.
type Syncer struct {
	directory *Directory
	network   Network
	log       *slog.Logger

	mu       sync.Mutex
	siblings map[string]*sibling
}

// sibling has a goroutine of its own, so that one which does not answer holds up no other.
type sibling struct {
	wake     chan struct{}
	announce atomic.Bool // this node has changed since the last pull
	stop     context.CancelFunc
}

func (s *sibling) pullSoon() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// NewSyncer must be called before the directory first changes.
func NewSyncer(directory *Directory, network Network, log *slog.Logger) *Syncer {
	s := &Syncer{directory: directory, network: network, log: log, siblings: map[string]*sibling{}}
	directory.OnChange(func(Change) { s.pullFromAll(true) })
	return s
}

func (s *Syncer) pullFromAll(announce bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, other := range s.siblings {
		if announce {
			other.announce.Store(true)
		}
		other.pullSoon()
	}
}

// Answer serves a request. Answers hold the hashes of passwords, so the caller must have checked that a sibling sent it.
func (s *Syncer) Answer(ctx context.Context, request []byte) ([]byte, error) {
	answer, hasChanges, err := s.directory.answer(ctx, request)
	if hasChanges {
		s.pullFromAll(false)
	}
	return answer, err
}

// Run follows the siblings until the context ends.
func (s *Syncer) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for tick := time.Tick(pullInterval); ; {
		s.updateSiblings(ctx, &running)
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}

// updateSiblings starts and stops the siblings' goroutines, and wakes each.
func (s *Syncer) updateSiblings(ctx context.Context, running *sync.WaitGroup) {
	nodes := s.network.Siblings()
	s.mu.Lock()
	defer s.mu.Unlock()
	for node, other := range s.siblings {
		if !slices.Contains(nodes, node) {
			other.stop()
			delete(s.siblings, node)
		}
	}
	for _, node := range nodes {
		if s.siblings[node] == nil {
			ctx, stop := context.WithCancel(ctx)
			other := &sibling{wake: make(chan struct{}, 1), stop: stop}
			other.announce.Store(true)
			s.siblings[node] = other
			running.Go(func() { s.follow(ctx, node, other) })
		}
		s.siblings[node].pullSoon()
	}
}

func (s *Syncer) follow(ctx context.Context, node string, other *sibling) {
	send := func(ctx context.Context, request []byte) ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		return s.network.Call(ctx, node, Service, request)
	}
	for warned := false; ; {
		select {
		case <-other.wake:
		case <-ctx.Done():
			return
		}
		// A link that is down is reported by the mesh. The node pulls for itself once it is back.
		err := s.directory.pull(ctx, send, other.announce.Swap(false))
		unreadable := errors.Is(err, errUnreadable)
		if unreadable && !warned {
			s.log.Warn("cannot take over another node's changes; if it runs a later release, upgrade this one", "node", node, "error", err)
		}
		warned = unreadable
		select {
		case <-time.After(pullPause):
		case <-ctx.Done():
		}
	}
}
