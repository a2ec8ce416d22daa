package roaming

// This file follows the sessions of this node, as the broker reports on them.

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// residence is one stay of a session on this node: live until the session moves on, and then its remainder. The exported
// fields are stored in the session's header, as JSON.
type residence struct {
	// First is the epoch at which the stay began, and Epoch that of this node's latest claim.
	First uint64 `json:"first"`
	Epoch uint64 `json:"epoch"`
	// Used is the epoch of the last connection that the session had, here or elsewhere.
	Used uint64 `json:"used"`
	// AfreshSince, unless it is 0, is the epoch at which the client started afresh. Its earlier session has yet to follow.
	AfreshSince uint64 `json:"afresh_since,omitempty"`
	// Cuts are by publishing node. Without one, a live residence collects all of that node's messages, and a remainder none.
	Cuts map[string]*cut `json:"cuts,omitempty"`
	// Waiting is set while new messages are held back, so that the old queue goes first.
	Waiting bool `json:"waiting,omitempty"`

	// These are set in a remainder.
	Next      string `json:"next,omitempty"` // the node that took the session
	NextEpoch uint64 `json:"next_epoch,omitempty"`
	CaughtUp  bool   `json:"caught_up,omitempty"`
	Obsolete  bool   `json:"obsolete,omitempty"` // the session has ended

	roaming *Roaming
	session *session.Session
	id      string
	key     digest
	began   time.Time // or when it became a remainder
	heard   time.Time // when part of the old queue last came
	reading bool      // its deliveries in flight are being read for a handover

	// What the siblings were last told.
	announced     bool
	announcedWill *broker.Will
	announcedAt   *geo.Place
}

func (res *residence) left() bool   { return res.Next != "" }
func (res *residence) user() string { return res.session.Client.User }

func (res *residence) address(epoch uint64) *address {
	return &address{ID: res.id, User: res.user(), Epoch: epoch}
}

// add starts to follow a session.
func (r *Roaming) add(s *session.Session, res *residence) *residence {
	res.roaming, res.session, res.id = r, s, broker.ClientIDOf(s)
	res.key, res.began, res.heard = digestOf(res.id), time.Now(), time.Now()
	if res.left() {
		r.remainders[res.key] = append(r.remainders[res.key], res)
		slices.SortFunc(r.remainders[res.key], byFirstEpoch)
	} else {
		r.live[res.key] = res
	}
	return res
}

func (r *Roaming) remove(res *residence) {
	delete(r.unsettled, res)
	if !res.left() {
		delete(r.live, res.key)
		return
	}
	r.remainders[res.key] = slices.DeleteFunc(r.remainders[res.key], func(other *residence) bool { return other == res })
	if len(r.remainders[res.key]) == 0 {
		delete(r.remainders, res.key)
	}
}

// residences lists those of a client id, oldest first.
func (r *Roaming) residences(key digest) []*residence {
	list := slices.Clone(r.remainders[key])
	if res := r.live[key]; res != nil {
		list = append(list, res)
	}
	return list
}

// resident returns the live residence of a client id, or nil. An offline session from before sessions moved is given
// one, at the lowest epoch, unless it is the node's own, as that of a bridge is.
func (r *Roaming) resident(id string) *residence {
	if res := r.live[digestOf(id)]; res != nil {
		return res
	}
	if s := r.broker.Session(id); s != nil && !s.Online() && s.Durable() && !strings.HasPrefix(id, "$") {
		res := r.add(s, &residence{First: 1, Epoch: 1, Used: 1})
		s.Roaming = encodeJSON(res)
		return res
	}
	return nil
}

// save stores a residence that has changed, and has it attended to.
func (r *Roaming) save(tx *broker.Txn, res *residence) {
	s := res.session
	s.Roaming = encodeJSON(res)
	if s.Saved() {
		s.Save(tx.Batch)
	}
	r.watch(res)
}

func (r *Roaming) watch(res *residence) {
	res.session.Gate = nil
	if res.left() || len(res.Cuts) > 0 {
		res.session.Gate = res
	}
	if res.session.Gate != nil || res.session.Holding() || r.owners[res.key] != nil {
		r.unsettled[res] = struct{}{}
		r.schedule(res)
	}
}

// Restored takes up a stored session, before its will is published.
func (r *Roaming) Restored(tx *broker.Txn, s *session.Session) {
	if s.Roaming == nil {
		return
	}
	res := &residence{announced: true, announcedWill: s.Will}
	if err := json.Unmarshal(s.Roaming, res); err != nil {
		r.warn(tx, "cannot read how a stored session has moved", s.Client.ID, err)
		return
	}
	r.watch(r.add(s, res))
	r.holdWill(tx, res)
}

