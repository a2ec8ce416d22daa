// Package geopolicy makes all of the broker's decisions about places: where each client, device and message is, and
// which fences the operator's rules add to those that clients give. The store's lock guards a Policy. A shared transaction may
// parse places and fences, and locate a message that MayMove does not apply to.
package geopolicy

import (
	"container/list"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/broker/locate"
	"github.com/waybill-broker/waybill/internal/broker/prefix"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/broker/txn"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/store"
)

// cachedFences is how many fences are kept by their text, so that a polygon in front of every message is parsed once.
const cachedFences = 64

// Config is what the operator says about places. The zero value has no names and no rules.
type Config struct {
	Atlas       *geo.Atlas
	Rules       locate.Rules
	LocationTTL time.Duration // 0: a location never goes stale
}

// Policy applies a Config.
type Policy struct {
	Config
	store  *store.Store
	runner *txn.Runner
	onMove func(tx *txn.Txn, s *session.Session, from *geo.Place)

	fencesMu sync.Mutex
	fences   map[string]*geo.Fence // those parsed lately, by their text

	tracked    map[*session.Session]*tracking
	byAge      list.List   // of *session.Session: with a LocationTTL, those that have a location, the oldest first
	staleTimer *time.Timer // runs while byAge has any

	deviceUsage   locate.Usage
	storedDevices []storedDevice // from Load until Start
}

// New makes a Policy. It calls onMove after each change of a session's Place.
func New(config Config, st *store.Store, runner *txn.Runner, onMove func(tx *txn.Txn, s *session.Session, from *geo.Place)) *Policy {
	return &Policy{
		Config: config, store: st, runner: runner, onMove: onMove,
		fences: map[string]*geo.Fence{}, tracked: map[*session.Session]*tracking{},
	}
}

// Source is where the text of a place or a fence comes from.
type Source int

const (
	// FromClient is text that has just arrived.
	FromClient Source = iota
	// FromStore is text that was accepted earlier, perhaps by another release, and must keep its meaning.
	FromStore
)

// ParsePlace reads a location that a client gave. It refuses with the given code.
func (p *Policy) ParsePlace(text string, source Source, code reason.Code) (*geo.Place, *mqtt.Refusal) {
	atlas := p.Atlas
	if source == FromStore {
		atlas = atlas.ForStoredText()
	}
	place, err := atlas.Place(text)
	if err != nil {
		return nil, mqtt.Refuse(code, mqtt.CauseInvalid, "the location is refused: %v", err)
	}
	return place, nil
}

// ParseFence reads a fence that a client gave. It returns nil for "".
func (p *Policy) ParseFence(text string, source Source) (*geo.Fence, *mqtt.Refusal) {
	if text == "" {
		return nil, nil
	}
	p.fencesMu.Lock()
	fence := p.fences[text]
	p.fencesMu.Unlock()
	if fence != nil {
		return fence, nil
	}
	fence, err := p.Atlas.Fence(text)
	if err != nil && source == FromStore {
		if fence, err := p.Atlas.ForStoredText().Fence(text); err == nil {
			return fence, nil // It is not cached, where a client's text would find it.
		}
	}
	if err != nil {
		return nil, prefix.Invalid("the fence is refused: %v", err)
	}
	p.fencesMu.Lock()
	defer p.fencesMu.Unlock()
	if len(p.fences) == cachedFences {
		clear(p.fences)
	}
	p.fences[text] = fence
	return fence, nil
}

// MayMove reports whether locating a message could change where a client or a device is.
func (p *Policy) MayMove(sender *session.Session, m *mqtt.Message, now mqtt.Millis) bool {
	return m.Place != nil || len(p.Rules.Sources) > 0 && (p.Rules.Reads(m.Topic) || p.hasStaleDevices(sender, now))
}

// LocateMessage completes the place and the fence of a message that its sender may publish. sender is nil for a
// publisher without a session. remark, unless it is "", belongs in the message's audit record.
func (p *Policy) LocateMessage(tx *txn.Txn, sender *session.Session, m *mqtt.Message) (remark string, refusal *mqtt.Refusal) {
	if m.Place == nil && m.Fence == nil && p.Rules.Empty() {
		if sender != nil {
			m.Place = sender.Place
		}
		return "", nil
	}
	fence, refusal := p.PublishFence(m.From.User, m)
	if refusal != nil {
		return "", refusal
	}
	if err := p.locateSender(tx, sender, m); err != nil {
		remark = "the sender has no location, as the position in the payload is refused: " + err.Error()
		tx.Report.Warn("cleared a location", &mqtt.Action{Client: m.From, Topic: m.Topic, Cause: mqtt.CauseInvalid, Detail: remark})
	}
	m.Fence = fence.Around(m.Place)
	if m.Fence.Empty() {
		remark = "the fence is near its sender, who has no location; send one first"
		tx.Report.Warn("took a message that can reach nobody", &mqtt.Action{Client: m.From, Topic: m.Topic, Cause: mqtt.CauseFence, Detail: remark})
	}
	return remark, nil
}

// PublishFence is a message's own fence within those of the rules for a user. It has not been put around the sender.
func (p *Policy) PublishFence(user string, m *mqtt.Message) (*geo.Fence, *mqtt.Refusal) {
	fence := m.Fence.Narrow(p.Rules.PublishFence(user, m.Topic))
	return fence, checkShapes(fence)
}

// FenceSubscription gives a subscription its own fence within those of the rules. For a stored subscription it is
// called again at each start, so that the fence follows the present zones, maps and rules.
func (p *Policy) FenceSubscription(sub *session.Subscription, source Source) *mqtt.Refusal {
	own, refusal := p.ParseFence(sub.Fence, source)
	if refusal != nil {
		return refusal
	}
	ruled, partial := p.Rules.SubscribeFence(sub.Session.Client.User, sub.Interest.Filter)
	fence := own.Narrow(ruled)
	if refusal := checkShapes(fence); refusal != nil {
		return refusal
	}
	sub.Interest.Fence, sub.FenceMoves, sub.PartialFences = fence.Around(sub.Session.Place), fence.Moves(), partial
	return nil
}

func checkShapes(fence *geo.Fence) *mqtt.Refusal {
	if fence.Shapes() <= geo.MaxNarrowings {
		return nil
	}
	return mqtt.Refuse(reason.ImplementationError, mqtt.CauseLimit,
		"more than %d fences apply to this topic at once; merge rules of geo.fences", geo.MaxNarrowings)
}
