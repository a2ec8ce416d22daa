// Package machine is the ledger's state machine: a block and the stored state go in, and changes come out.
//
// It is deterministic. It reads no clock and no configuration, and nothing that it writes depends on the order of a
// map. It trusts no transaction, because a proposer may put anything in a block. What it does is version op.Rules
// of the rules, and must stay as it is for that version.
package machine

import (
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"maps"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/ledger/machine/directory"
	"github.com/waybill-broker/waybill/internal/ledger/machine/model"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/machine/tree"
)

// A block takes ops until it has done maxBlockWork, counted in bytes written. Those left over are sent again.
// This bounds its time and memory even if each small op rewrites a large asset or runs a costly schema.
const (
	maxBlockWork = 32 << 20
	workPerStep  = 16
	workPerModel = 1 << 20
)

const maxEvidence = 100

// State is where the machine stands after a block. It is never changed once it has been returned.
type State struct {
	Genesis    op.Hash
	Height     int64
	Time       op.Time
	Commitment receipt.Commitment
	Frontier   [][]byte         // the right edge of the event log
	Due        op.Time          // no deadline comes before this; 0 if there is none
	Swept      op.Time          // no op_id is to be forgotten before this
	Day        int64            // since 1970
	Used       map[string]int64 // bytes that each member has added on that day
	Leaving    []op.Node        // validators that this block removed, and that still sign the next
	Evidence   []op.Evidence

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
	Taken   []Taken
	Power   []directory.Power
}

// Change is an event with the asset before it, which is nil for a new one, and after it.
type Change struct {
	Event         op.Event
	Before, After *op.Asset
}

// Taken is what became of a pack that its node did sign.
type Taken struct {
	Node     string
	Epoch    uint64
	First    uint64 // the n of the first verdict
	Verdicts []row.Verdict
	Short    bool // ops were left over, and must be sent again
}

// Machine applies one network's blocks, one at a time.
type Machine struct {
	genesis op.Genesis
	models  map[string]*model.Compiled // a cache, by key
}

// New makes a machine.
func New(genesis op.Genesis) *Machine {
	return &Machine{genesis: genesis, models: map[string]*model.Compiled{}}
}

// Load reads the state that r holds, or makes the one before the first block.
func Load(r row.Reader, genesis op.Genesis) (*State, error) {
	d, err := genesis.Directory()
	if err != nil {
		return nil, err
	}
	s := row.GetJSON[State](r, row.Meta.Key())
	if s == nil {
		s = &State{Genesis: genesis.Hash(), Time: genesis.Time, Commitment: receipt.Commitment{Rest: genesis.Hash(), Names: named(nil, d)}}
	}
	if s.Directory = row.GetJSON[op.Directory](r, row.Directory.Key()); s.Directory == nil {
		s.Directory = d
	}
	return s, nil
}

// run is the work on one block.
type run struct {
	*Machine
	Effects
	w       row.Writer
	assets  map[string]held
	actors  map[op.Actor]*op.ActorInfo
	latest  map[string]uint64 // revisions, by type
	leaves  map[op.Hash]receipt.Leaf
	events  [][]byte
	retries []byte    // the keys of the op_ids that this block remembers
	rest    hash.Hash // over what Commitment.Rest will cover; nil while there is nothing
	work    int
}

// Apply runs a block on the state before it, and writes all that it changes to w.
func (m *Machine) Apply(w row.Writer, before *State, block Block) Effects {
	s := *before
	s.Height, s.Time, s.Used, s.Leaving = block.Height, max(block.Time, before.Time), maps.Clone(before.Used), nil
	if today := int64(s.Time / day); today != s.Day || s.Used == nil {
		s.Day, s.Used = today, map[string]int64{}
	}
	s.Directory = directory.Lapse(s.Directory, s.Time)
	r := run{
		Machine: m, Effects: Effects{State: &s}, w: w, assets: map[string]held{}, actors: map[op.Actor]*op.ActorInfo{},
		latest: map[string]uint64{}, leaves: map[op.Hash]receipt.Leaf{},
	}
	r.forgetRetries()
	r.expireDue()
	for _, tx := range block.Txs {
		if pack, ok := ParsePack(tx); ok {
			r.take(pack)
		} else if _, ok := ParseTick(tx); ok && s.Due != 0 {
			r.note([]byte{kindTick}, "")
		}
	}
	for _, offence := range block.Offences {
		r.recordOffence(offence)
	}
	r.handOver(before.Directory)
	r.seal()
	return r.Effects
}

// note adds an op and its result to Commitment.Rest. The new app hash makes consensus commit another block.
func (r *run) note(entry []byte, code op.Code) {
	if r.rest == nil {
		r.rest = sha256.New()
		r.rest.Write(r.State.Commitment.Rest[:])
	}
	r.rest.Write(append(binary.AppendUvarint(append(make([]byte, 0, 32), byte(len(code))), uint64(len(entry))), code...))
	r.rest.Write(entry)
}

func (r *run) recordOffence(offence Offence) {
	s := r.State
	for _, name := range s.Commitment.Names {
		if sum := sha256.Sum256(name.Key[:]); [20]byte(sum[:]) == offence.Address {
			kept := s.Evidence[max(0, len(s.Evidence)+1-maxEvidence):]
			s.Evidence = append(slices.Clip(kept), op.Evidence{Member: name.Member, Node: name.Node, Height: offence.Height, Time: offence.Time})
		}
	}
}

// handOver stores a changed directory and works out the changes of power.
func (r *run) handOver(before *op.Directory) {
	s := r.State
	if s.Directory == before {
		return
	}
	row.SetJSON(r.w, row.Directory.Key(), s.Directory)
	if r.Power = directory.PowerChanges(before, s.Directory); len(r.Power) == 0 {
		return
	}
	r.w.Set(row.Handovers.Key().Number(uint64(s.Height+1)), []byte{})
	s.Commitment.Names = named(s.Commitment.Names, s.Directory)
	for _, change := range r.Power {
		if s.Directory.NodeByKey(change.Key) == nil {
			s.Leaving = append(s.Leaving, *before.NodeByKey(change.Key))
		}
	}
}

// named is names with the directory's validators added.
func named(names []receipt.Name, d *op.Directory) []receipt.Name {
	names = slices.Clone(names)
	for _, node := range d.Nodes {
		if name := (receipt.Name{Key: node.Key, Member: node.Member, Node: node.Name}); node.Power > 0 && !slices.Contains(names, name) {
			names = append(slices.DeleteFunc(names, func(old receipt.Name) bool { return old.Key == node.Key }), name)
		}
	}
	return names
}

// seal brings the commitment up to date and stores the state.
func (r *run) seal() {
	s, c := r.State, &r.State.Commitment
	if len(r.leaves) > 0 {
		c.Tree = tree.Put(r.w, slices.Collect(maps.Values(r.leaves)))
	}
	if len(r.events) > 0 {
		s.Frontier, c.Events = tree.Extend(r.w, s.Frontier, c.Seq-uint64(len(r.events)), r.events)
	}
	if r.rest != nil {
		c.Rest = op.Hash(r.rest.Sum(nil))
	}
	if len(r.retries) > 0 {
		r.w.Set(row.RetrySweep.Key().Number(uint64(s.Time.Add(retryTime))).Number(uint64(s.Height)), r.retries)
	}
	row.SetJSON(r.w, row.Meta.Key(), s)
}
