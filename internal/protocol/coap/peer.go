package coap

// This file follows a peer from its first message to its end.

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// sweepsWhileIdle is how often a peer is looked at within Timing.Idle.
const sweepsWhileIdle = 10

// peer is one address on a UDP listener, or one DTLS connection.
type peer struct {
	server *Server
	info   mqtt.ConnInfo
	write  output
	secure bool // DTLS, whose handshake has verified the address

	ctx      context.Context
	cancel   context.CancelCauseFunc // see end
	requests sync.WaitGroup          // the goroutines that handle requests, or verify a move
	senders  sync.WaitGroup          // those that send notifications

	admitted bool // it counts as a connection; only its UDP listener uses this

	mu            sync.Mutex
	release       func() // gives back its place among the connections, or among the unverified peers
	finished      bool
	timer         *time.Timer
	lastHeard     time.Time
	verifiedUntil time.Time
	clients       map[credentials]*client
	exchanges     exchanges
	inbox         []*incoming
	working       bool // a goroutine is emptying the inbox
	unanswered    int
	ids           messageIDs
	awaited       map[uint16]chan<- bool // by the id of a confirmable message; true is an acknowledgement, false a reset
	recent        []sentNotification     // the last that were not confirmable
	moving        bool                   // the new address of its DTLS connection is being verified
	strayAnswers  int                    // see maxStrayAnswers
}

// newPeer returns nil if the server is closing. onEnd is called last of all.
func (s *Server) newPeer(info mqtt.ConnInfo, write output, secure bool, onEnd func(*peer)) *peer {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing.Load() {
		return nil
	}
	p := &peer{
		server: s, info: info, write: write, secure: secure, lastHeard: time.Now(), release: func() {},
		clients: map[credentials]*client{}, awaited: map[uint16]chan<- bool{}, ids: messageIDs{first: uint16(rand.Uint32())},
	}
	p.ctx, p.cancel = context.WithCancelCause(s.ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = time.AfterFunc(min(s.ConnectTimeout, s.Timing.Idle/sweepsWhileIdle), p.sweep)
	s.peers.Add(1)
	s.peerCount.Add(1)
	context.AfterFunc(p.ctx, func() {
		defer s.peers.Done()
		p.finish()
		onEnd(p)
		s.peerCount.Add(-1)
	})
	return p
}

// hold gives the peer a new place, and frees its earlier one.
func (p *peer) hold(release func()) {
	p.mu.Lock()
	if !p.finished {
		p.release, release = release, p.release
	}
	p.mu.Unlock()
	release()
}

// touch notes that the peer has been heard. It reports false if the peer has ended.
func (p *peer) touch() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastHeard = time.Now()
	return p.ctx.Err() == nil
}

// verify notes that request id has returned the Echo value that an earlier one was given. The new request stands for
// the earlier one, so a late copy of that must not be carried out.
func (p *peer) verify(earlier challenged, id uint16) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.verifiedUntil = time.Now().Add(verifiedLifetime)
	if earlier.id != id && p.ctx.Err() == nil {
		p.exchanges.block(earlier, &p.server.verified)
	}
}

// isVerified needs the lock.
func (p *peer) isVerified() bool { return p.secure || time.Now().Before(p.verifiedUntil) }

// sweep drops what has run out, has a silent observer pinged, and ends a peer that has nothing left to keep.
func (p *peer) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return
	}
	s, now := p.server, time.Now()
	silence, observes := now.Sub(p.lastHeard), false
	p.exchanges.expire(now)
	for _, c := range p.clients {
		c.expireTransfers(now)
		if len(c.observations) > 0 {
			observes = true
			if silence >= s.Timing.Idle {
				c.pingDue = true
				c.wakeSender()
			}
		}
	}
	if !observes && p.unanswered == 0 && silence >= p.idleTimeout() {
		p.end(&mqtt.Refusal{Cause: mqtt.CauseTimeout})
		return
	}
	p.timer.Reset(s.Timing.Idle / sweepsWhileIdle)
}

// idleTimeout is the silence after which a peer that observes nothing ends. It needs the lock.
func (p *peer) idleTimeout() time.Duration {
	hasLogin := len(p.clients) > 0 || p.info.Certificate != nil || p.info.PreSharedKey != nil
	switch timing := p.server.Timing; {
	case hasLogin && p.secure:
		return timing.SecureIdle
	case hasLogin || p.exchanges.remembersAnswers():
		return timing.Idle
	default:
		return p.server.ConnectTimeout
	}
}

// end has the peer finished on a goroutine of its own. It does not wait, and may be called with the lock or without.
func (p *peer) end(why *mqtt.Refusal) { p.cancel(why) }

func (p *peer) finish() {
	p.mu.Lock() // Whoever takes it next finds that the context has ended, and starts no request.
	p.timer.Stop()
	p.mu.Unlock()
	p.requests.Wait()

	var attachments []*broker.Attachment
	p.mu.Lock()
	for _, c := range p.clients {
		attachments = append(attachments, c.attachment)
	}
	p.mu.Unlock()
	why, _ := errors.AsType[*mqtt.Refusal](context.Cause(p.ctx))
	for _, attachment := range attachments {
		p.server.Broker.Update(func(tx *broker.Txn) { attachment.Close(tx, why) })
	}
	p.senders.Wait()

	p.mu.Lock()
	p.exchanges.clear()
	p.finished = true
	release := p.release
	p.mu.Unlock()
	release()
}
