package aop

// This file holds the half of a session that receives logs from the peer.

import (
	"fmt"

	"github.com/waybill-broker/waybill/internal/siglog"
)

type receiver struct {
	wants    map[siglog.ID]*want
	wantsDue []*want
	rounds   uint64
	inFlight []inFlight // in order of arrival
	seen     uint64     // the end of the last data frame
	granted  uint64     // the limit in our last Credit
}

type want struct {
	log    siglog.ID
	round  uint64
	head   siglog.Seal     // the last that was given to the host
	stored siglog.Position // the last that the host has on disk
	due    bool            // in wantsDue
}

// inFlight is a frame that has been passed to the host, which has not stored it yet.
type inFlight struct {
	offset   uint64
	want     *want
	position siglog.Position
}

// Want asks for a log after head, which must be on disk. A zero head asks from the start.
func (s *Session) Want(id siglog.ID, head siglog.Seal) {
	s.rounds++
	w := &want{log: id, round: s.rounds, head: head, stored: head.Position}
	s.wants[id] = w
	s.queueWant(w)
}

// Wants reports whether the log is currently requested.
func (s *Session) Wants(id siglog.ID) bool { return s.wants[id] != nil }

// Unwant ends a Want. What arrives of the log from now on is ignored.
func (s *Session) Unwant(id siglog.ID) {
	if s.Wants(id) {
		delete(s.wants, id)
		s.queueControl(&Unwant{id})
	}
}

// Complete frees the credit of the oldest frame that Receive returned to be stored. If the frame is on disk, it is
// acknowledged. If the host did not accept it, the Want ends.
func (s *Session) Complete(stored bool) {
	oldest := s.inFlight[0]
	s.inFlight = s.inFlight[1:]
	s.checkCredit()
	switch {
	case s.wants[oldest.want.log] != oldest.want:
	case stored:
		oldest.want.stored = oldest.position
		s.queueWant(oldest.want)
	default:
		s.Unwant(oldest.want.log)
	}
}

// completedOffset is the offset before which no data frame holds any of our memory.
func (s *Session) completedOffset() uint64 {
	if len(s.inFlight) > 0 {
		return s.inFlight[0].offset
	}
	return s.seen
}

func (s *Session) checkCredit() {
	if s.completedOffset()+s.config.Window >= s.granted+s.config.Window/4 {
		s.creditDue = true
	}
}

func (s *Session) queueWant(w *want) {
	if !w.due {
		w.due = true
		s.wantsDue = append(s.wantsDue, w)
	}
}

func (s *Session) sendWants(send func(Body)) {
	for _, w := range s.wantsDue {
		w.due = false
		if s.wants[w.log] == w {
			send(&Want{Log: w.log, Round: w.round, Seq: w.stored.Seq, Hash: w.stored.Hash, Credit: s.config.LogWindow})
		}
	}
	s.wantsDue = nil
}

func (s *Session) receiveData(f Frame) (Body, error) {
	if f.Number < s.seen {
		return nil, nil
	}
	if f.Number > s.seen {
		s.countLoss()
	}
	defer s.checkCredit()
	if _, ok := f.Body.(*mark); ok {
		s.seen = f.Number
		return nil, nil
	}
	if f.Number >= s.granted {
		return nil, fmt.Errorf("%w: a frame starts at byte %d, and the link's credit ends at %d", ErrCredit, f.Number, s.granted)
	}
	s.seen = f.Number + uint64(f.Size)
	if id, seal := positionOf(f.Body); seal != nil {
		return s.continueLog(f, id, seal)
	}
	return f.Body, nil
}

func (s *Session) continueLog(f Frame, id siglog.ID, seal *siglog.Seal) (Body, error) {
	w := s.wants[id]
	if w == nil {
		s.queueControl(&Unwant{id})
		return nil, nil
	}
	if proof := siglog.FindFork(w.head, *seal); proof != nil {
		fork := &Fork{id, proof}
		s.Unwant(id)
		s.Withdraw(id)
		s.ReportFork(fork)
		return fork, nil
	}
	if _, skips := f.Body.(*Gap); seal.Seq <= w.head.Seq || !skips && seal.Seq > w.head.Seq+1 {
		return nil, nil // A repeat, or one behind a loss that has been counted.
	}
	if err := s.checkNext(w, f.Body); err != nil {
		return nil, fmt.Errorf("entry %d of %q: %w", seal.Seq, id.Name, err)
	}
	w.head = *seal
	s.inFlight = append(s.inFlight, inFlight{f.Number, w, seal.Position})
	return f.Body, nil
}

func (s *Session) checkNext(w *want, body Body) error {
	if w.head.Seq >= w.stored.Seq+s.config.LogWindow { // A gap counts as the entries that it stands for.
		return ErrCredit
	}
	switch b := body.(type) {
	case *Entry:
		return b.Entry.Follows(w.head.Position)
	case *Gap:
		if b.Gap.By != s.config.Peer {
			return ErrForeign
		}
	case *Excerpt:
		if b.Seal.Prev != w.head.Hash {
			return siglog.ErrChain
		}
	}
	return nil
}
