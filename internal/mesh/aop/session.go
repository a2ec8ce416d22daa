// Package aop is Append-Only Push: the protocol by which two nodes replicate their signed logs, after Christian
// Tschudin's "Push it - update 2: a P2P protocol for Append-Only Push (AOP)". It is pure.
//
// A Session is one end of one link. Its host tells it which logs it offers and which it wants, feeds it frames and
// ticks, and asks it what to send. Nothing is polled: an entry is due as soon as it is offered, wanted and in credit.
//
// Frames may be lost, repeated or reordered. A receiver ignores a frame that is not beyond all before it, and counts
// each hole in the numbers as a loss. A sender that sees that count rise sends its whole state again and goes back to what
// was acknowledged. No timer ever repeats an entry, so a slow link carries nothing twice.
package aop

import (
	"errors"
	"fmt"

	"github.com/waybill-broker/waybill/internal/siglog"
)

// SilentTicks is how many ticks a link may go without a frame. Each end sends one at every tick.
const SilentTicks = 10

// maxQueuedControl bounds the control frames that wait and are not state. If one is dropped, the peer repeats what caused it.
const maxQueuedControl = 1024

// These errors end a session. The others are the errors of Decode, and siglog.ErrChain.
var (
	ErrSilent  = errors.New("the peer has fallen silent")
	ErrHello   = errors.New("the peer is not one of ours")
	ErrCredit  = errors.New("the peer sent more than its credit")
	ErrForeign = errors.New("the peer speaks for another key")
)

// Config configures a Session.
type Config struct {
	Network   string
	Peer      siglog.Key
	Ports     []string
	Window    uint64 // bytes of data that the peer may have on their way to our disk
	LogWindow uint64 // entries likewise, for each log
}

// Session is one end of a link. It is not safe for concurrent use. After an error, close the link.
type Session struct {
	config Config
	sender
	receiver

	helloReceived  bool // the peer's Hello has come
	helloConfirmed bool // something else has come too, so the peer has ours
	silentTicks    int

	lastSent, lastReceived uint64 // the last control frame sent, and received
	losses                 uint64 // that we have found
	peerLosses             uint64 // that the peer has reported

	helloDue, portDue, creditDue, markDue bool
	queuedControl                         []Body
}

// New starts a session. Its Hello is due.
func New(config Config) *Session {
	return &Session{
		config: config, helloDue: true, portDue: true, creditDue: true,
		sender: sender{offers: map[siglog.ID]*offer{}}, receiver: receiver{wants: map[siglog.ID]*want{}},
	}
}

// Receive takes a frame, and returns what the host must act on, or nil:
//
//   - an *Entry, *Gap or *Excerpt that continues a wanted log. Call Complete once for each, in order.
//   - a *Fork, received or found here. The log is neither wanted nor offered any more.
//   - a *Hello, *Port, *Have, *Datagram, or a *Want for a log on offer.
func (s *Session) Receive(f Frame) (Body, error) {
	s.silentTicks = 0
	if hello, ok := f.Body.(*Hello); ok {
		return s.handleHello(f.Number, hello)
	}
	if !s.helloReceived {
		return nil, nil
	}
	s.helloConfirmed = true
	if f.IsData() {
		return s.receiveData(f)
	}
	if !s.acceptNumber(f.Number) {
		return nil, nil
	}
	return s.receiveControl(f.Body), nil
}

func (s *Session) handleHello(number uint64, h *Hello) (Body, error) {
	switch {
	case h.Version != Version:
		return nil, fmt.Errorf("%w: it speaks version %d of the mesh protocol and this node %d; upgrade the older",
			ErrHello, h.Version, Version)
	case h.Network != s.config.Network:
		return nil, fmt.Errorf("%w: it is in network %q; give both nodes the same genesis file", ErrHello, h.Network)
	}
	s.acceptNumber(number)
	if s.helloReceived {
		return nil, nil
	}
	s.helloReceived = true
	return h, nil
}

// acceptNumber reports whether a control frame is newer than all before it, and counts a hole in the numbers as a
// loss.
func (s *Session) acceptNumber(number uint64) bool {
	if number <= s.lastReceived {
		return false
	}
	if number > s.lastReceived+1 {
		s.countLoss()
	}
	s.lastReceived = number
	return true
}

func (s *Session) countLoss() {
	s.losses++
	s.creditDue = true
}

func (s *Session) receiveControl(body Body) Body {
	switch b := body.(type) {
	case *Credit:
		s.limit, s.peerSeen = max(s.limit, b.Limit), b.Seen
		if b.Losses != s.peerLosses {
			s.peerLosses = b.Losses
			s.resendState()
		}
		return nil
	case *Want:
		if !s.handleWant(b) {
			return nil
		}
	case *Unwant:
		s.handleUnwant(b.Log)
		return nil
	case *Have:
		if w := s.wants[b.Log]; w != nil && b.Head.Seq > 0 { // The offer may be a new one, which knows of no Want.
			s.queueWant(w)
		}
	case *Fork:
		s.Unwant(b.Log)
		s.Withdraw(b.Log)
	}
	return body
}

// resendState queues all control frames again, and rewinds each log to its last acknowledgement, to make up for a lost
// frame.
func (s *Session) resendState() {
	s.portDue, s.creditDue = true, true
	for _, o := range inOrder(s.offers) {
		o.sent = o.acked
		s.queueHave(o)
		s.schedule(o)
	}
	for _, w := range inOrder(s.wants) {
		s.queueWant(w)
	}
}

// SetPorts replaces Config.Ports, and has the peer told.
func (s *Session) SetPorts(ports []string) { s.config.Ports, s.portDue = ports, true }

// ReportFork sends the peer the proof that a log has forked.
func (s *Session) ReportFork(f *Fork) { s.queueControl(f) }

func (s *Session) queueControl(body Body) {
	if len(s.queuedControl) < maxQueuedControl {
		s.queuedControl = append(s.queuedControl, body)
	}
}

// Tick is called about once a second.
func (s *Session) Tick() error {
	s.silentTicks++
	if s.silentTicks > SilentTicks {
		return ErrSilent
	}
	s.helloDue, s.creditDue, s.markDue = !s.helloConfirmed, true, s.offset > s.peerSeen
	s.queueChangedHaves()
	return nil
}

// ControlDue reports whether Control has anything to return.
func (s *Session) ControlDue() bool {
	return s.helloDue || s.helloReceived && (s.portDue || s.creditDue || len(s.queuedControl)+len(s.offersDue)+len(s.wantsDue) > 0)
}

// Control returns the control frames that are due. Each describes the current state, so a host that calls less often
// gets fewer.
func (s *Session) Control() [][]byte {
	var frames [][]byte
	send := func(body Body) {
		s.lastSent++
		frames = append(frames, Encode(s.lastSent, body))
	}
	if s.helloDue {
		send(&Hello{Version, s.config.Network})
	}
	s.helloDue = false
	if !s.helloReceived {
		return frames
	}
	if s.portDue && len(s.config.Ports) > 0 {
		send(&Port{s.config.Ports})
	}
	if s.creditDue {
		s.granted = s.completedOffset() + s.config.Window
		send(&Credit{Limit: s.granted, Seen: s.seen, Losses: s.losses})
	}
	for _, body := range s.queuedControl {
		send(body)
	}
	s.portDue, s.creditDue, s.queuedControl = false, false, nil
	s.sendOffers(send)
	s.sendWants(send)
	return frames
}
