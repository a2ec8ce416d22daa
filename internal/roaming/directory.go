package roaming

// This file keeps the directory of the siblings' sessions, and stores what else outlives a run. Values are JSON.
//
//	'v' 'o' digest     ->  the presence of a session on a sibling
//	'v' 'w' digest     ->  the presence of a client of an earlier run, whose will waits
//	'v' 'i' node       ->  true, once the sibling has been told of all our sessions
//	'v' 'g' node       ->  its shared subscriptions to services and feeds
//	'v' 'f' group feed ->  how far a shared subscription has got in a feed

import (
	"encoding/json"
	"errors"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	keyOwner    = "o"
	keyHeldWill = "w"
	keyInformed = "i"
	keyGroups   = "g"
	keyProgress = "f"

	// placeTicks is how often the siblings are told the locations from which wills would be sent.
	placeTicks = 5
)

// presence says that a node has a client's session, from an epoch on. It is also what a claim sends.
type presence struct {
	address
	Node       string `json:"node,omitempty"` // the receiver sets it
	Persistent bool   `json:"persistent,omitempty"`
	CleanStart bool   `json:"clean_start,omitempty"`
	Will       []byte `json:"will,omitempty"`       // as the broker exports it
	WillDelay  uint32 `json:"will_delay,omitempty"` // seconds
	// Ended says that the session is over, and Left that it is no longer on the node.
	Ended bool `json:"ended,omitempty"`
	Left  bool `json:"left,omitempty"`
}

// excludes reports whether the session keeps another user from its client id, as it would on its own node.
func (p *presence) excludes(user string) bool { return p.Persistent && p.User != user && p.User != "" }

func loadAll[T any](st *store.Store, kind string, visit func(name string, value *T)) error {
	prefix := store.Roaming.Key(kind)
	return st.ScanPrefix(prefix, func(key, encoded []byte) (bool, error) {
		value := new(T)
		if err := json.Unmarshal(encoded, value); err != nil {
			return false, store.Damaged("the record of the member's sessions", err)
		}
		visit(string(key[len(prefix):]), value)
		return true, nil
	})
}

func (r *Roaming) load() error {
	siblingNamed := func(name string) *sibling {
		if r.siblings[name] == nil {
			r.siblings[name] = &sibling{name: name}
		}
		return r.siblings[name]
	}
	err := errors.Join(
		loadAll(r.store, keyOwner, func(key string, p *presence) { r.owners[digest(key)], p.Node = p, siblingNamed(p.Node).name }),
		loadAll(r.store, keyHeldWill, func(key string, p *presence) { r.heldWills[digest(key)] = p }),
		loadAll(r.store, keyInformed, func(node string, _ *bool) { siblingNamed(node).informed = true }),
		loadAll(r.store, keyGroups, func(node string, list *groupList) { r.groups.remote[siblingNamed(node).name] = *list }),
		loadAll(r.store, keyProgress, func(_ string, p *feedProgress) { r.groups.progress[p.groupFeed] = p.Record }),
	)
	r.store.Update(func(batch *store.Batch) {
		for name := range r.siblings {
			if !r.opt.Enabled || !r.peer(name).MemberSessions {
				r.forgetSibling(batch, name)
			}
		}
	})
	return err
}

// forgetSibling is for a node that has left the network, or whose sessions no longer move.
func (r *Roaming) forgetSibling(batch *store.Batch, name string) {
	for key, owner := range r.owners {
		if owner.Node == name {
			r.setOwner(batch, key, nil)
		}
	}
	r.setInformed(batch, r.siblings[name], false)
	r.receiveGroups(batch, name, nil)
	delete(r.siblings, name)
}

// setOwner replaces an entry of the directory, or with nil removes it.
func (r *Roaming) setOwner(batch *store.Batch, key digest, p *presence) {
	switch {
	case p != nil:
		r.owners[key] = p
		batch.Set(store.Roaming.Key(keyOwner, string(key)), encodeJSON(p))
	case r.owners[key] != nil:
		delete(r.owners, key)
		batch.Delete(store.Roaming.Key(keyOwner, string(key)))
	}
}

func (r *Roaming) setInformed(batch *store.Batch, s *sibling, informed bool) {
	switch {
	case informed == s.informed:
	case informed:
		batch.Set(store.Roaming.Key(keyInformed, s.name), encodeJSON(true))
	default:
		batch.Delete(store.Roaming.Key(keyInformed, s.name))
	}
	s.informed = informed
}

