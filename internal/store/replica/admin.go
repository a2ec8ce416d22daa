package replica

// This file changes the members of a group, and which of them is active. A standby passes a command on to the leader, on
// a connection that carries the Command and then its answer, as JSON.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
)

const commandTimeout = 15 * time.Second

// ErrNoMajority is in the error of a command while no replica is active.
var ErrNoMajority = errors.New("no replica is active, because a majority of them is not running or cannot reach each other")

// Action is what a Command does.
type Action string

// The actions.
const (
	Add    Action = "add"
	Remove Action = "remove"
	Switch Action = "switch" // without an address, to the standby that is furthest on
)

// Command is an operator's request.
type Command struct {
	Action  Action `json:"action"`
	Address string `json:"address"`
	User    string `json:"user"`
	// Forwarded is set if a standby took the request.
	Forwarded bool `json:"-"`
}

type answer struct {
	Error string `json:"error,omitempty"`
}

// Do returns when a change of members has committed, or a switch has begun. An added replica goes on catching up.
func (g *Group) Do(ctx context.Context, command Command) error {
	var leads, isMember bool
	var leader string
	g.locked(func() {
		leads, isMember = g.isLeader(), g.state.isMember()
		if m := g.state.Group.byID(g.leader); m != nil {
			leader = m.Address
		}
	})
	switch {
	case leads:
		return g.execute(ctx, command)
	case !isMember:
		return errors.New("this replica is not in a group, so it cannot pass the command on: send it to the active replica, with --url")
	case leader == "":
		return ErrNoMajority
	}
	c, err := g.dial(ctx, leader, forCommand)
	if err != nil {
		return fmt.Errorf("%w: cannot reach %s: %s", ErrNoMajority, leader, describe(err))
	}
	defer c.close()
	c.setTimeout(2 * commandTimeout)
	if err := writeJSON(c, command); err != nil {
		return err
	}
	result, err := readJSON[answer](c)
	if result.Error != "" {
		return errors.New(result.Error)
	}
	return err
}

func (g *Group) serveCommand(c *conn) {
	command, err := readJSON[Command](c)
	if err != nil {
		return
	}
	command.Forwarded = true
	var result answer
	if err := g.execute(g.ctx, command); err != nil {
		result.Error = err.Error()
	}
	_ = writeJSON(c, result) // The standby reports a missing answer.
}

