package replica

// This file holds what a replica stores about itself and its group, beside the Raft log.

import (
	"crypto/rand"
	"encoding/binary"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/waybill-broker/waybill/internal/sys/durable"
)

// FormatVersion covers the log's store, its entries and the protocol between replicas.
const FormatVersion = 1

// MaxMembers leaves room to grow a group of five before shrinking it.
const MaxMembers = 7

// state is stored as JSON.
type state struct {
	Format  int        `json:"format"`
	ID      uint64     `json:"id"`
	Network string     `json:"network"`
	Group   membership `json:"group"`
	// Outside says why a replica that was a member has left. Its data stays until a snapshot replaces it.
	Outside string `json:"outside,omitempty"`

	Base       position `json:"base"` // the entry before the first in the log
	Checkpoint uint64   `json:"checkpoint"`
	// ConsistentAt is the entry up to which the log must be replayed before the last snapshot is a state that the node had.
	ConsistentAt uint64 `json:"consistent_at,omitempty"`
	// Installing is set while the stores of a snapshot are being moved into place.
	Installing bool `json:"installing,omitempty"`
	// PurgeUpTo is the last entry that erased data. Once the log has let go of it, the log's files are purged too.
	PurgeUpTo uint64 `json:"purge_up_to,omitempty"`
	// Stores are those that the replica has had open. If one is missing, the checkpoint does not hold for it.
	Stores []string `json:"stores,omitempty"`
	// Seen is the highest checkpoint that each other member has reported. One that reports less is an old copy.
	Seen map[uint64]uint64 `json:"seen,omitempty"`
}

type position struct {
	Index uint64 `json:"index"`
	Term  uint64 `json:"term"`
}

// membership is who is in a group. A change is a Raft entry that holds the whole of the next membership.
type membership struct {
	Name    string   `json:"name"`
	Index   uint64   `json:"index"` // of the entry that made it
	Members []member `json:"members"`
	// Replaces names the groups that this one was recovered from. Their other members must not serve again.
	Replaces []string `json:"replaces,omitempty"`
}

type member struct {
	ID      uint64 `json:"id"`
	Address string `json:"address"`
	Voter   bool   `json:"voter"` // it has caught up once
	// Endpoints are kept here so that they are known while the member is down.
	Endpoints Endpoints `json:"endpoints,omitzero"`
}

// newID stays clear of the ids that the Raft library reserves, which are 0 and the highest.
func newID() uint64 {
	var id [8]byte
	_, _ = rand.Read(id[:]) // It never fails.
	return binary.BigEndian.Uint64(id[:])>>12 | 1
}

func (s *state) isMember() bool { return s.Group.byID(s.ID) != nil }

// lacksStore reports whether a store has been removed from a node's directory.
func (s *state) lacksStore(dir string) bool {
	return !s.Installing && slices.ContainsFunc(s.Stores, func(name string) bool { return !durable.Exists(dir, name) })
}

func (s *state) outsideReason() string {
	if s.Outside != "" {
		return s.Outside
	}
	return "this replica has no data, and serves nothing until the active replica sends it a copy. If it is new, run waybill replica add. " +
		"If it was wiped, just wait. If this is the node's first replica, start it once without replication.listen"
}

func (m *membership) byID(id uint64) *member {
	return m.find(func(other member) bool { return other.ID == id })
}

func (m *membership) byAddress(address string) *member {
	return m.find(func(other member) bool { return other.Address == address })
}

func (m *membership) find(match func(member) bool) *member {
	if i := slices.IndexFunc(m.Members, match); i >= 0 {
		return &m.Members[i]
	}
	return nil
}

// edited returns a copy whose members may be changed.
func (m *membership) edited() membership {
	next := *m
	next.Members = slices.Clone(m.Members)
	return next
}

func (m *membership) confState() *pb.ConfState {
	conf := &pb.ConfState{AutoLeave: new(false)}
	for _, member := range m.Members {
		if member.Voter {
			conf.Voters = append(conf.Voters, member.ID)
		} else {
			conf.Learners = append(conf.Learners, member.ID)
		}
	}
	return conf
}

// changesTo lists what Raft must be told to get from m to next. Whoever proposes next changes at most one voter.
func (m *membership) changesTo(next *membership) (changes []*pb.ConfChange) {
	add := func(kind pb.ConfChangeType, id uint64) {
		changes = append(changes, &pb.ConfChange{Type: &kind, NodeId: &id})
	}
	for _, old := range m.Members {
		if next.byID(old.ID) == nil {
			add(pb.ConfChangeRemoveNode, old.ID)
		}
	}
	for _, member := range next.Members {
		switch old := m.byID(member.ID); {
		case old != nil && old.Voter == member.Voter:
		case member.Voter:
			add(pb.ConfChangeAddNode, member.ID)
		default:
			add(pb.ConfChangeAddLearnerNode, member.ID)
		}
	}
	return changes
}
