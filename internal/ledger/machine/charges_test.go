package machine_test

// What rules 2 charges for, and the limits that follow.

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
)

func TestEveryByteInABlockIsCharged(t *testing.T) {
	c := newChain(fourMembers())
	defer c.close()
	key := op.PublicKeyOf(keyOf("n4"))
	address := sha256.Sum256(key[:])
	charged := func(payer string, tx []byte) {
		t.Helper()
		before := c.Head().Used
		c.apply(machine.Block{Height: c.Head().Height + 1, Time: c.now, Proposer: [20]byte(address[:]), Txs: [][]byte{tx}})
		for _, member := range []string{"m1", "m4"} {
			if got := c.Head().Used[member] - before[member]; member == payer && got < int64(len(tx)) || member != payer && got != 0 {
				t.Errorf("%s was charged %d for %d bytes that %s should pay", member, got, len(tx), payer)
			}
		}
	}
	sign := func(p *machine.Pack) []byte { return p.Sign(c.genesis.Network, keyOf("n1")) }
	long := c.pack("n1", entry(op.Create, "a", strings.Repeat(" ", 50_000)))
	charged("m1", sign(long))
	long.Entries = append(long.Entries, nil)
	charged("m1", sign(long)) // All but its last entry has been taken.
	empty := c.pack("n1")
	empty.Entries = make([][]byte, machine.MaxPackOps)
	charged("m1", sign(empty))

	charged("m4", sign(long)) // a replay
	long.First = 5000
	charged("m4", sign(long)) // after a gap
	charged("m4", long.Sign(c.genesis.Network, keyOf("n4")))
	charged("m4", []byte("garbage"))
	charged("nobody", machine.Tick(1))
}

func TestModelsAreChargedWhateverTheCacheHolds(t *testing.T) {
	warm, cold := newChain(fourMembers()), newChain(fourMembers())
	defer warm.close()
	defer cold.close()
	const models = 257
	var puts, creates []machine.Entry
	for i := range models {
		puts = append(puts, warm.entryOf("admin", machine.PutModel, fmt.Sprint("t", i), `{"schema":{"properties":{"a":{"pattern":"^[a-z]+$"}}}}`))
		creates = append(creates, entry(op.Create, fmt.Sprint("a", i), fmt.Sprintf(`{"type":"t%d"}`, i)))
	}
	for some := range slices.Chunk(puts, 16) {
		warm.do("n1", some...)
	}
	warm.do("n2", creates...)
	for _, block := range warm.blocks {
		cold.apply(block)
	}
	cold.crash()
	var onOne, inTurn []machine.Entry
	for i := range models {
		onOne, inTurn = append(onOne, entry(op.Update, "a100", "")), append(inTurn, entry(op.Update, fmt.Sprint("a", i), ""))
	}
	cost := func(entries []machine.Entry) int64 {
		before := warm.Head().Used["m2"]
		warm.do("n2", entries...)
		cold.apply(warm.blocks[len(warm.blocks)-1])
		assert.Equal(t, cold.hash(), warm.hash())
		return warm.Head().Used["m2"] - before
	}
	if many, one := cost(inTurn), cost(onOne); many < 5*one {
		t.Errorf("ops on %d models cost %d, and as many on one cost %d", models, many, one)
	}
}

func TestASignedOpThatTheCapRefusedCannotBeReplayed(t *testing.T) {
	genesis := fourMembers()
	genesis.DailyBytes = 20_000
	c := newChain(genesis)
	defer c.close()
	c.do("n1", c.entryOf("admin", machine.Register, "ann", expand(`{"key":KEY(ann)}`)), entry(op.Create, "a", strings.Repeat(" ", 20_000)))
	signed := c.entryOf("jws:m1/ann:ann:24h", op.Create, "b", `{"op_id":"1"}`)
	assert.Equal(t, c.do("n1", signed)[0].Code, op.Overloaded)
	assert.Equal(t, c.do("n2", signed)[0].Code, op.Unauthenticated)
	c.now = c.now.Add(op.Duration(20 * time.Hour))
	assert.Equal(t, c.do("n2", signed)[0].Code, op.Unauthenticated)
	assert.Equal(t, c.do("n1", signed)[0].Code, "")
}

func TestANetworkHasNoMoreValidatorsThanABlockHasRoomFor(t *testing.T) {
	genesis := fourMembers()
	for i := 5; i <= op.MaxValidators; i++ {
		genesis.Cards = append(genesis.Cards, cardOf(fmt.Sprint("m", i), fmt.Sprint("n", i), fmt.Sprint("n", i)))
	}
	c := newChain(genesis)
	defer c.close()
	oneMore := cardOf("m1", "more", "more")
	assert.Equal(t, c.change("add", oneMore).Code, op.TooLarge)
	c.addFollower("m1", "more")
	_, err := op.NewGenesis(append(genesis.Cards, oneMore), time.Now())
	assert.ErrorContains(t, err, "at most 400 validators")
}

func TestAMemberCannotSpoilASignedOpByCarryingItBadly(t *testing.T) {
	c := newChain(fourMembers())
	defer c.close()
	c.do("n1", c.entryOf("admin", machine.Register, "ann", expand(`{"key":KEY(ann)}`)))
	signed := c.entryOf("jws:m1/ann:ann:1h", op.Create, "a", `{"op_id":"1"}`)
	spoiled := signed
	spoiled.Location = &op.Location{}
	assert.Equal(t, c.do("n2", spoiled)[0].Code, op.Invalid)
	assert.Equal(t, c.do("n1", signed)[0].Code, "")
}
