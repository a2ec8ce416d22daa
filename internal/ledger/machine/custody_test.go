package machine_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

func batchOf(entries ...machine.Entry) []byte {
	var encoded [][]byte
	for _, e := range entries {
		encoded = append(encoded, e.Append(nil))
	}
	batch, refusal := machine.RulesOf(op.Rules).Batch(encoded)
	if refusal != nil {
		panic(refusal)
	}
	return batch
}

// atomically commits a batch in a block of its own, and returns the verdicts of its ops.
func (c *chain) atomically(node string, entries ...machine.Entry) []row.Verdict {
	pack := c.pack(node)
	pack.Entries = [][]byte{batchOf(entries...)}
	return c.block(pack.Sign(c.genesis.Network, keyOf(node))).Packs[0].Batches[0]
}

func (c *chain) assets(f query.Filter) (assets []op.Asset) {
	return read(c, func(v state.View) ([]op.Asset, error) {
		for _, r := range paged(func(p query.Page) (query.List, error) { return query.Assets(v, f, p) }) {
			assets = append(assets, assert.Must(canon.Decode[op.Asset](r.State)))
		}
		return assets, nil
	})
}

func (c *chain) events(f query.EventFilter) (events []op.Event) {
	return read(c, func(v state.View) ([]op.Event, error) {
		for _, r := range paged(func(p query.Page) (query.List, error) { return query.Events(v, f, p) }) {
			events = append(events, assert.Must(canon.Decode[op.Event](r.Event)))
		}
		return events, nil
	})
}

func packing(name op.Name, container string, ids ...string) machine.Entry {
	return entry(name, container, fmt.Sprintf(`{"assets":%s}`, assert.Must(json.Marshal(ids))))
}

func TestAnAtomicBatchTakesEffectWholeOrNotAtAll(t *testing.T) {
	c := newChain(fourMembers())
	defer c.close()
	c.do("n1", c.entryOf("admin", machine.Register, "ann", expand(`{"key":KEY(ann)}`)))
	signed := c.entryOf("jws:m1/ann:ann:1h", op.Create, "signed", `{"op_id":"s"}`)
	good := []machine.Entry{entry(op.Create, "p", `{"op_id":"1"}`), entry(op.Create, "c", `{"op_id":"2"}`), signed, entry(op.Pack, "p", `{"op_id":"3","assets":["c"]}`)}
	bad := slices.Insert(slices.Clone(good), 3, entry(op.Close, "none", `{"op_id":"4"}`))
	for range 2 {
		assert.DeepEqual(t, codes(c.atomically("n1", bad...)), []op.Code{op.Aborted, op.Aborted, op.Aborted, op.NotFound, op.Aborted})
	}
	assert.Equal(t, len(c.assets(query.Filter{})), 0)
	assert.Equal(t, c.Head().Commitment.Seq, 0)
	assert.Equal(t, c.do("n2", signed)[0].Code, op.Unauthenticated) // Another member read it in the block.

	first := c.atomically("n1", good...)
	assert.DeepEqual(t, codes(first), []op.Code{"", "", "", ""})
	assert.DeepEqual(t, c.atomically("n1", good...), first)
	assert.Equal(t, c.Head().Commitment.Seq, 5)

	forged := c.entryOf("jws:m1/ann:bob:1h", op.Close, "signed", `{"op_id":"f"}`)
	for _, refused := range []machine.Entry{forged, c.entryOf("admin", machine.Revoke, "ann", ""), entry(machine.Atomic, "", "\x01\x00")} {
		verdicts := c.atomically("n1", entry(op.Close, "p", ""), refused)
		assert.Equal(t, verdicts[0].Code, op.Aborted)
		assert.Equal(t, c.Head().Commitment.Seq, 5)
	}

	old := newChain(fourMembersUnder(1))
	defer old.close()
	assert.Equal(t, len(old.atomically("n1", good...)), 0)
	assert.Equal(t, old.Head().Commitment.Seq, 0)
	_, refusal := machine.RulesOf(1).Batch([][]byte{good[0].Append(nil)})
	assert.ErrorContains(t, refusal, "network upgrade")
}

func FuzzAtomicBatch(f *testing.F) {
	f.Add(batchOf(entry(op.Create, "a", ""), entry(op.Close, "a", "")))
	f.Fuzz(func(_ *testing.T, entry []byte) { _, _ = machine.RulesOf(op.Rules).ReadEntry(entry, "m1") })
}

