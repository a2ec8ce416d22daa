package geopolicy

// This file keeps the location of each session, and lets it go stale.

import (
	"cmp"
	"container/list"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/broker/locate"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/broker/txn"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// tracking is made for a session when it first has a location or a device.
type tracking struct {
	age     *list.Element // in Policy.byAge
	devices *locate.Devices
	// The last location that the client gave for itself, and when.
	ownPlace   *geo.Place
	ownLocated mqtt.Millis
}

func (p *Policy) track(s *session.Session) *tracking {
	t := p.tracked[s]
	if t == nil {
		t = new(tracking)
		p.tracked[s] = t
	}
	return t
}

// locateSender sets m.Place, and moves the device that the topic names, or else the client, to where the message says
// that it is. A will moves nobody. The error is that of a position in the payload that cannot be used. It costs the
// device its location but not its message, which others may depend on.
func (p *Policy) locateSender(tx *txn.Txn, s *session.Session, m *mqtt.Message) (err error) {
	given, inPayload := m.Place != nil, false
	if !given {
		m.Place, inPayload, err = p.Rules.Locate(p.Atlas, m.Topic, m.Payload)
	}
	if s == nil {
		return err
	}
	p.forgetStaleDevices(tx, s)
	subject := p.Rules.Subject(m.Topic)
	if !given && !inPayload {
		m.Place = p.devicesOf(s).Origin(subject, s.Place)
		return err
	}
	if !s.Online() {
		return err
	}
	if given || subject.Device == "" { // With a prefix or a property, a client also says where it is itself.
		p.Move(tx, s, m.Place)
	}
	if subject.Certain() || inPayload && subject.Device != "" {
		if known := p.devicesOf(s).Find(subject); known != nil {
			subject.Device = known.Name
		}
		p.moveDevice(tx, s, subject.Device, m.Topic, m.Place)
	}
	return err
}

// Move gives a session the location that its client gave for itself, or with nil takes it away.
func (p *Policy) Move(tx *txn.Txn, s *session.Session, to *geo.Place) {
	t := p.track(s)
	t.ownPlace, t.ownLocated = to, tx.Now
	p.setLocation(tx, s, to)
}

func (p *Policy) setLocation(tx *txn.Txn, s *session.Session, to *geo.Place) {
	from, moved := s.Place, !s.Place.Equal(to)
	if !moved && (to == nil || p.LocationTTL == 0) {
		return
	}
	s.Located = tx.Now
	if moved {
		s.Place = to
	}
	p.updateAge(s, tx.Now)
	if s.Saved() {
		s.Save(tx.Batch)
	}
	if moved {
		p.onMove(tx, s, from)
	}
}

// Forget is for a session that ends. Call it after the will has been published, which is sent from its location.
func (p *Policy) Forget(tx *txn.Txn, s *session.Session) {
	p.forgetDevices(tx, s)
	if from := s.Place; from != nil {
		s.Place = nil
		p.updateAge(s, tx.Now)
		p.onMove(tx, s, from)
	}
	delete(p.tracked, s)
}

// Start takes up the stored locations that have not gone stale meanwhile, and calls onMove for each.
func (p *Policy) Start(tx *txn.Txn, sessions *session.Set) {
	p.startDevices(tx, sessions)
	var located []*session.Session
	for s := range sessions.All() {
		switch {
		case s.Place == nil:
		case p.isStale(s.Located, tx.Now):
			s.Place = nil
			s.Save(tx.Batch)
		default:
			located = append(located, s)
		}
	}
	slices.SortFunc(located, func(s, t *session.Session) int { return cmp.Compare(s.Located, t.Located) })
	for _, s := range located {
		p.updateAge(s, tx.Now)
		p.onMove(tx, s, nil)
	}
}

// StopTimer is for a broker that is closing.
func (p *Policy) StopTimer() {
	if p.staleTimer != nil {
		p.staleTimer.Stop()
	}
}

func (p *Policy) isStale(located, now mqtt.Millis) bool {
	return p.LocationTTL > 0 && p.staleIn(located, now) <= 0
}

func (p *Policy) staleIn(located, now mqtt.Millis) time.Duration {
	return p.LocationTTL - time.Duration(now-located)*time.Millisecond
}

// updateAge puts a session at the young end of byAge, or takes it off if it has no location.
func (p *Policy) updateAge(s *session.Session, now mqtt.Millis) {
	if p.LocationTTL == 0 {
		return
	}
	t := p.track(s)
	switch {
	case s.Place == nil:
		p.byAge.Remove(t.age)
		t.age = nil
	case t.age != nil:
		p.byAge.MoveToBack(t.age)
	default:
		t.age = p.byAge.PushBack(s)
		if p.staleTimer == nil {
			p.staleTimer = p.runner.RunAfter(p.staleIn(s.Located, now), p.clearStale)
		}
	}
}

func (p *Policy) clearStale(tx *txn.Txn) {
	for p.byAge.Len() > 0 {
		s, _ := p.byAge.Front().Value.(*session.Session)
		if left := p.staleIn(s.Located, tx.Now); left > 0 {
			p.staleTimer.Reset(left)
			return
		}
		p.setLocation(tx, s, nil)
	}
	p.staleTimer = nil
}
