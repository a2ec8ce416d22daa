package broker

// This file keeps each session's location. fences.go has the fences of messages and subscriptions, fenceindex.go
// finds the subscriptions that pass them, and entering.go sends retained messages to a client that moves.

import (
	"cmp"
	"container/list"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/broker/locate"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/store"
)

// LocationTopic is where a client publishes its location. Nothing is ever delivered on it.
const LocationTopic = "$geo/location"

// Geo is what the operator says about places. The zero value has no names and no rules.
type Geo struct {
	Atlas       *geo.Atlas
	Rules       locate.Rules
	LocationTTL time.Duration // 0: a location never goes stale
}

// geoState is the broker's part of it.
type geoState struct {
	Geo
	fences map[string]*geo.Fence // those read lately, by their text
	ageing list.List             // of *clientSession: with a LocationTTL, those with a location, the oldest first
	timer  *time.Timer           // runs while ageing has any

	deviceUsage   locate.Usage
	storedDevices []storedDevice // from New until Start

	found  []*subscription // working space
	around []*mqtt.Message
	warmed int // never read: it keeps the compiler from dropping warm
}

// sessionGeo is made for a session when it first needs it.
type sessionGeo struct {
	followers []*subscription // those to file anew when it moves
	ageing    *list.Element
	atlas     *geo.Atlas // set once it has a location; see isInside

	devices    *locate.Devices
	ownPlace   *geo.Place // the last location that the client gave for itself, and when
	ownLocated mqtt.Millis
}

// isInside checks a message's fence. One that was stored or came from a peer names its large zones by their
// fingerprints, which only the atlas knows.
func (s *clientSession) isInside(fence *geo.Fence) bool {
	return fence == nil || s.Place != nil && s.geo.atlas.Contains(fence, s.Place)
}

func (s *clientSession) ensureGeo() *sessionGeo {
	if s.geo == nil {
		s.geo = new(sessionGeo)
	}
	return s.geo
}

// readPlace reads the argument of $geo/at/, which is "" if there is none. For stored, see readFence.
func (b *Broker) readPlace(text string, stored bool) (*geo.Place, *mqtt.Refusal) {
	if text == "" {
		return nil, nil
	}
	atlas := b.geo.Atlas
	if stored {
		atlas = atlas.ForStoredText()
	}
	place, err := atlas.Place(text)
	if err != nil {
		return nil, refuseInvalid("the location is refused: %v", err)
	}
	return place, nil
}

// readConnectPlace reads the location that a CONNECT may carry.
func (b *Broker) readConnectPlace(props packet.Carried) (*geo.Place, *mqtt.Refusal) {
	text, found := props.User(settingAt.spelling().property)
	if !found {
		return nil, nil
	}
	place, err := b.geo.Atlas.Place(text)
	if err != nil {
		return nil, mqtt.Refuse(packet.ImplementationError, mqtt.CauseInvalid, "the location is refused: %v", err)
	}
	return place, nil
}

// takeLocation takes a message on LocationTopic.
func (b *Broker) takeLocation(tx *store.Tx, s *clientSession, m *mqtt.Message) *mqtt.Refusal {
	place := m.Place
	if len(m.Payload) > 0 {
		var err error
		if place, err = b.geo.Atlas.Place(string(m.Payload)); err != nil {
			return mqtt.Refuse(packet.PayloadFormatInvalid, mqtt.CauseInvalid, "the location is refused: %v", err)
		}
	}
	b.move(tx, s, place)
	return nil
}

// locateSender sets m.Place, and moves the sender to where the message says
// that it is. A will moves nobody. A position in the payload that cannot be used costs the device its location but not
// its message, which others may depend on.
func (b *Broker) locateSender(tx *store.Tx, s *clientSession, m *mqtt.Message) {
	b.forgetStaleDevices(tx, s)
	subject, inPayload := b.geo.Rules.Subject(m.Topic), false
	if m.Place == nil {
		var err error
		if m.Place, inPayload, err = b.geo.Rules.Locate(b.geo.Atlas, m.Topic, m.Payload); err != nil {
			b.action.Detail = "the sender has no location, as the position in the payload is refused: " + err.Error()
			b.note("cleared a location", &mqtt.Action{Client: s.who, Topic: m.Topic, Cause: mqtt.CauseInvalid, Detail: b.action.Detail}, 1)
		}
		if !inPayload {
			m.Place = s.devices().Origin(subject, s.Place)
			return
		}
	}
	if s.client == nil {
		return
	}
	if !inPayload || subject.Device == "" { // With a prefix or a property, a client also says where it is itself.
		b.move(tx, s, m.Place)
	}
	if subject.Certain() || inPayload && subject.Device != "" {
		if known := s.devices().Find(subject); known != nil {
			subject.Device = known.Name
		}
		b.moveDevice(tx, s, subject.Device, m.Topic, m.Place)
	}
}