// Attached follows a client that has been given its session.
func (r *Roaming) Attached(tx *broker.Txn, s *session.Session, cleanStart bool) {
	key := digestOf(s.Client.ID)
	res, owner, claim := r.live[key], r.owners[key], r.claims[key]
	epoch := r.knownEpoch(key)
	if claim != nil && claim.Epoch > 0 && claim.Epoch >= epoch {
		epoch = claim.Epoch
	} else {
		epoch = r.newEpoch(epoch)
	}
	if res == nil {
		res = r.add(s, &residence{First: epoch})
		if !cleanStart && owner != nil && owner.Persistent && owner.User == s.Client.User {
			res.AfreshSince = epoch
			r.counters.StartedAfresh++
			tx.Report.Warn("a client starts afresh, and its queue follows when the node that has its session can be reached",
				&mqtt.Action{Client: s.Client, Cause: mqtt.CauseOffline, Detail: "the session is on " + owner.Node})
		}
	}
	res.Epoch, res.Used = epoch, epoch
	r.setOwner(tx.Batch, key, nil)
	res.announced = res.announced || r.heldWills[key] != nil // The siblings have that will, and must drop it too.
	r.dropHeldWill(tx.Batch, key)
	r.save(tx, res)
	if cleanStart {
		r.discardRemainders(tx, res.address(epoch))
	}
	// The siblings need not store anything of a client that leaves nothing behind.
	if s.Expiry > 0 || s.Will != nil || res.announced || owner != nil || claim != nil && claim.recorded {
		r.announce(tx, res, cleanStart)
	}
}

// knownEpoch is the highest epoch of a client id that this node knows.
func (r *Roaming) knownEpoch(key digest) (epoch uint64) {
	if owner := r.owners[key]; owner != nil {
		epoch = owner.Epoch
	}
	for _, res := range r.residences(key) {
		epoch = max(epoch, res.Epoch, res.NextEpoch)
	}
	return epoch
}

// Changed follows a session that may have lost its will, or has ended.
func (r *Roaming) Changed(tx *broker.Txn, s *session.Session) {
	if s.Roaming == nil {
		return
	}
	all := r.residences(digestOf(broker.ClientIDOf(s)))
	i := slices.IndexFunc(all, func(res *residence) bool { return res.session == s })
	if i < 0 {
		return
	}
	switch res := all[i]; {
	case res.left(): // A remainder has no will, so it has ended.
		r.remove(res)
	case s.Deleted():
		r.remove(res)
		r.discardRemainders(tx, res.address(res.Epoch))
		// The siblings keep the will of a session that a restart has ended, in case this node fails again before it is due.
		held := r.heldWills[res.key]
		if res.announced && (held == nil || held.Persistent) {
			r.broadcast(tx.Batch, &parcel{Presence: &presence{address: *res.address(res.Epoch), Ended: true}}, nil)
		}
	case res.announced && s.Will != res.announcedWill:
		r.announce(tx, res, false)
	}
}

// FilterAdded follows a new subscription. If the client has started afresh, its earlier session may have the same one,
// so this one waits for its cuts.
func (r *Roaming) FilterAdded(tx *broker.Txn, sub *session.Subscription) {
	if sub.Session.Roaming == nil || sub.Shared() || topic.Reserved(sub.Interest.Filter) {
		return
	}
	if res := r.live[digestOf(sub.Session.Client.ID)]; res != nil && res.AfreshSince != 0 {
		r.beginCuts(tx, res, []digest{digestOf(sub.Text)})
	}
}

// Collects reports whether a message is this residence's to queue. It is the session's Gate, and may be called in a
// shared transaction. Messages of QoS 0 and $ topics are not cut: the live residence takes them.
func (res *residence) Collects(m *mqtt.Message) bool {
	source := res.roaming.opt.Name
	if m.Origin != "" {
		_, source, _ = strings.Cut(m.Origin, "/")
	}
	c := res.Cuts[source]
	if c == nil || m.QoS == 0 || topic.Reserved(m.Topic) {
		return !res.left()
	}
	for sub := range res.session.Subscriptions() {
		if sub.Shared() || !topic.Matches(sub.Interest.Filter, m.Topic) {
			continue
		}
		if sub.Options.QoS() == 0 && !res.left() {
			return true
		}
		if sub.Options.QoS() > 0 && !c.Closed[digestOf(sub.Text)] {
			if res.left() {
				res.roaming.schedule(res)
			}
			return true
		}
	}
	return false
}

func (r *Roaming) warn(tx *broker.Txn, message, clientID string, err error) {
	tx.Report.Warn(message, &mqtt.Action{Client: &mqtt.Client{ID: clientID}, Cause: mqtt.CauseDamaged, Detail: err.Error()})
}
