// Package machine is the ledger's state machine: a block and the stored state go in, and changes come out.
//
// It is deterministic. It reads no clock and no configuration, and nothing that it writes depends on the order of a
// map. It trusts no transaction, because a proposer may put anything in a block.
//
// What it does is set by the version of the rules in force: see Rules. A released version never changes.
package machine

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"maps"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/ledger/machine/directory"
	"github.com/waybill-broker/waybill/internal/ledger/machine/model"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

const maxEvidence = 100

// State is where the machine stands after a block. It is never changed once it has been returned.
// From rules 2 on the app hash covers every field that WithoutLastBlock keeps.
type State struct {
	Genesis    op.Hash
	Rules      int   // the version that runs the next block
	RulesSince int64 // the first height under that version
	Height     int64
	Time       op.Time
	Commitment receipt.Commitment
	Verdicts   op.Hash          // from rules 2 on, a hash chain over the code of every op
	Frontier   [][]byte         // the right edge of the event log
	Due        op.Time          // no deadline comes before this; 0 if there is none
	Swept      op.Time          // no op_id is to be forgotten before this
	Day        int64            // since 1970
	Used       map[string]int64 // bytes that each member has added on that day
	Leaving    []op.Node        // validators that this block removed, and that still sign the next
	Evidence   []op.Evidence
	Links      []op.Link     `json:",omitempty"`
	LinkVotes  []op.OpenVote `json:",omitempty"`

	Directory *op.Directory `json:"-"`
}

const day = op.Time(24 * time.Hour / time.Millisecond)

// UsedBy is how many bytes a member has added on the day of now.
func (s *State) UsedBy(member string, now op.Time) uint64 {
	if int64(now/day) > s.Day {
		return 0
	}
	return uint64(s.Used[member])
}

// Block is a decided block.
type Block struct {
	Height   int64
	Time     op.Time
	Proposer [20]byte // its address
	Txs      [][]byte
	Offences []Offence
}

// Offence is proof, which consensus has checked, that a validator signed twice.
type Offence struct {
	Address [20]byte
	Height  int64
	Time    op.Time
}

// Effects is what a block did.
type Effects struct {
	State   *State
	Changes []Change
	Packs   []PackResult
	Power   []directory.Power
	Tally   op.Upgrade     // for the rules after those of State
	Leaves  []receipt.Leaf // that it put in the tree, apart from those of a migration
}

// Change is an event with the asset before it, which is nil for a new one, and after it.
type Change struct {
	Event         op.Event
	Before, After *op.Asset
}

// PackResult is what became of a pack that its node did sign.
type PackResult struct {
	Node       string
	Epoch      uint64
	First      uint64 // the n of the first verdict
	Verdicts   []row.Verdict
	Batches    map[int][]row.Verdict // for each verdict that is of an atomic batch, by its index, those of the batch's ops
	Incomplete bool                  // ops were left over, and must be sent again
}

// Machine applies one network's blocks, one at a time.
type Machine struct {
	genesis op.Genesis
	cache   modelCache
}

// New makes a machine.
func New(genesis op.Genesis) *Machine {
	return &Machine{genesis: genesis, cache: modelCache{models: map[string]*model.Compiled{}}}
}

// Genesis is where the network starts.
func (m *Machine) Genesis() op.Genesis { return m.genesis }

// Load reads the state that r holds, or makes the one before the first block.
func Load(r row.Reader, genesis op.Genesis) (*State, error) {
	d, err := genesis.Directory()
	if err != nil {
		return nil, err
	}
	s := row.GetJSON[State](r, row.Meta.Key())
	if s == nil {
		s = &State{
			Genesis: genesis.Hash(), Rules: genesis.Rules, RulesSince: 1, Time: genesis.Time,
			Commitment: receipt.Commitment{Rest: genesis.Hash(), Names: withValidators(nil, d)},
		}
		if RulesOf(s.Rules).hashesAllState {
			s.Commitment.Rest, err = s.Digest()
		}
	}
	s.Rules, s.RulesSince = max(1, s.Rules), max(1, s.RulesSince) // The first release stored neither.
	if s.Rules > op.Rules {
		return nil, fmt.Errorf("the ledger was %w (rules %d; this one runs up to %d): upgrade this binary", op.ErrTooNew, s.Rules, op.Rules)
	}
	if s.Directory = row.GetJSON[op.Directory](r, row.Directory.Key()); s.Directory == nil {
		s.Directory = d
	}
	return s, err
}

// run is the work on one block.
type run struct {
	*Machine
	Effects
	rules    *Rules
	w        row.Writer
	assets   map[string]loadedAsset
	actors   map[op.Actor]*op.ActorInfo
	models   map[string]*model.Compiled // those that this block has used, by key
	latest   map[string]uint64          // revisions, by type
	leaves   map[op.Hash]receipt.Leaf
	events   [][]byte
	creators []byte              // this block's row of row.Creators
	retries  map[op.Time][]byte  // what this block remembers, by when it may be forgotten
	opened   []row.Key           // the deadlines that this block set
	packed   map[string][]string // the ids that this block put into each container
	outer    *run                // for the trial of an atomic batch, the run that it is part of
	verdicts hash.Hash           // nil until there is one
	meter
}

