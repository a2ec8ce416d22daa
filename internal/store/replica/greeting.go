package replica

// This file decides from two greetings whether two replicas may work together, before any Raft message passes.

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Why a replica has given up its id.
const (
	oldCopyReason = "this directory is an old copy: the other replicas remember more of it than it holds. It has no vote " +
		"and serves nothing until the active replica has filled it again, which happens by itself"
	missingStoreReason = "a store is missing from this replica's directory. It has no vote and serves nothing until the active " +
		"replica has filled it again, which happens by itself"
	missingLogReason = "the log is missing from this replica's directory, so its data is not whole. It has no vote and serves " +
		"nothing until the active replica has filled it again, which happens by itself. If the others are lost, restore a backup"
	copyReason = "this directory is a copy of a replica that is running. It serves nothing until it is added with waybill " +
		"replica add, which replaces its data"
	removedReason = "this replica has been removed from its group or replaced, and serves nothing: stop it and delete its data, " +
		"or add it again with waybill replica add"
	recoveredReason = "another replica of this group has been recovered and goes on without this one, which serves nothing: " +
		"add it again with waybill replica add"
	strayReason = "this directory runs as a node of its own, but a group with the same key has this address as a member. It " +
		"serves nothing until the active replica has filled it again, which happens by itself"
)

var errCopy = errors.New("two processes run on copies of one replica's directory: stop the copy, wipe it, and start it again")

type greeting struct {
	Format    int       `json:"format"`
	Purpose   purpose   `json:"purpose,omitempty"`
	Network   string    `json:"network"`
	ID        uint64    `json:"id"`
	Process   string    `json:"process"`
	Endpoints Endpoints `json:"endpoints"`

	Group membership        `json:"group"`
	Seen  map[uint64]uint64 `json:"seen,omitempty"`
	// Processes are those that answer at the members' addresses, by id.
	Processes map[uint64]string `json:"processes,omitempty"`
}

func (h *greeting) isMember() bool { return h.Group.byID(h.ID) != nil }

func (g *Group) greeting(purpose purpose) greeting {
	own := greeting{
		Format: FormatVersion, Purpose: purpose, Network: g.opt.Network, ID: g.state.ID, Process: g.process, Endpoints: g.opt.Endpoints,
		Group: g.state.Group, Seen: maps.Clone(g.state.Seen), Processes: map[uint64]string{},
	}
	for l := range g.links {
		if l.dialled {
			own.Processes[l.peer.ID] = l.peer.Process
		}
	}
	return own
}

// greet exchanges greetings, and then verdicts: each end checks what the other remembers of it.
func (g *Group) greet(c *conn, purpose purpose) (err error) {
	var own greeting
	g.locked(func() { own = g.greeting(purpose) })
	if err := errors.Join(g.Err(), writeJSON(c, own)); err != nil {
		return err
	}
	if c.peer, err = readJSON[greeting](c); err != nil {
		return err
	}
	g.locked(func() { err = g.checkPeer(&own, &c.peer) })
	var verdict answer
	if err != nil {
		verdict.Error = err.Error()
	}
	if sendErr := writeJSON(c, verdict); err != nil || sendErr != nil {
		return cmp.Or(err, sendErr)
	}
	if verdict, err = readJSON[answer](c); err == nil && verdict.Error != "" {
		err = fmt.Errorf("it says: %s", verdict.Error)
	}
	return err
}

func (g *Group) checkPeer(own, peer *greeting) error {
	switch {
	case peer.Format != FormatVersion:
		return fmt.Errorf("one replica speaks version %d of the replication protocol and the other %d: upgrade the older",
			FormatVersion, peer.Format)
	case peer.Network != own.Network:
		return errors.New("the two replicas have different genesis files: copy genesis.json from the active one")
	case own.ID != g.state.ID:
		return errors.New("this replica has just taken a new id")
	case peer.Process == own.Process:
		return errors.New("that is this replica's own address")
	}
	if !own.isMember() || !peer.isMember() {
		return nil
	}
	if reason := g.reasonToLeave(peer); reason != "" {
		g.leave(reason)
		return errors.New(reason)
	}
	process, answers := peer.Processes[own.ID]
	switch {
	case peer.Group.Name != own.Group.Name:
		return errors.New("the two replicas belong to different groups: wipe the one whose data is not wanted")
	case peer.ID == own.ID, answers && process != own.Process:
		return errCopy
	}
	return nil
}

// reasonToLeave says why this member must give up its id, given what another member knows, or is "".
func (g *Group) reasonToLeave(peer *greeting) string {
	own := &g.state.Group
	switch {
	case slices.Contains(peer.Group.Replaces, own.Name):
		return recoveredReason
	case peer.Group.Name != own.Name:
		if peer.Purpose == forLink && len(own.Members) == 1 && len(peer.Group.Members) > 1 && !slices.Contains(own.Replaces, peer.Group.Name) {
			return strayReason
		}
	case peer.Seen[g.state.ID] > g.durableCheckpoint:
		return oldCopyReason
	case peer.Group.Index > own.Index && peer.Group.byID(g.state.ID) == nil:
		return removedReason
	}
	return ""
}
