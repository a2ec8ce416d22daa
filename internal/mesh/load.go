package mesh

// This file loads a peer's stored state and logs.

import (
	"errors"

	"github.com/waybill-broker/waybill/internal/mesh/wantlog"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

// storedPeer is what the store holds about a peer.
type storedPeer struct {
	addresses                       []string
	state                           peerState
	outbox, inbox                   []*logstore.Log
	localInterests, remoteInterests replayedLog
	partialParcel                   []byte
	stale                           []*logstore.Log // of no further use
}

// replayedLog is a complete want-log, with the facts that are in force at its end.
type replayedLog struct {
	log   *logstore.Log
	facts []wantlog.Fact
}

// load reads a peer's state, and sorts the logs between the two nodes by their use. They must be in the order of their
// creation.
func (m *Mesh) load(node Node, logs []*logstore.Log) (*storedPeer, error) {
	s := &storedPeer{}
	value, found, err := m.store.Get(stateKey(node.Name))
	if err != nil {
		return nil, err
	}
	if found && s.state.decode(value) != nil {
		return nil, store.Damaged("the record of the peer "+node.Name, record.ErrMalformed)
	}
	if s.state.member != node.Member { // Nothing that was meant for another member may reach this one.
		s.state, s.stale = peerState{member: node.Member}, logs
		s.state.renewNonce()
		return s, nil
	}
	if s.addresses, err = m.loadAddresses(node.Name); err != nil {
		return nil, err
	}
	if s.partialParcel, err = m.loadFragments(node.Name); err != nil {
		return nil, err
	}
	for _, l := range logs {
		s.classify(l, m.opt)
	}
	return s, errors.Join(s.localInterests.replay(), s.remoteInterests.replay())
}

func (s *storedPeer) classify(l *logstore.Log, opt Options) {
	kind, from, _ := splitLogName(l.ID().Name)
	ours, durable := from == opt.Name, l.Durable()
	switch {
	case l.ID().Network != opt.Network:
		s.stale = append(s.stale, l)
	case kind == kindOutbox && ours:
		s.outbox = append(s.outbox, l)
	case kind == kindOutbox:
		s.inbox = append(s.inbox, l)
	case !wantlog.IsComplete(durable.Head) || durable.Fork != nil:
		s.stale = append(s.stale, l)
	default:
		latest := &s.remoteInterests
		if ours {
			latest = &s.localInterests
		}
		if latest.log != nil {
			s.stale = append(s.stale, latest.log)
		}
		latest.log = l
	}
}

func (r *replayedLog) replay() (err error) {
	if r.log != nil {
		r.facts, err = wantlog.Replay(r.log)
	}
	return err
}

// dropStale deletes the stale logs, and returns how many of this node's messages in them were not acknowledged.
func (s *storedPeer) dropStale(batch *store.Batch, self string) (unacknowledged uint64) {
	for _, l := range s.stale {
		if kind, from, _ := splitLogName(l.ID().Name); kind == kindOutbox && from == self {
			unacknowledged += l.LastRecord() - l.Staged().Base.Records
		}
		l.Drop(batch)
	}
	return unacknowledged
}
