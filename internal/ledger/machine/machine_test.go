package machine_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

func underEachRules(t *testing.T, test func(*testing.T, *chain)) {
	for rules := 1; rules <= op.Rules; rules++ {
		t.Run(fmt.Sprint("rules", rules), func(t *testing.T) {
			c := newChain(fourMembersUnder(rules))
			defer c.close()
			test(t, c)
		})
	}
}

func codes(verdicts []row.Verdict) (list []op.Code) {
	for _, v := range verdicts {
		list = append(list, v.Code)
	}
	return list
}

func TestOnlyTheNextOpsAreTaken(t *testing.T) {
	c := newChain(fourMembers())
	defer c.close()
	sign := func(first uint64, ids ...string) []byte {
		pack := c.pack("n1")
		pack.First = first
		for _, id := range ids {
			e := entry(op.Create, id, "")
			pack.Entries = append(pack.Entries, e.Append(nil))
		}
		return pack.Sign(c.genesis.Network, keyOf("n1"))
	}
	var made []string
	effects := c.block(sign(3, "c"), sign(1, "a", "b"), sign(1, "a", "b"), sign(2, "b", "c"), sign(5, "e"))
	for _, change := range effects.Changes {
		made = append(made, change.After.Asset)
	}
	if fmt.Sprint(made) != "[a b c]" || !effects.Packs[len(effects.Packs)-1].Incomplete {
		t.Errorf("made %v from %+v", made, effects.Packs)
	}
}

func TestBlocksThatDoNothingKeepTheHash(t *testing.T) {
	underEachRules(t, blocksThatDoNothingKeepTheHash)
}

func blocksThatDoNothingKeepTheHash(t *testing.T, c *chain) {
	c.do("n1", entry(op.Create, "a", `{"op_id":"1"}`))
	before, next := c.hash(), c.pack("n1", entry(op.Close, "a", ""))
	c.now = c.now.Add(op.Duration(time.Hour))
	c.block(c.blocks[0].Txs[0], next.Sign(c.genesis.Network, keyOf("n2")), next.Sign("elsewhere", keyOf("n1")), nil, machine.Tick(1))
	if c.hash() != before {
		t.Error("the hash changed")
	}
	c.now = c.now.Add(op.Duration(48 * time.Hour))
	c.do("n1", entry(op.Close, "a", ""))
	rows := read(c, func(v state.View) (n int, _ error) {
		for _, table := range []row.Table{row.Retries, row.RetrySweep, row.RetryLists} {
			v.Scan(table.Key(), nil, func(_, _ []byte) bool { n++; return true })
		}
		return n, nil
	})
	if rows != 0 {
		t.Errorf("%d rows are left of an op_id that is two days old", rows)
	}
}

func TestAForgedSignatureSpoilsNoOtherInItsBatch(t *testing.T) {
	c := newChain(fourMembers())
	defer c.close()
	c.do("n1", c.entryOf("admin", machine.Register, "ann", expand(`{"key":KEY(ann)}`)))
	signed := func(key, id string) machine.Entry {
		return c.entryOf("jws:m1/ann:"+key+":1h", op.Create, id, `{"op_id":"`+id+`"}`)
	}
	got := codes(c.do("n1", signed("ann", "a"), signed("eve", "b"), signed("ann", "c"),
		c.entryOf("admin", machine.Register, "ann", expand(`{"key":KEY(eve)}`)), signed("ann", "d"), signed("eve", "e")))
	if want := []op.Code{"", op.Unauthenticated, "", "", op.Unauthenticated, ""}; fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		t.Errorf("got %q", got)
	}
}

