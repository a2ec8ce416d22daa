package machine_test

import (
	"testing"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
)

// createIn is a pack as n1 would sign it now, with the op numbered n in an epoch.
func (c *chain) createIn(epoch, n uint64, id string) []byte {
	create := entry(op.Create, id, "")
	pack := machine.Pack{Node: "n1", Epoch: epoch, First: n, Entries: [][]byte{create.Append(nil)}}
	pack.Switches = assert.Must(c.CurrentEpoch("n1")).Switches
	return pack.Sign(c.genesis.Network, keyOf("n1"))
}

func (c *chain) created(txs ...[]byte) (ids []string) {
	for _, change := range c.block(txs...).Changes {
		ids = append(ids, change.After.Asset)
	}
	return ids
}

func TestOpsLostInARestoreNeverFollowNewerOnes(t *testing.T) {
	for name, restoredEpoch := range map[string]uint64{"the clock went on": 300, "the clock went back": 50} {
		t.Run(name, func(t *testing.T) {
			c := newChain(fourMembers())
			defer c.close()
			c.block(c.createIn(100, 1, "before"))
			lost, lostAfterRestart := c.createIn(100, 2, "lost"), c.createIn(200, 1, "lost-too")
			first, second := c.createIn(restoredEpoch, 1, "first"), c.createIn(restoredEpoch, 2, "second")
			assert.DeepEqual(t, c.created(first, lost, second), []string{"first", "second"})
			c.crash()
			assert.DeepEqual(t, c.created(lostAfterRestart, lost, c.createIn(restoredEpoch, 3, "third")), []string{"third"})
		})
	}
}

func TestAPackThatLosesTheRaceForAnEpochIsTakenWhenSentAgain(t *testing.T) {
	c := newChain(fourMembers())
	defer c.close()
	assert.DeepEqual(t, c.created(c.createIn(100, 1, "old"), c.createIn(200, 1, "new")), []string{"old"})
	assert.DeepEqual(t, c.created(c.createIn(200, 1, "new")), []string{"new"})
}

func TestSignalsNeitherSwitchEpochsNorAreSuperseded(t *testing.T) {
	c := newChain(fourMembers())
	defer c.close()
	c.block(c.createIn(100, 1, "a"))
	afterRestart, signal := c.createIn(200, 1, "b"), machine.CanRun.Pack("n1", op.Rules)
	assert.Equal(t, len(c.block(signal.Sign(c.genesis.Network, keyOf("n1"))).Packs), 1)
	assert.DeepEqual(t, c.created(afterRestart), []string{"b"})
}

func TestRules1PassesOverAPackWithSwitches(t *testing.T) {
	c := newChain(fourMembersUnder(1))
	defer c.close()
	pack, before := c.pack("n1", entry(op.Create, "a", "")), c.hash()
	pack.Switches = 1
	assert.Equal(t, len(c.created(pack.Sign(c.genesis.Network, keyOf("n1")))), 0)
	assert.Equal(t, c.hash(), before)
}

func TestAnOpLostUnderRules1DoesNotFollowNewerOnesAfterTheUpgrade(t *testing.T) {
	c := newChain(fourMembersUnder(1))
	defer c.close()
	lost := c.createIn(100, 1, "lost")
	c.block(c.createIn(200, 1, "first"))
	c.upgrade(t)
	assert.DeepEqual(t, c.created(lost, c.createIn(200, 2, "second")), []string{"second"})
}