func (r *Roaming) presenceOf(res *residence) *presence {
	s := res.session
	p := &presence{address: *res.address(res.Epoch), Persistent: s.Expiry > 0}
	if s.Will != nil {
		p.Will, p.WillDelay = broker.ExportWill(s), min(s.Will.Delay, s.Expiry)
	}
	return p
}

// announce tells the siblings that the session is here.
func (r *Roaming) announce(tx *broker.Txn, res *residence, cleanStart bool) {
	p := r.presenceOf(res)
	p.CleanStart = cleanStart
	res.announced, res.announcedWill, res.announcedAt = true, res.session.Will, res.session.Place
	r.broadcast(tx.Batch, &parcel{Presence: p}, nil)
}

// informSiblings tells a new sibling of all our sessions, and now and then all of them where clients with wills are.
func (r *Roaming) informSiblings(tx *broker.Txn) {
	for _, s := range r.siblings {
		if _, full := r.mesh.OutboxBytes(s.name); s.informed || full {
			continue
		}
		r.setInformed(tx.Batch, s, true)
		r.send(tx, s.name, &parcel{Groups: r.groups.list()}, nil)
		for _, res := range r.live {
			if res.announced {
				r.send(tx, s.name, &parcel{Presence: r.presenceOf(res)}, nil)
			}
		}
	}
	if r.ticks%placeTicks != 0 {
		return
	}
	for _, res := range r.live {
		if res.session.Will != nil && res.session.Place != res.announcedAt {
			r.announce(tx, res, false)
		}
	}
}

func (r *Roaming) receivePresence(tx *broker.Txn, from string, p *presence) {
	if !r.opt.Enabled {
		return
	}
	p.Node = from
	if !p.Ended && !p.Left {
		r.learn(tx, p, false)
		return
	}
	if owner := r.owners[p.key()]; owner != nil && owner.Epoch <= p.Epoch && (owner.Node == from || p.Ended && owner.User == p.User) {
		r.setOwner(tx.Batch, p.key(), nil)
	}
	if p.Ended {
		r.discardRemainders(tx, &p.address)
	}
}

// learn takes a sibling's claim: at once, while its client waits, or else from its outbox.
func (r *Roaming) learn(tx *broker.Txn, p *presence, waiting bool) (answer claimAnswer) {
	key := p.key()
	res, owner := r.resident(p.ID), r.owners[key]
	switch {
	case res != nil && r.presenceOf(res).excludes(p.User):
		return claimAnswer{Refused: true}
	case res != nil && res.Epoch >= p.Epoch:
		return claimAnswer{Later: res.Epoch}
	case owner != nil && owner.Epoch > p.Epoch:
		return claimAnswer{Later: owner.Epoch}
	case owner != nil && waiting && owner.excludes(p.User):
		return claimAnswer{}
	}
	// A claim is repeated if its answer was lost or its session is slow to come. It is answered as it was the first time,
	// but does not replace the presence, with its will, that may have followed it.
	repeated := waiting && owner != nil && owner.Epoch == p.Epoch
	r.dropHeldWill(tx.Batch, key)
	answer.Recorded = !waiting || res != nil || owner != nil
	if answer.Recorded && !repeated {
		r.setOwner(tx.Batch, key, p)
	}
	if p.CleanStart {
		r.discardRemainders(tx, &p.address)
	}
	answer.HasRemainder = len(r.remainders[key]) > 0
	answer.Releases = res != nil || answer.HasRemainder
	handsOver := res != nil && r.takeOver(tx, res, p, waiting)
	if answer.Releases && waiting && !handsOver {
		r.send(tx, p.Node, &parcel{Released: &p.address}, nil)
	}
	return answer
}

// takeOver closes the connection of a session that a sibling has claimed, and then ends the session or hands it over.
func (r *Roaming) takeOver(tx *broker.Txn, res *residence, by *presence, waiting bool) (handsOver bool) {
	s := res.session
	if !waiting && by.User == res.user() {
		s.Will = nil // The client has been back for some time.
	}
	r.broker.Disconnect(tx, s, mqtt.Refuse(reason.SessionTakenOver, mqtt.CauseTakeover, "a connection to the node %s took this client id", by.Node))
	if s.Deleted() {
		return false
	}
	if by.CleanStart || by.User != res.user() {
		r.broker.End(tx, s, "the client connected to another node with a clean start")
		return false
	}
	r.broker.DropWill(tx, s) // A will that still waits is not sent [MQTT-3.1.3-9].
	r.watch(res)
	r.handOver(tx, res)
	return true
}
