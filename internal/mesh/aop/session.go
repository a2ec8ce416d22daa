// Package aop is Append-Only Push: the protocol by which two nodes level out their signed logs, after Christian
// Tschudin's "Push it - update 2: a P2P protocol for Append-Only Push (AOP)". It is pure.
//
// A Session is one end of one link. Its host tells it which logs it offers and which it wants, feeds it frames and
// ticks, and asks it what to send. Nothing is polled: an entry is due as soon as it is offered, wanted and in credit.
//
// Frames may be lost, repeated or reordered. A receiver ignores a frame that is not beyond all before it, and counts
// each hole in the numbers as a loss. A sender that sees that count rise states everything anew and goes back to what
// was acknowledged. No timer ever repeats an entry, so a slow link carries nothing twice.
package aop

import (
	"errors"
	"fmt"

	"github.com/waybill-broker/waybill/internal/siglog"
)

// SilentTicks is how many ticks a link may go without a frame. Each end sends one at every tick.
const SilentTicks = 10

// maxRemarks bounds the control frames that wait and are not state. What is dropped is provoked again.
const maxRemarks = 1024

// Why a session ends. The others are the errors of Decode, and siglog.ErrChain.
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
	giver
	taker

	greeted  bool // the peer's Hello has come
	answered bool // something else has come too, so the peer has ours
	silent   int

	serial, heard uint64 // the last control frame sent, and received
	losses        uint64 // that we have found
	peerLosses    uint64 // that the peer has reported

	helloDue, portDue, creditDue, markDue bool
	remarks                               []Body
}

// New starts a session. Its Hello is due.
func New(config Config) *Session {
	return &Session{
		config: config, helloDue: true, portDue: true, creditDue: true,
		giver: giver{offers: map[siglog.ID]*offer{}}, taker: taker{wants: map[siglog.ID]*want{}},
	}
}

// Receive takes a frame, and returns what the host must act on, or nil:
//
//   - an *Entry, *Gap or *Excerpt that continues a wanted log. Call Settle once for each, in order.
//   - a *Fork, received or found here. The log is neither wanted nor offered any more.
//   - a *Hello, *Port, *Have, *Note, or a *Want for a log on offer.
func (s *Session) Receive(f Frame) (Body, error) {
	s.silent = 0
	if hello, ok := f.Body.(*Hello); ok {
		return s.greet(f.Number, hello)
	}
	if !s.greeted {
		return nil, nil
	}
	s.answered = true
	if f.IsData() {
		return s.receiveData(f)
	}
	if !s.inTurn(f.Number) {
		return nil, nil
	}
	return s.receiveControl(f.Body), nil
}

func (s *Session) greet(number uint64, h *Hello) (Body, error) {
	switch {
	case h.Version != Version:
		return nil, fmt.Errorf("%w: it speaks version %d of the mesh protocol and this node %d; upgrade the older",
			ErrHello, h.Version, Version)
	case h.Network != s.config.Network:
		return nil, fmt.Errorf("%w: it is in network %q; give both nodes the same genesis file", ErrHello, h.Network)
	}
	if s.inTurn(number); s.greeted {
		return nil, nil
	}
	s.greeted = true
	return h, nil
}

func (s *Session) inTurn(number uint64) bool {
	if number <= s.heard {
		return false
	}
	if number > s.heard+1 {
		s.noteLoss()
	}
	s.heard = number
	return true
}

func (s *Session) noteLoss() {
	s.losses++
	s.creditDue = true
}

func (s *Session) receiveControl(body Body) Body {
	switch b := body.(type) {
	case *Credit:
		s.limit, s.peerSeen = max(s.limit, b.Limit), b.Seen
		if b.Losses != s.peerLosses {
			s.peerLosses = b.Losses
			s.restate()
		}
		return nil
	case *Want:
		if !s.wanted(b) {
			return nil
		}
	case *Unwant:
		s.unwanted(b.Log)
		return nil
	case *Have:
		if w := s.wants[b.Log]; w != nil && b.Head.Seq > 0 { // The offer may be a new one, which knows of no Want.
			s.stateWant(w)
		}
	case *Fork:
		s.Unwant(b.Log)
		s.Withdraw(b.Log)
	}
	return body
}

// restate makes up for any frame that the peer may have missed.
func (s *Session) restate() {
	s.portDue, s.creditDue = true, true
	for _, o := range inOrder(s.offers) {
		o.sent = o.acked
		s.stateOffer(o)
		s.schedule(o)
	}
	for _, w := range inOrder(s.wants) {
		s.stateWant(w)
	}
}

// Accuse sends the peer the proof that a log has forked.
func (s *Session) Accuse(f *Fork) { s.remark(f) }

func (s *Session) remark(body Body) {
	if len(s.remarks) < maxRemarks {
		s.remarks = append(s.remarks, body)
	}
}

// Tick is called about once a second.
func (s *Session) Tick() error {
	if s.silent++; s.silent > SilentTicks {
		return ErrSilent
	}
	s.helloDue, s.creditDue, s.markDue = !s.answered, true, s.offset > s.peerSeen
	for _, o := range s.offersMoved {
		if o.moved {
			s.stateOffer(o)
		}
	}
	s.offersMoved = nil
	return nil
}

// ControlDue reports whether Control has anything to return.
func (s *Session) ControlDue() bool {
	return s.helloDue || s.greeted && (s.portDue || s.creditDue || len(s.remarks)+len(s.offersDue)+len(s.wantsDue) > 0)
}

// Control returns the control frames that are due. Each states things as they are now, so a host that is slow to
// call gets fewer.
func (s *Session) Control() [][]byte {
	var frames [][]byte
	send := func(body Body) {
		s.serial++
		frames = append(frames, Encode(s.serial, body))
	}
	if s.helloDue {
		send(&Hello{Version, s.config.Network})
	}
	if s.helloDue = false; !s.greeted {
		return frames
	}
	if s.portDue && len(s.config.Ports) > 0 {
		send(&Port{s.config.Ports})
	}
	if s.creditDue {
		s.granted = s.settled() + s.config.Window
		send(&Credit{Limit: s.granted, Seen: s.seen, Losses: s.losses})
	}
	for _, body := range s.remarks {
		send(body)
	}
	s.portDue, s.creditDue, s.remarks = false, false, nil
	s.sendOffers(send)
	s.sendWants(send)
	return frames
}
