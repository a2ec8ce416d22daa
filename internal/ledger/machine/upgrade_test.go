package machine_test

import (
	"crypto/ed25519"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

// nodeKey finds the key that a node has now: that of its name, or the one that the stories rekey it to.
func (c *chain) nodeKey(node string) ed25519.PrivateKey {
	if c.Head().Directory.Node(node).Key == op.PublicKeyOf(keyOf("fresh")) {
		return keyOf("fresh")
	}
	return keyOf(node)
}

// signals are those of some nodes for the next rules.
func (c *chain) signals(signal machine.Signal, nodes ...string) (txs [][]byte) {
	for _, node := range nodes {
		pack := signal.Pack(node, c.Head().Rules+1)
		txs = append(txs, pack.Sign(c.genesis.Network, c.nodeKey(node)))
	}
	return txs
}

// upgrade moves to the next rules in one block, which holds txs too.
func (c *chain) upgrade(t testing.TB, txs ...[]byte) {
	want := c.Head().Rules + 1
	for _, node := range c.Head().Directory.Nodes {
		txs = slices.Concat(txs, c.signals(machine.CanRun, node.Name), c.signals(machine.VotesFor, node.Name))
	}
	c.block(txs...)
	assert.Equal(t, c.Head().Rules, want)
	assert.Equal(t, c.Head().RulesSince, c.Head().Height+1)
}

func (c *chain) addFollower(member, node string) {
	card := op.Card{Member: member, Node: node, Follower: true}.Sign(keyOf(member), keyOf(node))
	if verdict := c.change("add", card); verdict.Code != "" {
		panic(verdict)
	}
}

func TestAnUpgradeNeedsTheMembersAndThePower(t *testing.T) {
	c := newChain(fourMembersUnder(1))
	defer c.close()
	c.addFollower("m1", "f1")
	c.block(slices.Concat(c.signals(machine.CanRun, "f1", "n2", "n3"), c.signals(machine.VotesFor, "f1", "n2", "n3"))...)
	assert.DeepEqual(t, c.Head().Tally, op.Upgrade{
		Rules: 2, Voted: []string{"m2", "m3"}, NotVoted: []string{"m1", "m4"}, Needed: 3, NotReady: []string{"n1", "n4"},
	})
	c.block(c.signals(machine.VotesFor, "n1")...)
	assert.Equal(t, c.Head().Rules, 1)
	c.block(c.signals(machine.CanRun, "n4")...)
	c.crash()
	assert.Equal(t, c.Head().Rules, 2)
}

func TestOneMemberUpgradesOnceAllItsValidatorsCan(t *testing.T) {
	genesis := fourMembersUnder(1)
	genesis.Cards = []op.Card{cardOf("m1", "n1", "n1"), cardOf("m1", "n2", "n2"), cardOf("m1", "n3", "n3"), cardOf("m1", "n4", "n4")}
	c := newChain(genesis)
	defer c.close()
	c.block(c.signals(machine.CanRun, "n1", "n2", "n3")...)
	assert.Equal(t, c.Head().Rules, 1)
	// The validator that is removed still signs the next block, which must therefore run under rules that it has.
	c.do("n1", c.entryOf("ann", machine.ChangeNode, "m1", `{"member":"m1","serial":1,"remove":"n4"}`))
	assert.Equal(t, c.Head().Rules, 1)
	c.block()
	assert.Equal(t, c.Head().Rules, 2)
}

func TestABinaryStopsBeforeRulesThatItLacks(t *testing.T) {
	c := newChain(fourMembers())
	defer c.close()
	txs := slices.Concat(c.signals(machine.CanRun, "n1", "n2", "n3"), c.signals(machine.VotesFor, "n1", "n2", "n3"))
	_, err := c.Apply(machine.Block{Height: 1, Time: c.now, Txs: txs})
	assert.ErrorContains(t, err, fmt.Sprintf("moves to rules %d after block 1", op.Rules+1))
}

func TestAnOpOrFieldOfLaterRulesIsRefused(t *testing.T) {
	c := newChain(fourMembersUnder(1))
	defer c.close()
	verdicts := c.do("n1", entry(op.Create, "a", ""), entry("paint", "a", ""), c.entryOf("admin", "paint", "", ""),
		c.entryOf("admin", machine.CastVote, "", `{"expel":"m4","rules":0}`),
		c.entryOf("admin", machine.CastVote, "", `{"expel":"m4","serial":null}`),
		c.entryOf("admin", machine.PutModel, "t", `{"initial":"a","transitions":[{"from":"a","to":"b","colour":1}]}`),
		machine.Entry{Op: machine.ChangeNode, User: "u", Body: []byte(`{"member":"m1","new_key":null}`)},
		c.entryOf("admin", machine.CastVote, "", `{"EXPEL":"m4"}`))
	assert.DeepEqual(t, codes(verdicts), []op.Code{"", op.Invalid, op.Invalid, op.Invalid, op.Invalid, op.Invalid, op.Invalid, ""})
}

// The client's lists describe the newest rules, and decide nothing.
func TestTheNewestRulesTakeWhatTheClientLists(t *testing.T) {
	for _, name := range op.AssetOps() {
		for _, field := range name.Fields() {
			_, refusal := machine.RulesOf(op.Rules).Read(entry(name, "a", fmt.Sprintf(`{%q:null,"none":1}`, field)), "m1")
			assert.ErrorContains(t, refusal, `no field "none"`)
		}
	}
	// Every version of the rules checks names through package op, so these cannot change.
	assert.DeepEqual(t, []int{op.MaxIDBytes, op.MaxLabelBytes, op.MaxNameBytes, op.MaxDepth, op.MaxNodes, op.MaxValidatorsPerMember},
		[]int{256, 128, 63, 32, 1024, 16})
}

// TestTheUpgradeLosesNothing holds a network that upgrades against one that stays under rules 1.
func TestTheUpgradeLosesNothing(t *testing.T) {
	r, old, upgraded := rand.New(rand.NewPCG(1, 0)), newChain(fourMembersUnder(1)), newChain(fourMembersUnder(1))
	defer old.close()
	defer upgraded.close()
	for i := range 120 {
		txs := old.randomPacks(r)
		want := old.block(txs...)
		if upgraded.now = old.now; i == 60 {
			upgraded.upgrade(t, txs...)
			continue
		}
		for j, tx := range txs {
			pack, _ := machine.ParsePack(tx)
			pack.Switches = assert.Must(upgraded.CurrentEpoch(pack.Node)).Switches
			txs[j] = pack.Sign(old.genesis.Network, keyOf(pack.Node))
		}
		assert.DeepEqual(t, upgraded.block(txs...).Packs, want.Packs)
	}
	// The events of rules 2 hold more, and so have other hashes. A node serves those of rules 1 with the same fields.
	events := func(c *chain) (list []op.Event) {
		return read(c, func(v state.View) ([]op.Event, error) {
			for _, record := range paged(func(p query.Page) (query.List, error) { return query.Events(v, query.EventFilter{}, p) }) {
				event := assert.Must(canon.Decode[op.Event](record.Event))
				if event.Height >= upgraded.Head().RulesSince {
					event.Hash = op.Hash{}
				}
				list = append(list, event)
			}
			return list, nil
		})
	}
	assert.DeepEqual(t, events(upgraded), events(old))
}
