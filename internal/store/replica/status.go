package replica

// This file says how the group is doing, to the operator and to the other replicas.

import (
	"net"
	"net/netip"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"
)

// Role is what a replica does at present.
type Role string

// The roles.
const (
	Active  Role = "active"
	Standby Role = "standby"
	Joining Role = "joining" // it has no vote until it has caught up
)

// Endpoints are where a replica listens, apart from replication, and what it runs.
type Endpoints struct {
	MQTT      string `json:"mqtt,omitempty"`
	HTTP      string `json:"http,omitempty"`
	Mesh      string `json:"mesh,omitempty"`
	Consensus string `json:"consensus,omitempty"`
	Version   string `json:"version,omitempty"`
}

// Status is one replica, as the active one sees it. While none is active, it is as the one that was asked sees it.
type Status struct {
	Address   string `json:"address"`
	Role      Role   `json:"role"`
	Self      bool   `json:"self"` // it is the one that answers
	Connected bool   `json:"connected"`
	// The lag is of its log, which is what a majority must have for an acknowledgement.
	LagEntries uint64  `json:"lag_entries"`
	LagSeconds float64 `json:"lag_seconds"`
	Problem    string  `json:"problem,omitempty"`
	Endpoints
}

// report is sent on every link a few times a second.
type report struct {
	Checkpoint uint64     `json:"checkpoint"`
	Group      membership `json:"group"`
	// These two are sent by the leader.
	Replicas []Status  `json:"replicas,omitempty"`
	NodeTime time.Time `json:"node_time,omitzero"`
}

// timeReading follows node time, which only the active replica keeps.
type timeReading struct {
	read  func() time.Time // nil on a standby
	time  time.Time
	taken time.Time
}

func (r timeReading) now() time.Time {
	switch {
	case r.read != nil:
		return r.read()
	case r.time.IsZero():
		return time.Time{}
	}
	return r.time.Add(time.Since(r.taken))
}

func (r timeReading) frozen() timeReading { return timeReading{time: r.now(), taken: time.Now()} }

// ShareClock has the standbys told the node's time.
func (t *Tenure) ShareClock(now func() time.Time) {
	t.group.locked(func() { t.group.nodeTime = timeReading{read: now} })
}

// NodeTime goes on from the time that an active replica last told this process, or is zero if none has.
func (g *Group) NodeTime() (now time.Time) {
	g.locked(func() { now = g.nodeTime.now() })
	return now
}

func (g *Group) report() report {
	var r report
	if g.state.isMember() {
		r.Checkpoint, r.Group = g.durableCheckpoint, g.state.Group
	}
	if g.isLeader() {
		r.Replicas, r.NodeTime = g.statuses(), g.nodeTime.now()
	}
	return r
}

func (g *Group) takeReport(l *link, r *report) {
	id, own := l.peer.ID, &g.state.Group
	if id == g.leader {
		g.reported = r.Replicas
		if !r.NodeTime.IsZero() && g.tenure == nil {
			g.nodeTime = timeReading{time: r.NodeTime, taken: time.Now()}
		}
	}
	if !g.state.isMember() || r.Group.Name != own.Name {
		return
	}
	if r.Group.Index > own.Index && r.Group.byID(g.state.ID) == nil {
		g.leave(removedReason)
		return
	}
	m := own.byID(id)
	if m == nil {
		return
	}
	p := g.peers[m.Address]
	p.heard, p.endpoints = time.Now(), l.peer.Endpoints
	if r.Checkpoint > g.state.Seen[id] {
		if g.state.Seen == nil {
			g.state.Seen = map[uint64]uint64{}
		}
		g.state.Seen[id], g.stateChanged = r.Checkpoint, true
	}
}

// matched is how much of the leader's log each member has.
func (g *Group) matched() map[uint64]uint64 {
	matched := map[uint64]uint64{}
	g.raft.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) { matched[id] = p.Match })
	return matched
}

// measureLag counts a member as caught up if it has all that had committed at the last measurement.
func (g *Group) measureLag() {
	matched := g.matched()
	for _, m := range g.state.Group.Members {
		if p := g.peers[m.Address]; p != nil {
			if matched[m.ID] >= max(p.owed, 1) {
				p.caughtUp = time.Now()
			}
			p.owed = g.committed
		}
	}
}

// isLevel reports whether a member is linked to the leader, and was caught up just now.
func (g *Group) isLevel(m *member) bool {
	p := g.peers[m.Address]
	return p != nil && g.routes[m.ID] != nil && g.matched()[m.ID] > 0 && time.Since(p.caughtUp) < voteDelay && time.Since(p.heard) < voteDelay
}

// votersHaveApplied reports whether each voter that is linked has stored the effect of an entry. Only then does a
// change of members hold if the leader dies.
func (g *Group) votersHaveApplied(index uint64) bool {
	return g.state.Group.find(func(m member) bool { return m.Voter && g.routes[m.ID] != nil && g.state.Seen[m.ID] < index }) == nil
}

// Replicas lists the group.
func (g *Group) Replicas() (list []Status) {
	g.locked(func() { list = g.statuses() })
	return list
}

func (g *Group) statuses() (list []Status) {
	self := g.state.Group.byID(g.state.ID)
	if self == nil {
		return []Status{{
			Address: g.opt.Address, Role: Joining, Self: true, Problem: g.state.outsideReason(), Endpoints: g.opt.Endpoints,
		}}
	}
	if g.reported != nil && g.routes[g.leader] != nil {
		list = slices.Clone(g.reported)
		for i := range list {
			list[i].Self = list[i].Address == self.Address
		}
		return list
	}
	matched := g.matched()
	for _, m := range g.state.Group.Members {
		s := Status{Address: m.Address, Role: Standby, Self: m.ID == self.ID, Connected: true, Endpoints: g.opt.Endpoints}
		if p := g.peers[m.Address]; p != nil {
			s.Endpoints, s.Connected, s.Problem = p.endpoints, g.routes[m.ID] != nil, p.problem
			if g.isLeader() && matched[m.ID] < g.committed {
				s.LagEntries, s.LagSeconds = g.committed-matched[m.ID], time.Since(p.caughtUp).Round(time.Millisecond).Seconds()
			}
			if s.Connected {
				s.Problem = ""
			}
		}
		switch {
		case !m.Voter, g.isLeader() && !s.Self && !g.votersHaveApplied(g.promotedAt[m.ID]):
			s.Role = Joining
		case m.ID == g.leader && s.Connected:
			s.Role = Active
			if !s.Self || g.tenure == nil || !g.tenure.started { // Another's report would have said that it serves.
				s.Problem = "taking over"
			}
		}
		s.Endpoints = s.at(m.Address)
		list = append(list, s)
	}
	return list
}

// at puts the host of a replica's address in place of "all addresses".
func (e Endpoints) at(address string) Endpoints {
	host, _, _ := net.SplitHostPort(address)
	for _, endpoint := range []*string{&e.MQTT, &e.HTTP, &e.Mesh, &e.Consensus} {
		*endpoint = withHost(*endpoint, host)
	}
	return e
}

func withHost(address, host string) string {
	own, port, err := net.SplitHostPort(address)
	if ip, _ := netip.ParseAddr(own); err == nil && (own == "" || ip.IsUnspecified()) {
		return net.JoinHostPort(host, port)
	}
	return address
}