func TestAContainerIsBounded(t *testing.T) {
	c := newChain(fourMembers())
	defer c.close()
	c.do("n1", entry(op.Create, "level0", ""))
	for level := 1; level <= op.MaxNesting; level++ {
		id := fmt.Sprint("level", level)
		verdict := c.do("n1", entry(op.Create, id, ""), packing(op.Pack, id, fmt.Sprint("level", level-1)))[1]
		assert.Equal(t, verdict.Code == op.TooLarge, level == op.MaxNesting)
	}

	large := fmt.Sprintf(`{"data":{"a":%q}}`, strings.Repeat("a", 60_000))
	fit := op.MaxContentsBytes / 60_008
	c.do("n1", entry(op.Create, "ship", ""), entry(op.Create, "hold", ""), packing(op.Pack, "ship", "hold"))
	for i := range fit + 1 {
		id := fmt.Sprint("large", i)
		assert.Equal(t, c.do("n1", entry(op.Create, id, large), packing(op.Pack, "hold", id))[1].Code == op.TooLarge, i == fit)
	}
	grow := entry(op.Update, "large0", strings.Replace(large, `"a"`, `"b"`, 1))
	assert.DeepEqual(t, codes(c.do("n1", grow, packing(op.Unpack, "hold", "large1"), grow)), []op.Code{op.TooLarge, "", ""})

	c.do("n1", entry(op.Create, "train", ""))
	for wagon := range op.MaxContents/500 + 1 {
		var creates []machine.Entry
		var ids []string
		for i := range 500 {
			ids = append(ids, fmt.Sprint(wagon, "-", i))
			creates = append(creates, entry(op.Create, ids[i], ""))
		}
		verdicts := c.do("n1", append(creates, packing(op.Pack, "train", ids...))...)
		assert.Equal(t, verdicts[500].Code == op.TooLarge, wagon == op.MaxContents/500)
	}
}

func randomCustodyEntry(r *rand.Rand) machine.Entry {
	id := func() string { return fmt.Sprint("a", r.IntN(10)) }
	moved := entry(op.Update, id(), `{"location":"here"}`)
	moved.Location = &op.Location{Lat: r.Int64N(3)}
	return pick(r,
		entry(op.Create, id(), pick(r, "", `{"as":"m1"}`)), packing(op.Pack, id(), id()), packing(op.Pack, id(), id()), packing(op.Pack, id(), id(), id()),
		packing(op.Unpack, id(), id()), moved, entry(op.Update, id(), fmt.Sprintf(`{"data":{"n":%d}}`, r.IntN(1000))),
		entry(op.Offer, id(), fmt.Sprintf(`{"to":["m1","m2"],"lease":%s}`, pick(r, "null", "null", `"1m"`))),
		entry(op.Accept, id(), ""), entry(op.Accept, id(), `{"as":"m1"}`), entry(op.Withdraw, id(), ""),
		entry(op.Close, id(), fmt.Sprintf(`{"if_version":%d}`, 10+r.IntN(10))))
}

// TestRandomContainment holds containers, their loads and the indexes against a plain search. Halfway, a second machine
// starts from a snapshot, and must then keep the same hash.
func TestRandomContainment(t *testing.T) {
	for seed := range uint64(4) {
		r, c, late := rand.New(rand.NewPCG(seed, 1)), newChain(fourMembers()), newChain(fourMembers())
		t.Cleanup(c.close)
		t.Cleanup(late.close)
		for i := range 200 {
			c.now = c.now.Add(op.Duration(5 * time.Second))
			node := pick(r, "n1", "n1", "n1", "n2")
			pack := c.pack(node, randomCustodyEntry(r), randomCustodyEntry(r), randomCustodyEntry(r), randomCustodyEntry(r))
			pack.Entries = append(pack.Entries, batchOf(randomCustodyEntry(r), randomCustodyEntry(r)))
			c.block(pack.Sign(c.genesis.Network, keyOf(node)))
			if i == 100 {
				assert.NoError(t, late.Import(c.export().rows, c.trusted()))
			} else if i > 100 {
				late.apply(c.blocks[i])
				assert.Equal(t, late.hash(), c.hash())
			}
			if i%10 == 9 {
				c.checkContainment(t)
			}
		}
		late.checkContainment(t)
		all := c.events(query.EventFilter{})
		for _, name := range []op.Name{op.Pack, op.Carried, op.Accept} {
			want := slices.DeleteFunc(slices.Clone(all), func(e op.Event) bool { return e.Op != name })
			assert.Equal(t, len(want) > 0, true)
			assert.DeepEqual(t, c.events(query.EventFilter{Op: name}), want)
		}
		holders := map[string]op.Actor{}
		for _, e := range all {
			if holders[e.Asset] == e.Holder {
				holders[e.Asset] = ""
			}
			assert.Equal(t, e.PreviousHolder, holders[e.Asset])
			holders[e.Asset] = e.Holder
		}
	}
}

