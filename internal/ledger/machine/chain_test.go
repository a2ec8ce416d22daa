package machine_test

import (
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/state"
	"github.com/waybill-broker/waybill/internal/store"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// keyOf is the same key for the same name, in every run.
func keyOf(name string) ed25519.PrivateKey {
	seed := sha256.Sum256([]byte(name))
	return ed25519.NewKeyFromSeed(seed[:])
}

func cardOf(member, node, key string) op.Card {
	return op.Card{Member: member, Node: node}.Sign(keyOf(member), keyOf(key))
}

// fourMembers has members m1 to m4, with nodes n1 to n4. It starts at 08:00.
func fourMembers() op.Genesis { return fourMembersUnder(op.Rules) }

// fourMembersUnder has the name that the first release gave this network, which recorded blocks are signed for.
func fourMembersUnder(rules int) op.Genesis {
	var cards []op.Card
	for i := 1; i <= 4; i++ {
		cards = append(cards, cardOf(fmt.Sprint("m", i), fmt.Sprint("n", i), fmt.Sprint("n", i)))
	}
	g := assert.Must(op.NewGenesis(cards, time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC)))
	g.Network, g.Rules = "", 1
	g.Network, g.Rules = "waybill-"+g.Hash().String()[:16], rules
	return g
}

// chain feeds blocks to a machine on a store in memory, without consensus.
type chain struct {
	*state.Store
	genesis op.Genesis
	fs      *vfs.MemFS
	now     op.Time
	blocks  []machine.Block
}

func newChain(genesis op.Genesis) *chain {
	c := &chain{genesis: genesis, fs: vfs.NewCrashableMem(), now: genesis.Time}
	c.Store = assert.Must(state.Open("state", store.Options{FS: c.fs}, genesis))
	return c
}

// crash cuts the power and starts again.
func (c *chain) crash() {
	c.fs = c.fs.CrashClone(vfs.CrashCloneCfg{})
	check(c.Close())
	c.Store = assert.Must(state.Open("state", store.Options{FS: c.fs}, c.genesis))
}

func (c *chain) close() { check(c.Close()) }

func (c *chain) hash() op.Hash { return c.Head().Commitment.Hash() }

func (c *chain) apply(block machine.Block) machine.Effects {
	batch := assert.Must(c.Apply(block))
	check(c.Commit(batch))
	c.blocks = append(c.blocks, block)
	return batch.Effects
}

func (c *chain) block(txs ...[]byte) machine.Effects {
	return c.apply(machine.Block{Height: c.Head().Height + 1, Time: c.now, Txs: txs})
}

// pack is a node's next ops.
func (c *chain) pack(node string, entries ...machine.Entry) *machine.Pack {
	pack := &machine.Pack{Node: node, Epoch: 1, First: assert.Must(c.NextOp(node, 1))}
	if current := assert.Must(c.CurrentEpoch(node)); current.Epoch != pack.Epoch {
		pack.Switches = current.Switches
	}
	for _, entry := range entries {
		pack.Entries = append(pack.Entries, entry.Append(nil))
	}
	return pack
}

// do commits a node's next ops in a block of their own.
func (c *chain) do(node string, entries ...machine.Entry) []row.Verdict {
	effects := c.block(c.pack(node, entries...).Sign(c.genesis.Network, keyOf(node)))
	if len(effects.Packs) == 0 {
		return []row.Verdict{{Code: "ignored"}}
	}
	return effects.Packs[0].Verdicts
}

func entry(name op.Name, subject, body string) machine.Entry {
	return machine.Entry{Op: name, Subject: subject, User: "u", Body: []byte(body)}
}

func read[T any](c *chain, f func(state.View) (T, error)) T {
	return assert.Must(state.Read(c.Store, f))
}
