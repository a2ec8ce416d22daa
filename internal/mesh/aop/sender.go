package aop

// This file holds the half of a session that sends logs to the peer.

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/waybill-broker/waybill/internal/siglog"
)

type sender struct {
	offers        map[siglog.ID]*offer
	offersDue     []*offer // whose Have is due
	offersChanged []*offer // whose Have is due at the next tick
	sendQueue     []*offer // that may have entries to send, in turn

	offset   uint64 // of the next data frame
	limit    uint64 // the peer's last Credit
	peerSeen uint64
}

type offer struct {
	have      Have
	changed   bool // since the last Have
	due       bool // in offersDue
	scheduled bool // in sendQueue

	wanted      bool
	round       uint64
	acked, sent uint64 // acked <= sent
	limit       uint64 // the last entry in credit
}

func (o *offer) sendable() bool { return o.wanted && o.sent < min(o.have.Head.Seq, o.limit) }

// Offer says what is held of a log that the peer may have. All of it must be on disk. Call it again when that changes.
func (s *Session) Offer(id siglog.ID, base uint64, head siglog.Seal) {
	o := s.offers[id]
	if head.Seq == 0 || o != nil && o.have.Base == base && o.have.Head.Seq == head.Seq {
		return
	}
	if o == nil {
		s.queueChangedHaves() // A peer moves on to a new epoch as soon as it believes that it has all of the old one.
		o = &offer{}
		s.offers[id] = o
	}
	o.have = Have{id, base, head}
	if !o.wanted {
		s.queueHave(o)
	} else if !o.changed { // The entries say it sooner.
		o.changed = true
		s.offersChanged = append(s.offersChanged, o)
	}
	s.schedule(o)
}

// Withdraw ends an offer. Nothing more of the log is sent.
func (s *Session) Withdraw(id siglog.ID) {
	if o := s.offers[id]; o != nil {
		o.wanted = false
		delete(s.offers, id)
		s.queueControl(&Have{Log: id})
	}
}

func (s *Session) handleWant(w *Want) bool {
	o := s.offers[w.Log]
	if o == nil {
		return false
	}
	if !o.wanted || o.round != w.Round {
		o.wanted, o.round, o.sent = true, w.Round, w.Seq
	}
	o.acked, o.sent, o.limit = w.Seq, max(o.sent, w.Seq), w.Seq+w.Credit
	s.schedule(o)
	return true
}

func (s *Session) handleUnwant(id siglog.ID) {
	if o := s.offers[id]; o != nil {
		o.wanted = false
	}
}

func (s *Session) queueHave(o *offer) {
	if !o.due {
		o.due = true
		s.offersDue = append(s.offersDue, o)
	}
}

func (s *Session) queueChangedHaves() {
	for _, o := range s.offersChanged {
		if o.changed {
			s.queueHave(o)
		}
	}
	s.offersChanged = nil
}

func (s *Session) sendOffers(send func(Body)) {
	for _, o := range s.offersDue {
		o.due, o.changed = false, false
		if s.offers[o.have.Log] == o {
			send(&o.have)
		}
	}
	s.offersDue = nil
}

func (s *Session) schedule(o *offer) {
	if !o.scheduled && o.sendable() {
		o.scheduled = true
		s.sendQueue = append(s.sendQueue, o)
	}
}

// Request asks the host for up to so many entries of a log, or for the gap if it has trimmed the first of them.
type Request struct {
	Log     siglog.ID
	After   uint64
	Entries int
}

// HasCredit reports whether the link takes another data frame.
func (s *Session) HasCredit() bool { return s.offset < s.limit }

// DataDue reports whether Next or Mark may have anything to return.
func (s *Session) DataDue() bool { return s.markDue || len(s.sendQueue) > 0 && s.HasCredit() }

// Next says what to read and Push. The logs take turns.
func (s *Session) Next() (Request, bool) {
	for len(s.sendQueue) > 0 && s.HasCredit() {
		o := s.sendQueue[0]
		s.sendQueue, o.scheduled = s.sendQueue[1:], false
		s.schedule(o)
		if o.scheduled {
			return Request{o.have.Log, o.sent, int(min(min(o.have.Head.Seq, o.limit)-o.sent, 1<<20))}, true
		}
	}
	return Request{}, false
}

// Push turns an *Entry, *Gap, *Excerpt or *Datagram into a data frame. It returns nil if that is out of credit, or no
// longer next. Data frames must be sent in the order in which they were made.
func (s *Session) Push(body Body) []byte {
	if !s.HasCredit() {
		return nil
	}
	if id, seal := positionOf(body); seal != nil {
		o := s.offers[id]
		_, skips := body.(*Gap)
		if o == nil || !o.sendable() || seal.Seq <= o.sent || !skips && seal.Seq != o.sent+1 {
			return nil
		}
		o.sent = seal.Seq
	}
	frame := Encode(s.offset, body)
	s.offset += uint64(len(frame))
	return frame
}

// Mark returns a data frame that is due after a tick, or nil.
func (s *Session) Mark() []byte {
	if !s.markDue {
		return nil
	}
	s.markDue = false
	return Encode(s.offset, &mark{})
}

// positionOf returns the log that a body continues, and the seal at which it leaves it. The seal is nil for other bodies.
func positionOf(body Body) (siglog.ID, *siglog.Seal) {
	switch b := body.(type) {
	case *Entry:
		return b.Log, &b.Entry.Seal
	case *Gap:
		return b.Log, &b.Gap.Last
	case *Excerpt:
		return b.Log, &b.Seal
	}
	return siglog.ID{}, nil
}

// inOrder keeps the order of a map from showing in the frames.
func inOrder[V any](logs map[siglog.ID]V) []V {
	ids := slices.SortedFunc(maps.Keys(logs), func(a, b siglog.ID) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Epoch, b.Epoch), bytes.Compare(a.Producer[:], b.Producer[:]))
	})
	values := make([]V, len(ids))
	for i, id := range ids {
		values[i] = logs[id]
	}
	return values
}