func (c *chain) checkContainment(t *testing.T) {
	t.Helper()
	all, byID, loads := c.assets(query.Filter{}), map[string]op.Asset{}, map[string]row.Load{}
	for _, a := range all {
		byID[a.Asset] = a
	}
	for _, a := range all {
		for parent, depth := a.Parent, 0; parent != ""; parent, depth = byID[parent].Parent, depth+1 {
			if p := byID[parent]; depth > len(all) || p.Closed || a.Closed || p.Holder != a.Holder || a.Offer != nil || a.Lease != nil {
				t.Fatalf("%+v is in %+v", a, p)
			}
			assert.DeepEqual(t, a.Location, byID[parent].Location)
			loads[parent] = loads[parent].Plus(row.Load{Assets: 1, Bytes: len(a.Data)})
		}
	}
	count := func(f query.Filter, keep func(op.Asset) bool) int {
		var want []op.Asset
		for _, a := range all {
			if keep(a) {
				want = append(want, a)
			}
		}
		assert.DeepEqual(t, c.assets(f), want)
		return len(want)
	}
	for _, p := range all {
		assert.Equal(t, count(query.Filter{Parent: p.Asset}, func(a op.Asset) bool { return a.Parent == p.Asset }), int(p.Contains))
		assert.Equal(t, read(c, func(v state.View) (row.Load, error) { return row.GetLoad(v, p.Asset), nil }), loads[p.Asset])
	}
	for _, closed := range []bool{false, true} {
		count(query.Filter{Holder: "m1", Closed: &closed}, func(a op.Asset) bool { return a.Closed == closed && strings.HasPrefix(string(a.Holder), "m1") })
	}
}

func TestEventsOfTheFirstReleaseAreIndexedWhenTheStoreOpens(t *testing.T) {
	r, c := rand.New(rand.NewPCG(2, 0)), newChain(fourMembersUnder(1))
	defer c.close()
	for range 100 {
		c.block(c.randomPacks(r)...)
	}
	accepts := c.events(query.EventFilter{Op: op.Accept})
	assert.Equal(t, len(accepts) > 0, true)
	everywhere := assert.Must(geo.Circle(assert.Must(geo.At(0, 0)).OnLevel(0), geo.MaxRadius))
	onLevel0 := func() []query.Record {
		return read(c, func(v state.View) (query.List, error) {
			return query.Assets(v, query.Filter{Within: everywhere}, query.Page{})
		}).Items
	}
	placed := entry(op.Create, "placed", `{"location":"here"}`)
	placed.Location = &op.Location{}
	c.do("n1", placed)
	located := onLevel0()
	assert.Equal(t, len(located), 1)

	// The first release wrote none of these rows.
	b := assert.Must(c.Apply(machine.Block{Height: c.Head().Height + 1, Time: c.now}))
	b.Delete(row.Indexed.Key())
	prefixes := []row.Key{row.OpEvents.Key(), state.ByClosed.Term("true").Key(), state.ByClosed.Term("false").Key(), state.ByMember.Term("m1").Key()}
	prefixes = append(prefixes, state.LevelTerm(0).Key())
	for _, prefix := range prefixes {
		b.Drop(prefix, prefix.Text("\xff"))
	}
	assert.NoError(t, c.Commit(b))
	assert.Equal(t, len(c.events(query.EventFilter{Op: op.Accept})), 0)

	c.crash()
	assert.DeepEqual(t, c.events(query.EventFilter{Op: op.Accept}), accepts)
	assert.DeepEqual(t, onLevel0(), located)
	c.checkContainment(t)
}
