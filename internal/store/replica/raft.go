package replica

// This file drives the Raft state machine. Whoever has an input for it takes the lock, and passes on its output.

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/waybill-broker/waybill/internal/store"
)

// A replica that has heard the leader helps to elect no other for voteDelay. The leader acknowledges only until
// leaseTime after it sent a heartbeat that a majority has answered, so it has stopped before another can begin.
const (
	tickInterval   = 50 * time.Millisecond
	electionTicks  = 24 // a standby stands after one to two times this many
	heartbeatTicks = 4
	voteDelay      = time.Second
	leaseTime      = 900 * time.Millisecond

	maxMessageBytes  = 1 << 20
	maxInflightBytes = 8 << 20
	maxInflight      = 512

	// transferContext marks the request for a vote that the leader itself has asked for, having stopped serving.
	transferContext = "CampaignTransfer"
)

// locked runs f under mu, and then handles all that Raft has to say. After a failure it does nothing.
func (g *Group) locked(f func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return
	}
	defer func() {
		if cause := recover(); cause != nil { // That is how the library reports a log that it cannot read or believe.
			g.fail(fmt.Errorf("this replica cannot go on: %v; wipe it, and the active replica fills it again", cause))
		}
	}()
	f()
	g.drain(false)
}

func (g *Group) startRaft() {
	g.committed = 0
	if g.state.isMember() {
		g.committed = max(g.state.Checkpoint, g.state.Group.Index)
	}
	var err error
	g.raft, err = raft.NewRawNode(&raft.Config{
		ID: g.state.ID, Storage: raftStorage{g}, Applied: g.committed, Logger: raftLogger{g.opt.Log},
		ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks, CheckQuorum: true, PreVote: true,
		MaxSizePerMsg: maxMessageBytes, MaxInflightMsgs: maxInflight, MaxInflightBytes: maxInflightBytes,
		AsyncStorageWrites: true, DisableProposalForwarding: true, StepDownOnRemoval: true,
	})
	if err != nil {
		g.fail(err)
	}
}

func (g *Group) takeNewID() {
	g.state.ID, g.state.Seen, g.log.hard = newID(), nil, hardState{}
}

// leave gives up this replica's id and its vote. The reason tells the operator what happens next.
func (g *Group) leave(reason string) {
	g.opt.Log.Error(reason)
	g.endLeadership()
	g.takeNewID()
	g.state.Outside, g.leader = reason, raft.None
	g.saveState()
	for l := range g.links {
		l.close()
	}
	g.startRaft()
	g.announce()
}

func (g *Group) isLeader() bool { return g.leader == g.state.ID }

// tick is Raft's clock, and that of all other periodic work.
func (g *Group) tick() {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for count := 1; ; count++ {
		select {
		case <-ticker.C:
		case <-g.ctx.Done():
			return
		case <-g.log.db.Failed():
			g.fail(g.log.db.Err())
			return
		}
		g.locked(func() {
			g.raft.Tick()
			g.drain(false)
			if count == electionTicks && g.leader == raft.None && g.isFirstVoter() {
				_ = g.raft.Campaign() // It only makes the outcome of a common start predictable.
			}
			if count%heartbeatTicks == 0 {
				g.maintain()
			}
		})
	}
}

func (g *Group) isFirstVoter() bool {
	first := g.state.Group.find(func(m member) bool { return m.Voter })
	return first != nil && first.ID == g.state.ID
}

func (g *Group) maintain() {
	if g.isLeader() {
		g.renewLease()
		g.measureLag()
		g.repairMembers()
	}
	if g.tenure != nil {
		g.tenure.maintain()
	}
	g.trimLog()
	if g.stateChanged {
		g.saveState()
	}
}

// renewLease has Raft confirm with a majority that this replica leads. The answer carries the time of the question.
func (g *Group) renewLease() {
	g.raft.ReadIndex(binary.BigEndian.AppendUint64(nil, uint64(time.Since(g.started))))
}

func (g *Group) hasLease() bool { return g.isLeader() && time.Now().Before(g.leaseEnds) }

// receive takes a message from another replica.
func (g *Group) receive(m *pb.Message) {
	switch m.GetType() {
	case pb.MsgVote, pb.MsgPreVote:
		if !g.state.isMember() || time.Since(g.heardLeader) < voteDelay && string(m.GetContext()) != transferContext {
			return
		}
	case pb.MsgHeartbeat, pb.MsgApp, pb.MsgSnap:
		if m.GetTerm() < g.log.hard.term {
			break
		}
		g.heardLeader = time.Now()
		if m.GetType() == pb.MsgHeartbeat && m.GetCommit() > (raftStorage{g}).visible().last() {
			g.leave(oldCopyReason) // It once told the leader that it had that entry.
			return
		}
	}
	g.step(m)
}

func (g *Group) step(m *pb.Message) {
	_ = g.raft.Step(m) // An error means that the sender is not a member.
	g.drain(m.GetType() == pb.MsgAppResp && !m.GetReject() && g.committed >= g.membershipDue)
}