// move gives a session the location that its client gave for itself, or with nil takes it away. It leaves b.action alone.
func (b *Broker) move(tx *store.Tx, s *clientSession, to *geo.Place) {
	g := s.ensureGeo()
	g.ownPlace, g.ownLocated = to, b.now
	b.setLocation(tx, s, to)
}

// setLocation changes a session's location, and all that depends on it.
func (b *Broker) setLocation(tx *store.Tx, s *clientSession, to *geo.Place) {
	from, moved := s.Place, !s.Place.Equal(to)
	if s.ended || !moved && (to == nil || b.geo.LocationTTL == 0) {
		return
	}
	if s.Located = b.now; moved {
		s.Place = to
	}
	s.ensureGeo().atlas = b.geo.Atlas
	b.age(s)
	if s.saved {
		s.save(tx)
	}
	if !moved {
		return
	}
	b.index.version++
	if s.client != nil {
		s.client.moved = true
	}
	if b.seams.Tracker != nil {
		b.seams.Tracker.Moved(tx, s.who, from, to)
	}
	for _, sub := range s.geo.followers {
		sub.follow()
	}
	b.replayEntered(tx, s, from)
}

// forgetLocation is the last step of a session, after its will.
func (b *Broker) forgetLocation(tx *store.Tx, s *clientSession) {
	b.forgetDevices(tx, s)
	if from := s.Place; from != nil {
		s.Place = nil
		b.age(s)
		if b.seams.Tracker != nil {
			b.seams.Tracker.Moved(tx, s.who, from, nil)
		}
	}
}

// resumeLocations announces the stored locations that have not gone stale meanwhile.
func (b *Broker) resumeLocations(tx *store.Tx) {
	b.resumeDevices(tx)
	var located []*clientSession
	for _, s := range b.sessions {
		if s.Place != nil && b.isStale(s.Located) {
			s.Place = nil
			s.save(tx)
		} else if s.Place != nil {
			located = append(located, s)
		}
	}
	slices.SortFunc(located, func(s, t *clientSession) int { return cmp.Compare(s.Located, t.Located) })
	for _, s := range located {
		s.ensureGeo().atlas = b.geo.Atlas
		b.age(s)
		if b.seams.Tracker != nil {
			b.seams.Tracker.Moved(tx, s.who, nil, s.Place)
		}
	}
}

func (b *Broker) isStale(located mqtt.Millis) bool {
	return b.geo.LocationTTL > 0 && b.now >= located.Add(b.geo.LocationTTL)
}

func (b *Broker) staleIn(s *clientSession) time.Duration {
	return b.geo.LocationTTL - time.Duration(b.now-s.Located)*time.Millisecond
}

// age puts a session at the young end of the list, or takes it off if it has no location.
func (b *Broker) age(s *clientSession) {
	if b.geo.LocationTTL == 0 {
		return
	}
	switch g, ageing := s.ensureGeo(), &b.geo.ageing; {
	case s.Place == nil:
		ageing.Remove(g.ageing)
		g.ageing = nil
	case g.ageing != nil:
		ageing.MoveToBack(g.ageing)
	default:
		if g.ageing = ageing.PushBack(s); b.geo.timer == nil {
			b.geo.timer = time.AfterFunc(b.staleIn(s), func() { b.update(b.clearStale) })
		}
	}
}

func (b *Broker) clearStale(tx *store.Tx) {
	for b.geo.ageing.Len() > 0 {
		s, _ := b.geo.ageing.Front().Value.(*clientSession)
		if left := b.staleIn(s); left > 0 {
			b.geo.timer.Reset(left)
			return
		}
		b.setLocation(tx, s, nil)
	}
	b.geo.timer = nil
}

func (g *geoState) stop() {
	if g.timer != nil {
		g.timer.Stop()
	}
}
