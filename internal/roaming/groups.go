package roaming

// This file makes a shared subscription to a service or a feed span the member's nodes. Every node has those messages
// itself, so the siblings tell each other which groups they have, and agree on the one that delivers.
//
// An offer is delivered by the node whose turn it is. If two nodes disagree for a moment, the offer's next turn makes up
// for it. A feed's record comes only once, so one node, the first by name that has the group, deals the records out
// through its outboxes.

import (
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mesh/policy"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

const servicePrefix = "$service/"

// groupList has a node's groups, and whether each has a member connected.
type groupList map[string]bool

type groupFeed struct {
	Group string `json:"group"`
	Feed  string `json:"feed"`
}

// feedProgress is the last record that was dealt out. A node that takes the dealing over goes on after it.
type feedProgress struct {
	groupFeed
	Record uint64 `json:"record"`
}

func (g groupFeed) key() []byte {
	return append(record.AppendBytes(store.Roaming.Key(keyProgress), g.Group), g.Feed...)
}

type groups struct {
	members  map[string]int // of this node's groups
	online   map[string]bool
	remote   map[string]groupList // by sibling
	progress map[groupFeed]uint64

	// These are sent at the next commit.
	changed  bool
	advanced map[groupFeed]bool
}

func newGroups() groups {
	return groups{
		members: map[string]int{}, online: map[string]bool{}, remote: map[string]groupList{},
		progress: map[groupFeed]uint64{}, advanced: map[groupFeed]bool{},
	}
}

func (g *groups) list() *groupList {
	list := groupList{}
	for name := range g.members {
		list[name] = g.online[name]
	}
	return &list
}

// Subscribed is part of broker.SubscriptionWatcher.
func (r *Roaming) Subscribed(batch *store.Batch, interest *mqtt.Interest) {
	r.countMember(batch, interest, 1)
}

// Unsubscribed is part of broker.SubscriptionWatcher.
func (r *Roaming) Unsubscribed(batch *store.Batch, interest *mqtt.Interest) {
	r.countMember(batch, interest, -1)
}

// GroupOnline is part of broker.SubscriptionWatcher.
func (r *Roaming) GroupOnline(batch *store.Batch, group string, online bool) {
	if r.groups.members[group] > 0 {
		r.groups.online[group] = online
		r.groupsChanged(batch)
	}
}

func (r *Roaming) countMember(batch *store.Batch, interest *mqtt.Interest, change int) {
	if !r.opt.Enabled || interest.Group == "" || !policy.IsFeed(interest.Filter) && !strings.HasPrefix(interest.Filter, servicePrefix) {
		return
	}
	r.groups.members[interest.Group] += change
	if r.groups.members[interest.Group] == 0 {
		delete(r.groups.members, interest.Group)
		delete(r.groups.online, interest.Group)
	}
	r.groupsChanged(batch)
}

func (r *Roaming) groupsChanged(batch *store.Batch) {
	if r.groups.changed {
		return
	}
	r.groups.changed = true
	batch.BeforeCommit(func(batch *store.Batch) {
		r.groups.changed = false
		r.refreshPeers(batch)
		r.broadcast(batch, &parcel{Groups: r.groups.list()}, nil)
		r.dropUnusedProgress(batch)
	})
}

func (r *Roaming) receiveGroups(batch *store.Batch, from string, list groupList) {
	if len(list) > 0 {
		r.groups.remote[from] = list
		batch.Set(store.Roaming.Key(keyGroups, from), encodeJSON(list))
	} else if r.groups.remote[from] != nil {
		delete(r.groups.remote, from)
		batch.Delete(store.Roaming.Key(keyGroups, from))
	}
}

func (r *Roaming) dropUnusedProgress(batch *store.Batch) {
	for at := range r.groups.progress {
		if all, _ := r.nodesWith(at.Group); len(all) == 0 {
			delete(r.groups.progress, at)
			batch.Delete(at.key())
		}
	}
}

// nodesWith lists by name the nodes that have a group, and those of them that are linked and have a member connected.
func (r *Roaming) nodesWith(group string) (all, ready []string) {
	if r.groups.members[group] > 0 {
		all = append(all, r.opt.Name)
	}
	if r.groups.online[group] {
		ready = append(ready, r.opt.Name)
	}
	for node, list := range r.groups.remote {
		online, found := list[group]
		if found {
			all = append(all, node)
		}
		if online && r.mesh.Linked(node) {
			ready = append(ready, node)
		}
	}
	slices.Sort(all)
	slices.Sort(ready)
	return all, ready
}

// TakesForGroup reports whether this node's members of a group get a message on a $ topic, and the turn by which one of
// them is then picked.
func (r *Roaming) TakesForGroup(tx *broker.Txn, group string, m *mqtt.Message) (takes bool, turn uint64) {
	turn = m.Audience.Turn
	if r.groups.members[group] == 0 || turn == 0 && m.Audience.Number == 0 {
		return true, turn
	}
	all, ready := r.nodesWith(group)
	if len(ready) == 0 {
		ready = all[:1]
	}
	nodes := uint64(len(ready))
	if turn != 0 {
		return ready[turn%nodes] == r.opt.Name, turn/nodes + 1
	}
	at := groupFeed{group, m.Topic[:strings.LastIndexByte(m.Topic, '/')]}
	if all[0] != r.opt.Name || m.Audience.Number <= r.groups.progress[at] {
		return false, 0
	}
	r.advanceProgress(tx.Batch, at, m.Audience.Number)
	node := ready[m.Audience.Number%nodes]
	if _, full := r.mesh.OutboxBytes(node); node == r.opt.Name || full {
		return true, 0
	}
	dealt := *m
	if dealt.Origin == "" {
		dealt.Origin = r.opt.Member + "/" + r.opt.Name
	}
	r.send(tx, node, &parcel{ForGroup: group}, r.broker.ExportMessage(dealt))
	return false, 0
}

func (r *Roaming) advanceProgress(batch *store.Batch, at groupFeed, number uint64) {
	g := &r.groups
	if len(g.advanced) == 0 {
		batch.BeforeCommit(func(batch *store.Batch) {
			var list []feedProgress
			for at := range g.advanced {
				list = append(list, feedProgress{at, g.progress[at]})
				batch.Set(at.key(), encodeJSON(list[len(list)-1]))
			}
			clear(g.advanced)
			r.broadcast(batch, &parcel{Progress: list}, nil)
		})
	}
	g.progress[at], g.advanced[at] = number, true
}

func (r *Roaming) receiveProgress(batch *store.Batch, list []feedProgress) {
	for _, p := range list {
		if p.Record > r.groups.progress[p.groupFeed] {
			r.groups.progress[p.groupFeed] = p.Record
			batch.Set(p.key(), encodeJSON(p))
		}
	}
}

func (r *Roaming) receiveForGroup(tx *broker.Txn, group string, encoded []byte) {
	var m mqtt.Message
	if err := m.Decode(encoded); err != nil {
		r.warn(tx, "cannot read a feed's record from a sibling", "", err)
		return
	}
	if m.Origin == r.opt.Member+"/"+r.opt.Name {
		m.Origin = ""
	}
	m.Audience = mqtt.Audience{SharedOnly: true, OnlyGroups: true, Groups: []string{group}}
	r.broker.Inject(tx.Batch, &m)
}