// newRun starts work on s, which it changes.
func (m *Machine) newRun(w row.Writer, s *State) *run {
	r := &run{
		Machine: m, Effects: Effects{State: s}, rules: RulesOf(s.Rules), w: w, assets: map[string]loadedAsset{}, actors: map[op.Actor]*op.ActorInfo{},
		models: map[string]*model.Compiled{}, latest: map[string]uint64{}, leaves: map[op.Hash]receipt.Leaf{}, retries: map[op.Time][]byte{},
		packed: map[string][]string{}, meter: meter{compiled: map[string]int{}},
	}
	if r.rules.hashesAllState {
		r.w = hashingWriter{w, r.leaves}
	}
	return r
}

// Apply runs a block on the state before it, and writes all that it changes to w. It fails only if the block brings
// in rules that this release lacks.
func (m *Machine) Apply(w row.Writer, before *State, block Block) (Effects, error) {
	s := *before
	s.Height, s.Time, s.Used, s.Leaving = block.Height, max(block.Time, before.Time), maps.Clone(before.Used), nil
	if today := int64(s.Time / day); today != s.Day || s.Used == nil {
		s.Day, s.Used = today, map[string]int64{}
	}
	s.Directory = directory.Lapse(s.Directory, s.Time)
	r := m.newRun(w, &s)
	if !r.rules.hashesAllState {
		r.forgetRetries()
	}
	r.expireDue()
	r.runTransactions(block)
	for _, offence := range block.Offences {
		r.recordOffence(offence)
	}
	r.updateValidators(before.Directory)
	if r.rules.hashesAllState && r.verdicts != nil {
		// Forgetting changes the app hash, and so asks for another block. An idle ledger must not keep itself busy.
		r.forgetRetries()
	}
	r.seal()
	err := m.Upgrade(w, &r.Effects)
	return r.Effects, err
}

func (r *run) runTransactions(block Block) {
	wastedBytes, ticked := 0, false
	for _, tx := range block.Txs {
		pack, ok := ParsePack(tx)
		r.Changes = slices.Grow(r.Changes, len(pack.Entries))
		if ok && r.applyPack(pack, len(tx)) {
			continue
		}
		_, tick := ParseTick(tx)
		if tick && r.State.Due != 0 {
			r.hashVerdict([]byte{kindTick}, "")
		}
		if !tick || ticked {
			wastedBytes += len(tx) + r.rules.costs.transaction
		}
		ticked = ticked || tick
	}
	// The proposer pays for what is forged, replayed or garbage, or it could spend the bytes of whoever signed that.
	if proposer := r.State.validator(block.Proposer); proposer != nil && wastedBytes > 0 && r.rules.chargesAllBytes {
		r.State.Used[proposer.Member] += int64(wastedBytes)
	}
}

// validator finds a present or former validator by its address, or returns nil.
func (s *State) validator(address [20]byte) *receipt.Name {
	for i, name := range s.Commitment.Names {
		if sum := sha256.Sum256(name.Key[:]); [20]byte(sum[:]) == address {
			return &s.Commitment.Names[i]
		}
	}
	return nil
}

func (r *run) recordOffence(offence Offence) {
	s := r.State
	if name := s.validator(offence.Address); name != nil {
		kept := s.Evidence[max(0, len(s.Evidence)+1-maxEvidence):]
		s.Evidence = append(slices.Clip(kept), op.Evidence{Member: name.Member, Node: name.Node, Height: offence.Height, Time: offence.Time})
	}
}

// updateValidators stores a changed directory and works out the changes of power.
func (r *run) updateValidators(before *op.Directory) {
	s := r.State
	if s.Directory == before {
		return
	}
	row.SetJSON(r.w, row.Directory.Key(), s.Directory)
	if r.Power = directory.PowerChanges(before, s.Directory); len(r.Power) == 0 {
		return
	}
	r.w.Set(row.ValidatorChanges.Key().Number(uint64(s.Height+1)), []byte{})
	s.Commitment.Names = withValidators(s.Commitment.Names, s.Directory)
	for _, change := range r.Power {
		if s.Directory.NodeByKey(change.Key) == nil {
			s.Leaving = append(s.Leaving, *before.NodeByKey(change.Key))
		}
	}
}

// withValidators is names with the directory's validators added.
func withValidators(names []receipt.Name, d *op.Directory) []receipt.Name {
	names = slices.Clone(names)
	for _, node := range d.Nodes {
		if name := (receipt.Name{Key: node.Key, Member: node.Member, Node: node.Name}); node.Power > 0 && !slices.Contains(names, name) {
			names = append(slices.DeleteFunc(names, func(old receipt.Name) bool { return old.Key == node.Key }), name)
		}
	}
	return names
}
