package mesh

// This file sorts out what the disk holds about a peer.

import (
	"errors"

	"github.com/waybill-broker/waybill/internal/mesh/wantlog"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

// stored is what the disk holds about a peer.
type stored struct {
	state         peerState
	outbox, inbox []*logstore.Log
	told, heard   replayed
	stale         []*logstore.Log // of no further use
}

// replayed is a whole want-log, with the facts that stand in it.
type replayed struct {
	log   *logstore.Log
	facts []wantlog.Fact
}

// load sorts out the logs between us and a node, which are in the order in which they were begun here.
func (m *Mesh) load(node Node, logs []*logstore.Log) (*stored, error) {
	s := &stored{}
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
	for _, l := range logs {
		s.sort(l, m.opt)
	}
	return s, errors.Join(s.told.replay(), s.heard.replay())
}

func (s *stored) sort(l *logstore.Log, opt Options) {
	kind, from, _ := splitLogName(l.ID().Name)
	ours, held := from == opt.Name, l.Durable()
	switch {
	case l.ID().Network != opt.Network:
		s.stale = append(s.stale, l)
	case kind == kindOutbox && ours:
		s.outbox = append(s.outbox, l)
	case kind == kindOutbox:
		s.inbox = append(s.inbox, l)
	case !wantlog.Whole(held.Head) || held.Fork != nil:
		s.stale = append(s.stale, l)
	default:
		latest := &s.heard
		if ours {
			latest = &s.told
		}
		if latest.log != nil {
			s.stale = append(s.stale, latest.log)
		}
		latest.log = l
	}
}

func (r *replayed) replay() (err error) {
	if r.log != nil {
		r.facts, err = wantlog.Replay(r.log)
	}
	return err
}

// dropStale returns how many messages of this node's were still owed in those logs.
func (s *stored) dropStale(batch *store.Batch, self string) (owed uint64) {
	for _, l := range s.stale {
		if kind, from, _ := splitLogName(l.ID().Name); kind == kindOutbox && from == self {
			owed += l.LastRecord() - l.Staged().Base.Records
		}
		l.Drop(batch)
	}
	return owed
}
