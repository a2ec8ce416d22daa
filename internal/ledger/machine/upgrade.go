package machine

// Moving a network to the next version of the rules.
//
// A validator signals with a pack of empty entries in a reserved epoch, which raises its counter for that epoch to the
// version that it means. Every release refuses such entries alike and stores the counter. So the signals of a network
// are in the state of a node that knew nothing of them, and it can count them once it has been upgraded.
//
// The block that completes the vote runs under the old rules, and the migration follows it. A node that was left behind
// has therefore given only right answers, and cannot take the next block because its app hash differs.

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

// Signal is a reserved epoch. A node's own epochs are times, which never come near these.
type Signal uint64

// The signals.
const (
	CanRun   Signal = math.MaxUint64     // the node's binary runs the rules up to a version
	VotesFor Signal = math.MaxUint64 - 1 // an admin of the node votes for the rules up to a version
)

// Pack is a node's signal for a version.
func (s Signal) Pack(node string, version int) Pack {
	return Pack{Node: node, Epoch: uint64(s), First: 1, Entries: make([][]byte, version)}
}

// IsSignal reports whether the pack is in a reserved epoch.
func (p *Pack) IsSignal() bool { return p.Epoch >= uint64(VotesFor) }

// Given reports whether a node has signalled this version or a later one.
func (s Signal) Given(r row.Reader, node string, version int) bool {
	return row.NextOp(r, node, uint64(s)) > uint64(version)
}

// Tally counts the signals for the version after the one in force, and reports whether they carry it. Those of
// followers do not count.
//
// A version needs the votes of more than two thirds of the members that have a validator, and validators with more than
// two thirds of the power that can run it. A network of one member needs no vote, but all of its validators.
func Tally(r row.Reader, s *State) (tally op.Upgrade, carried bool) {
	tally = op.Upgrade{Rules: s.Rules + 1, Voted: []string{}, NotVoted: []string{}, NotReady: []string{}}
	var ready, total int64
	voted := map[string]bool{}
	for _, node := range s.Directory.Nodes {
		if node.Follower {
			continue
		}
		total += node.Power
		voted[node.Member] = voted[node.Member] || VotesFor.Given(r, node.Name, tally.Rules)
		if CanRun.Given(r, node.Name, tally.Rules) {
			ready += node.Power
		} else {
			tally.NotReady = append(tally.NotReady, node.Name)
		}
	}
	if len(s.Directory.Members) == 1 {
		return tally, ready == total
	}
	for _, member := range s.Directory.Members {
		if yes, hasValidator := voted[member.Name]; yes {
			tally.Voted = append(tally.Voted, member.Name)
		} else if hasValidator {
			tally.NotVoted = append(tally.NotVoted, member.Name)
		}
	}
	tally.Needed = len(voted)*2/3 + 1
	return tally, len(tally.Voted) >= tally.Needed && 3*ready > 2*total
}

// Upgrade counts the signals, and moves the state that a block left to the next rules if they carry those. Apply calls
// it. So does whoever opens a store, whose last block an older release may have applied.
func (m *Machine) Upgrade(w row.Writer, last *Effects) error {
	s := *last.State
	var carried bool
	last.Tally, carried = Tally(w, &s)
	// After a change of power the old validators still sign the next block, and the tally says nothing of them.
	if !carried || s.RulesSince > s.Height || w.Get(row.ValidatorChanges.Key().Number(uint64(s.Height+1))) != nil {
		return nil
	}
	if s.Rules++; s.Rules > op.Rules {
		return fmt.Errorf("the network moves to rules %d after block %d, and this binary runs up to rules %d: upgrade it", s.Rules, s.Height, op.Rules)
	}
	s.RulesSince = s.Height + 1
	r := m.newRun(w, &s)
	r.rules.migrate(r, last.Changes)
	r.seal()
	last.State = &s
	last.Tally, _ = Tally(w, &s)
	return nil
}

// creatorsPerRow is how many bytes of a migrated list of creators make one row.
const creatorsPerRow = 64 << 10

// migrateToRules2 brings into the tree what rules 1 left out. It rewrites no asset and no event.
func (r *run) migrateToRules2(lastChanges []Change) {
	s := r.State
	s.Verdicts = s.Commitment.Rest
	row.SetJSON(r.w, row.Directory.Key(), s.Directory)
	for _, table := range []row.Table{row.Counters, row.ValidatorChanges} {
		r.w.ScanMerged(table, func(rest, value []byte) { r.w.Set(table.Key().Bytes(rest), append([]byte{}, value...)) })
	}
	// Rules 1 kept no order of epochs, so all packs made under it are superseded. Their nodes sign them again.
	for _, node := range s.Directory.Nodes {
		row.SetCurrentEpoch(r.w, node.Name, row.CurrentEpoch{Switches: 1})
	}
	rewriteJSON[op.ActorInfo](r.w, row.Actors)
	rewriteJSON[op.ModelInfo](r.w, row.Models)
	r.migrateRetries()
	r.migrateCreators()
	r.migrateRequests(lastChanges)
}

func (r *run) migrateRequests(lastChanges []Change) {
	// The index of open requests does not have the last block's yet.
	var seqs []uint64
	r.w.Scan(row.Asks.Key().Name(""), nil, func(seq, _ []byte) bool {
		seqs = append(seqs, row.Number(seq))
		return true
	})
	for _, change := range lastChanges {
		if _, seq := change.After.Asks(); seq == change.Event.Seq {
			seqs = append(seqs, seq)
		}
	}
	for _, seq := range seqs {
		record := row.GetRecord(r.w, seq)
		if h := r.load(record.Asset); h.asset != nil {
			if _, open := h.asset.Asks(); open == seq {
				r.w.Set(row.Requests.Key().Number(seq), bytes.Clone(record.Event))
			}
		}
		delete(r.assets, record.Asset)
	}
}

// rewriteJSON puts a table's values in canonical form, which the first release did not.
func rewriteJSON[T any](w row.Writer, table row.Table) {
	w.ScanMerged(table, func(rest, _ []byte) {
		key := table.Key().Bytes(rest)
		row.SetJSON(w, key, row.GetJSON[T](w, key))
	})
}

func (r *run) migrateRetries() {
	r.w.ScanMerged(row.RetrySweep, func(rest, keys []byte) {
		var list []byte
		for key := range slices.Chunk(keys, row.RetryKeySize) {
			if retry, remembered := row.GetRetry(r.w, key, r.State.Time); remembered {
				list = retry.AppendListed(list, key)
			} else {
				r.w.Delete(key)
			}
		}
		r.w.Delete(row.RetrySweep.Key().Bytes(rest))
		if list != nil {
			r.w.Set(row.RetryLists.Key().Bytes(rest), list)
		}
	})
}

func (r *run) migrateCreators() {
	var list []byte
	var part uint64
	store := func() {
		r.w.Set(row.Creators.Key().Number(uint64(r.State.Height)).Number(part), list)
		list, part = nil, part+1
	}
	r.w.ScanMerged(row.Assets, func(id, value []byte) {
		if list = row.AppendCreator(list, string(id), row.CreatorOf(value)); len(list) >= creatorsPerRow {
			store()
		}
	})
	if list != nil {
		store()
	}
}