func TestAnOpSignedAgainCannotBeReplayedOnceItsFirstDayIsOver(t *testing.T) {
	c := newChain(fourMembers())
	defer c.close()
	c.do("n1", c.entryOf("admin", machine.Register, "ann", expand(`{"key":KEY(ann)}`)))
	signed := func(name op.Name, body string) machine.Entry { return c.entryOf("jws:m1/ann:ann:24h", name, "a", body) }
	c.do("n1", signed(op.Create, `{"op_id":"1"}`), signed(op.Update, `{"op_id":"2"}`))
	c.now = c.now.Add(op.Duration(23 * time.Hour))
	retry, conflict := signed(op.Update, `{"op_id":"2"}`), signed(op.Close, `{"op_id":"1"}`)
	first := c.do("n1", retry, conflict)
	c.now = c.now.Add(op.Duration(2 * time.Hour))
	if replayed := c.do("n2", retry, conflict); fmt.Sprint(replayed) != fmt.Sprint(first) || c.Head().Commitment.Seq != 2 {
		t.Errorf("first %+v, then %+v", first, replayed)
	}
}

func TestCaps(t *testing.T) {
	genesis := fourMembers()
	genesis.DailyBytes = 500_000
	c := newChain(genesis)
	defer c.close()
	field := func(name string) string { return fmt.Sprintf(`{"data":{%q:%q}}`, name, strings.Repeat("x", 60_000)) }
	got := codes(c.do("n1", entry(op.Create, "a", field("1")), entry(op.Update, "a", field("2")), entry(op.Update, "a", field("3")),
		entry(op.Update, "a", strings.Repeat(" ", op.MaxBodyBytes+1)), entry(op.Create, "b", ""),
		c.entryOf("admin", machine.CastVote, "", `{"expel":"m4"}`)))
	if want := []op.Code{"", "", op.TooLarge, op.TooLarge, op.Overloaded, ""}; fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		t.Errorf("got %q", got)
	}
	other := c.do("n2", entry(op.Create, "c", ""))[0]
	c.now = c.now.Add(op.Duration(24 * time.Hour))
	if nextDay := c.do("n1", entry(op.Create, "b", ""))[0]; other.Code != "" || nextDay.Code != "" {
		t.Errorf("another member got %+v, and the next day %+v", other, nextDay)
	}
}

// change commits the next change of m1's nodes, through n2.
func (c *chain) change(how string, card op.Card) row.Verdict {
	body := fmt.Sprintf(`{"member":"m1","serial":%d,%q:%s}`, c.Head().Directory.Member("m1").Serial+1, how, assert.Must(json.Marshal(card)))
	return c.do("n2", c.entryOf("ann", machine.ChangeNode, "m1", body))[0]
}

func TestOneMemberCannotTakeAllThePlaces(t *testing.T) {
	d := assert.Must(fourMembers().Directory())
	follower := func(member, node string) op.Card {
		return op.Card{Member: member, Node: node, Follower: true}.Sign(keyOf(member), keyOf(node))
	}
	for i := 1; i < op.MaxNodesPerMember; i++ {
		check(d.Add(follower("m1", fmt.Sprint("f", i))))
	}
	if refusal := op.RefusalOf(d.Add(follower("m1", "last"))); refusal == nil || refusal.Code != op.TooLarge {
		t.Errorf("got %v", refusal)
	}
	check(d.Add(follower("m2", "last")))
}

func TestAMembersKeysGrowOnlyWithTime(t *testing.T) {
	c := newChain(fourMembers())
	defer c.close()
	keys := 1
	for ; keys < 1000; keys++ {
		key := fmt.Sprint("key", keys)
		if c.change("rekey", cardOf("m1", "n1", key)).Code != "" {
			break
		}
		c.block(c.pack("n1", c.entryOf("admin", "ready", "", "")).Sign(c.genesis.Network, keyOf(key)))
	}
	fresh := cardOf("m1", "n1", "fresh")
	refused, moved := c.change("rekey", fresh), c.change("rekey", cardOf("m1", "n1", fmt.Sprint("key", keys-1)))
	c.now = c.now.Add(op.Duration(7 * 24 * time.Hour))
	if later := c.change("rekey", fresh); keys != 64 || refused.Code != op.Overloaded || moved.Code != "" || later.Code != "" {
		t.Errorf("after %d keys: %+v, with the same key %+v, and a week later %+v", keys, refused, moved, later)
	}
}