func (g *Group) execute(ctx context.Context, command Command) error {
	if g.opt.Admit != nil {
		if err := g.opt.Admit(command); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	var err error
	switch command.Action {
	case Add:
		err = g.add(ctx, command.Address)
	case Remove:
		err = g.remove(ctx, command.Address)
	case Switch:
		err = g.await(ctx, func() (bool, error) { return g.beginSwitch(command.Address) })
	default:
		err = fmt.Errorf("the active replica cannot %q: upgrade it", command.Action)
	}
	if errors.Is(err, context.DeadlineExceeded) && command.Action == Switch {
		return errors.New("the standby has not caught up, so nothing has changed: waybill replica list shows its lag")
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%w; the change may still take effect, so look at waybill replica list", ErrNoMajority)
	}
	return err
}

// change proposes what edit makes of the members, until edit leaves them as they are.
func (g *Group) change(ctx context.Context, edit func(next *membership) error) error {
	return g.await(ctx, func() (bool, error) {
		if !g.isLeader() {
			return false, ErrNoMajority
		}
		next := g.state.Group.edited()
		if err := edit(&next); err != nil || slices.Equal(next.Members, g.state.Group.Members) {
			return true, err
		}
		g.proposeMembers(next)
		return false, nil
	})
}

// proposeMembers does nothing while another change is under way.
func (g *Group) proposeMembers(next membership) {
	if g.committed < g.membershipDue {
		return
	}
	encoded, _ := json.Marshal(next) // Numbers and texts always encode.
	if g.raft.ProposeConfChange(&pb.ConfChange{Type: new(pb.ConfChangeUpdateNode), Context: encoded}) == nil {
		g.membershipDue = g.log.last() + 1
	}
}

func (g *Group) add(ctx context.Context, address string) error {
	c, err := g.dial(ctx, address, forProbe)
	if err != nil {
		return fmt.Errorf("cannot add %s (%s): there must be a replica with that replication.listen, started with copies of this "+
			"node's keys and no data", address, describe(err))
	}
	c.close()
	ownHost, _, _ := net.SplitHostPort(c.socket.LocalAddr().String())
	return g.change(ctx, func(next *membership) error {
		known := next.byID(c.peer.ID)
		switch {
		case known != nil && known.Address != address:
			return fmt.Errorf("that replica is a member already, as %s", known.Address)
		case next.byAddress(address) != nil:
			return nil
		case len(next.Members) == MaxMembers:
			return fmt.Errorf("a group has at most %d replicas: remove one first", MaxMembers)
		}
		self := next.byID(g.state.ID)
		self.Address = withHost(self.Address, ownHost)
		next.Members = append(next.Members, member{ID: c.peer.ID, Address: address, Endpoints: c.peer.Endpoints})
		return nil
	})
}

func (g *Group) remove(ctx context.Context, address string) error {
	var found bool
	err := g.change(ctx, func(next *membership) error {
		switch m := next.byAddress(address); {
		case m == nil && !found:
			return noSuchReplica(address)
		case m != nil && m.ID == g.state.ID:
			return fmt.Errorf("%s is the active replica: hand over with waybill replica switch first", address)
		}
		found = true
		next.Members = slices.DeleteFunc(next.Members, func(m member) bool { return m.Address == address })
		margin := 0
		for _, m := range next.Members {
			if m.Voter && (m.ID == g.state.ID || g.routes[m.ID] != nil) {
				margin++
			} else if m.Voter {
				margin--
			}
		}
		if margin <= 0 {
			return fmt.Errorf("without %s, too few replicas would be running to go on: remove or start those that are down first", address)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return g.await(ctx, func() (bool, error) { return g.votersHaveApplied(g.state.Group.Index), nil })
}

func noSuchReplica(address string) error {
	return fmt.Errorf("there is no replica at %s: waybill replica list shows their addresses", address)
}

// repairMembers makes one change that needs no operator: it puts a replica that has lost its data in place of its old self,
// gives a vote to one that has caught up, or notes new endpoints.
func (g *Group) repairMembers() {
	next := g.state.Group.edited()
	for i := range next.Members {
		m := &next.Members[i]
		switch p := g.peers[m.Address]; {
		case p == nil && m.Endpoints != g.opt.Endpoints:
			m.Endpoints = g.opt.Endpoints
		case p == nil:
			continue
		case p.newcomer != 0 && next.byID(p.newcomer) == nil:
			m.ID, m.Voter = p.newcomer, false
		case !m.Voter && g.isLevel(m):
			m.Voter = true
		case m.Endpoints != p.endpoints && g.routes[m.ID] != nil:
			m.Endpoints = p.endpoints
		default:
			continue
		}
		g.proposeMembers(next)
		return
	}
}

func (g *Group) beginSwitch(address string) (begun bool, err error) {
	to := g.state.Group.byAddress(address)
	if address == "" {
		to = g.bestSuccessor()
	}
	switch {
	case !g.isLeader():
		return false, ErrNoMajority
	case g.tenure == nil || g.tenure.successor != 0:
		return false, nil
	case to == nil && address == "" && g.state.Group.find(func(m member) bool { return m.Voter && g.routes[m.ID] != nil }) != nil:
		return false, nil
	case to == nil && address == "":
		return false, errors.New("no standby is running and caught up: waybill replica list shows them")
	case to == nil:
		return false, noSuchReplica(address)
	case to.ID == g.state.ID:
		return true, nil
	case g.routes[to.ID] == nil:
		return false, fmt.Errorf("%s is not running, or cannot be reached: waybill replica list says why", address)
	case !to.Voter || !g.isLevel(to) || g.state.Seen[to.ID] < g.state.Group.Index:
		return false, nil // Until it has caught up, and knows that it votes, it would not stand.
	}
	g.tenure.successor = to.ID
	close(g.tenure.switching)
	return true, nil
}

func (g *Group) bestSuccessor() (best *member) {
	matched := g.matched()
	for _, m := range g.state.Group.Members {
		if m.Voter && g.isLevel(&m) && (best == nil || matched[m.ID] > matched[best.ID]) {
			best = &m
		}
	}
	return best
}

// transferTo gives up the lease, because the successor is elected without waiting for it to end.
func (g *Group) transferTo(id uint64) {
	g.leaseEnds = time.Time{}
	g.raft.TransferLeader(id)
}

// HandOver lets a standby take over at once from a replica that is about to close. It comes after Tenure.End.
func (g *Group) HandOver() {
	var begun bool
	g.locked(func() {
		if best := g.bestSuccessor(); g.isLeader() && best != nil {
			g.transferTo(best.ID)
			begun = true
		}
	})
	ctx, cancel := context.WithTimeout(context.Background(), voteDelay)
	defer cancel()
	// If it takes longer, the others hold an election.
	_ = g.await(ctx, func() (bool, error) { return !begun || g.leader != 0 && !g.isLeader(), nil })
}