// drain handles Raft's output. After an acknowledgement, the leader would send each standby an append without entries,
// only to say what has committed. Those are dropped, because the next append or heartbeat says the same. A change of
// members does not wait for that: until a standby knows of it, the standby counts majorities among the old members.
func (g *Group) drain(dropEmptyAppends bool) {
	for g.raft.HasReady() {
		ready := g.raft.Ready()
		var local []*pb.Message
		for _, m := range ready.Messages {
			switch {
			case raft.IsLocalMsgTarget(m.GetTo()):
				local = append(local, m)
			case m.GetType() == pb.MsgSnap:
				g.beginSnapshot(m)
			case !dropEmptyAppends || m.GetType() != pb.MsgApp || len(m.GetEntries()) > 0:
				g.send(m)
			}
		}
		if ready.SoftState != nil {
			g.setLeader(ready.Lead)
		}
		for _, confirmed := range ready.ReadStates {
			g.extendLease(time.Duration(binary.BigEndian.Uint64(confirmed.RequestCtx)))
		}
		g.handleLocal(local)
	}
}

// handleLocal lets Raft go on only after both messages are handled, since its next output may rest on either.
func (g *Group) handleLocal(messages []*pb.Message) {
	var responses []*pb.Message
	for _, m := range messages {
		if m.GetType() == pb.MsgStorageAppend {
			responses = append(responses, g.persist(m)...)
			continue
		}
		if !g.commit(m.GetEntries()) {
			return
		}
		responses = append(responses, m.GetResponses()...)
	}
	g.respond(responses)
}

func (g *Group) respond(responses []*pb.Message) {
	for _, m := range responses {
		if m.GetTo() == g.state.ID {
			g.step(m)
		} else {
			g.send(m)
		}
	}
}

func (g *Group) setLeader(id uint64) {
	if id == g.leader {
		return
	}
	g.endLeadership()
	g.leader, g.reported = id, nil
	if g.isLeader() {
		g.membershipDue = g.log.last() + 1 // Its first entry is about to be appended.
		g.renewLease()
	}
	g.announce()
}

func (g *Group) endLeadership() {
	g.leaseEnds = time.Time{}
	if g.tenure != nil {
		g.tenure.revoke("it has lost the majority of the replicas, or another has been elected")
	}
}

func (g *Group) extendLease(asked time.Duration) {
	if g.isLeader() {
		lapsed := !g.hasLease()
		g.leaseEnds = g.started.Add(asked + leaseTime)
		if lapsed {
			g.announce()
		}
	}
}

// persist stages what Raft wants on disk. It returns the responses if they need not wait for a sync.
func (g *Group) persist(m *pb.Message) (now []*pb.Message) {
	mustSync := len(m.GetEntries()) > 0 || m.Snapshot != nil
	if m.Term != nil {
		mustSync = mustSync || m.GetTerm() != g.log.hard.term || m.GetVote() != g.log.hard.vote
		g.log.hard = hardState{m.GetTerm(), m.GetVote(), m.GetCommit()}
	}
	if !mustSync && (g.unsyncedAppends == 0 || len(m.GetResponses()) == 0) {
		return m.GetResponses()
	}
	id := g.state.ID
	g.unsyncedAppends++
	g.log.db.Update(func(batch *store.Batch) {
		if m.Snapshot != nil {
			g.acceptSnapshot(batch, m.Snapshot)
		}
		if len(m.GetEntries()) > 0 {
			g.log.append(batch, m.GetEntries())
		}
		if mustSync {
			g.log.stageHardState(batch)
		}
		batch.AfterSync(func() {
			g.locked(func() {
				g.unsyncedAppends--
				if g.state.ID == id {
					g.respond(m.GetResponses())
				}
			})
		})
	})
	return nil
}

// commit takes the next committed entries. It returns false if one of them has removed this replica.
func (g *Group) commit(entries []*pb.Entry) bool {
	for _, e := range entries {
		g.committed = e.GetIndex()
		if e.GetType() == pb.EntryConfChange && !g.changeMembers(e) {
			return false
		}
	}
	g.log.evict(g.committed)
	if g.tenure != nil {
		g.tenure.release()
	} else if g.isLeader() {
		g.wakeFollower()
	}
	return true
}

func (g *Group) changeMembers(e *pb.Entry) (stillMember bool) {
	var change pb.ConfChange
	var next membership
	err := proto.Unmarshal(e.GetData(), &change)
	if err == nil {
		err = json.Unmarshal(change.GetContext(), &next)
	}
	if err != nil {
		g.fail(store.Damaged(fmt.Sprintf("entry %d of the Raft log", e.GetIndex()), err))
		return false
	}
	next.Index = e.GetIndex()
	if next.byID(g.state.ID) == nil {
		g.leave(removedReason)
		return false
	}
	for _, change := range g.state.Group.changesTo(&next) {
		g.raft.ApplyConfChange(change)
		if change.GetType() == pb.ConfChangeAddNode {
			g.promotedAt[change.GetNodeId()] = next.Index
		}
	}
	g.setMembers(next)
	g.saveState()
	return true
}

func (g *Group) setMembers(next membership) {
	g.state.Group = next
	for id := range g.state.Seen {
		if next.byID(id) == nil {
			delete(g.state.Seen, id)
		}
	}
	g.dialMembers()
	g.announce()
}