func TestABlockStopsWhenItHasDoneEnough(t *testing.T) {
	c := newChain(fourMembers())
	defer c.close()
	entries := []machine.Entry{entry(op.Create, "a", fmt.Sprintf(`{"data":%q}`, strings.Repeat("x", 60_000)))}
	for len(entries) < machine.MaxPackOps {
		entries = append(entries, entry(op.Update, "a", ""))
	}
	tx := c.pack("n1", entries...).Sign(c.genesis.Network, keyOf("n1"))
	if first := c.block(tx).Packs[0]; !first.Incomplete || len(first.Verdicts) == len(entries) {
		t.Fatalf("one block took %d ops of 60 KB", len(first.Verdicts))
	}
	if c.block(tx); c.Head().Commitment.Seq != machine.MaxPackOps {
		t.Errorf("two blocks took %d", c.Head().Commitment.Seq)
	}
}

func TestAnOffenceNamesItsNode(t *testing.T) {
	c := newChain(fourMembers())
	defer c.close()
	key := op.PublicKeyOf(keyOf("n3"))
	address := sha256.Sum256(key[:])
	c.apply(machine.Block{Height: 1, Time: c.now, Offences: []machine.Offence{{Address: [20]byte(address[:]), Height: 7}}})
	if c.crash(); fmt.Sprint(c.Head().Evidence) != fmt.Sprint([]op.Evidence{{Member: "m3", Node: "n3", Height: 7}}) {
		t.Errorf("evidence: %+v", c.Head().Evidence)
	}
}

func TestGoldenRows(t *testing.T) {
	r := row.Record{Version: 2, Time: 3, Asset: "a", Type: "t", Location: &op.Location{Lat: 1, Lon: -1}, Asks: []op.Addressee{"m"}, Event: []byte("e"), State: []byte("s")}
	retry := row.Retry{Until: 1, Digest: op.Hash{2}, Verdict: row.Verdict{Seq: 3, Code: "c", Detail: "d", OpID: "o"}}
	for want, got := range map[string][]byte{
		"020301610174010000000000000001ffffffffffffffff01016d016573": r.Encode(),
		"0102" + strings.Repeat("00", 31) + "0301630164016f":         retry.Encode(),
		"01748101": machine.Tick(129),
	} {
		if hex.EncodeToString(got) != want {
			t.Errorf("got %x, want %s", got, want)
		}
	}
}

// FuzzEntry gives the machine whatever a member's node might sign, and whatever a proposer might add.
func FuzzEntry(f *testing.F) {
	c := newChain(fourMembers())
	defer c.close()
	c.do("n1", entry(op.Create, "a", ""), c.entryOf("admin", machine.Register, "ann", expand(`{"key":KEY(ann)}`)))
	f.Add(c.blocks[0].Txs[0])
	for _, e := range []machine.Entry{
		entry(op.Update, "a", `{"data":{"a":[1]},"confirm_by":"m2"}`), entry(op.Offer, "a", `{"to":["m2"],"lease":"1s"}`),
		c.entryOf("jws:m1/ann:ann:1h", op.Create, "b", `{"op_id":"1"}`),
		c.entryOf("admin", machine.PutModel, "t", `{"schema":{"items":{"$ref":"#"}},"initial":"a","transitions":[{"from":"a","to":"b"}]}`),
		c.entryOf("admin", machine.CastVote, "", expand(`{"admit":CARD(m5,n5,n5)}`)), c.entryOf("u", machine.ChangeNode, "m1", `{"member":"m1","serial":1,"remove":"n1"}`),
	} {
		f.Add(e.Append(nil))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = row.DecodeRecord(1, data)
		pack := c.pack("n1")
		pack.Entries = [][]byte{data}
		block := machine.Block{Height: 2, Time: c.now, Txs: [][]byte{bytes.Clone(data), pack.Sign(c.genesis.Network, keyOf("n1"))}}
		if first, second := assert.Must(c.Apply(block)), assert.Must(c.Apply(block)); first.State.Commitment.Hash() != second.State.Commitment.Hash() {
			t.Error("one block gave two hashes")
		}
	})
}
