package machine_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/ledger/state"
	"github.com/waybill-broker/waybill/internal/store"
)

// snapshot is a list of keys and values.
type snapshot [][2][]byte

func (s snapshot) rows(visit func(key, value []byte) error) error {
	for _, r := range s {
		if err := visit(r[0], r[1]); err != nil {
			return err
		}
	}
	return nil
}

func (c *chain) export() snapshot {
	return read(c, func(v state.View) (s snapshot, err error) {
		err = v.Export(func(key, value []byte) error {
			s = append(s, [2][]byte{bytes.Clone(key), bytes.Clone(value)})
			return nil
		})
		return s, err
	})
}

func (c *chain) trusted() state.Trusted {
	return state.Trusted{Height: c.Head().Height, Time: c.Head().Time, AppHash: c.hash()}
}

// busyChain has rows in every table, some written under rules 1, some in its last block and some after it.
func busyChain(t testing.TB, r *rand.Rand, blocks int) *chain {
	c := newChain(fourMembersUnder(1))
	t.Cleanup(c.close)
	admin := func(node string, n int) []byte {
		return c.pack(node, c.entryOf("admin", machine.Register, fmt.Sprint("<user>", n), `{"services":["cut"]}`),
			c.entryOf("admin", machine.PutModel, "crate", `{"schema":{"title":"<a>"}}`),
			c.entryOf("admin", machine.AnchorLog, "", fmt.Sprintf(`{"epoch":"1","seq":%d,"hash":"%s"}`, n, op.Hash{})),
			c.entryOf("admin", machine.CastVote, "", `{"expel":"m1","op_id":"vote"}`),
			entry(op.Create, fmt.Sprint("offered", n), ""), entry(op.Offer, fmt.Sprint("offered", n), `{"to":"m2","expires":"9000h"}`),
		).Sign(c.genesis.Network, keyOf(node))
	}
	c.do("n4", c.entryOf("ann", machine.ChangeNode, "m4", expand(`{"member":"m4","serial":1,"add":CARD(m4,n5,n5)}`)))
	c.do("n5", c.entryOf("admin", machine.Ready, "", ""))
	c.block(admin("n4", 1))
	for range blocks {
		c.block(c.randomPacks(r)...)
	}
	c.upgrade(t, append(c.randomPacks(r), admin("n4", 2))...)
	for range blocks {
		c.block(c.randomPacks(r)...)
	}
	c.do("n4", entry(op.Create, "pallet", ""), entry(op.Create, "carton", ""), entry(op.Pack, "pallet", `{"assets":["carton"]}`))
	c.do("n4", entry(op.Update, "pallet", `{"private":{"price":{"digest":"`+op.Hash{1}.String()+`"}}}`), entry(op.Erase, "pallet", `{"private":["price"]}`))
	c.openCrossings(t)
	c.block(admin("n4", 3))
	return c
}

func TestASnapshotWithAnyRowAlteredIsRefused(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	source := busyChain(t, r, 2)
	good, c := source.export(), newChain(source.genesis)
	defer c.close()
	refused := func(what string, bad snapshot) {
		if err := c.Import(bad.rows, source.trusted()); !errors.Is(err, state.ErrBadSnapshot) || c.Head().Height != 0 {
			t.Fatalf("%s: got %v at height %d", what, err, c.Head().Height)
		}
	}
	flipped := func(b []byte, at int) []byte {
		b = append(bytes.Clone(b), make([]byte, max(0, 1-len(b)))...)
		b[at%len(b)] ^= 1
		return b
	}
	tables := map[row.Table]bool{}
	for i, original := range good {
		key, value := original[0], original[1]
		tables[row.Table(key[0])] = true
		for what, rows := range map[string]snapshot{
			"dropped": {}, "repeated": {original, original}, "added": {original, {append(bytes.Clone(key), 0), value}},
			"moved": {{flipped(key, len(key)-1), value}}, "altered": {{key, flipped(value, r.Int())}},
			"altered at its start": {{key, flipped(value, 1)}},
		} {
			refused(fmt.Sprintf("%q %s", key, what), slices.Concat(good[:i], rows, good[i+1:]))
		}
	}
	for table := row.Table(1); table < math.MaxUint8; table++ {
		if table.Hashed() && !tables[table] {
			t.Errorf("the snapshot has no row of the table %c: add one to busyChain", table)
		}
	}
	refused("with a row of an index", append(slices.Clone(good), [2][]byte{state.Wide.Term("").Key().Text("a"), {}}))
	refused("empty", nil)
	assert.NoError(t, c.Import(good.rows, source.trusted()))
}

type willingReplicas struct{}

func (willingReplicas) Replicate([]byte) error { return nil }
func (willingReplicas) Synced()                {}

func TestAReplicatedStoreRefusesASnapshot(t *testing.T) {
	s := assert.Must(state.Open(t.TempDir(), store.Options{Replicator: willingReplicas{}}, fourMembers()))
	assert.ErrorContains(t, s.Import(snapshot{}.rows, state.Trusted{}), "a replicated node")
	assert.NoError(t, s.Close())
}

// presentState is what a node answers of the present, whatever history it has.
func presentState(c *chain) string {
	return read(c, func(v state.View) (string, error) {
		var out bytes.Buffer
		for _, f := range []query.Filter{{}, {Holder: "m1/u"}, {OfferedTo: "m2"}, {Type: "t1", Data: map[string]string{"c": "red"}}} {
			for _, r := range paged(func(p query.Page) (query.List, error) { return query.Assets(v, f, p) }) {
				fmt.Fprintln(&out, r.Asset, r.Type, r.Version, r.Time, string(r.State), assert.Must(query.ProveState(v, r.Asset)).Path.Hashes)
			}
		}
		for _, r := range query.OpenAsks(v, "", 0, 100) {
			fmt.Fprintln(&out, r.Seq, r.Asset, string(r.Event))
		}
		out.Write(assert.Must(json.Marshal([]any{query.Actors(v), query.Models(v), v.Directory, v.Get(row.AnchorTips.Key().Name("n4"))})))
		return out.String(), nil
	})
}

// checkHistory proves each event that a node has, and returns how many it has.
func checkHistory(t *testing.T, c *chain) int {
	return read(c, func(v state.View) (int, error) {
		records := paged(func(p query.Page) (query.List, error) { return query.Events(v, query.EventFilter{}, p) })
		for _, r := range records {
			var path [][]byte
			proven := assert.Must(query.ProveEvent(v, r.Asset, r.Version))
			for _, hash := range proven.Path.Hashes {
				path = append(path, hash[:])
			}
			hasher := rfc6962.DefaultHasher
			assert.NoError(t, proof.VerifyInclusion(hasher, r.Seq-1, v.Commitment.Seq, hasher.HashLeaf(proven.Event), path, v.Commitment.Events[:]))
		}
		pruned, _ := row.LastPruned(v)
		assert.Equal(t, pruned+uint64(len(records)), v.Commitment.Seq)
		return len(records), nil
	})
}

// One node begins at a snapshot, over an older state of its own, and one prunes. Both must go on as their source does.
func TestNodesWithoutHistoryAgreeWithOneThatHasIt(t *testing.T) {
	for seed := range uint64(4) {
		r := rand.New(rand.NewPCG(seed, 2))
		source := busyChain(t, r, 20)
		imported, pruning := newChain(source.genesis), newChain(source.genesis)
		for i, block := range source.blocks {
			if pruning.apply(block); i < 10 {
				imported.apply(block)
			}
		}
		assert.NoError(t, imported.Import(source.export().rows, source.trusted()))
		imported.crash()
		assert.Equal(t, checkHistory(t, imported), 0)
		for range 40 {
			source.block(source.randomPacks(r)...)
			assert.Must(pruning.Prune(source.now+1, source.Head().Commitment.Seq-uint64(r.IntN(20))))
			for _, c := range []*chain{imported, pruning} {
				c.apply(source.blocks[len(source.blocks)-1])
				assert.Equal(t, c.hash(), source.hash())
				checkHistory(t, c)
			}
		}
		for _, c := range []*chain{imported, pruning} {
			assert.Equal(t, presentState(c), presentState(source))
			assert.DeepEqual(t, c.export(), source.export())
			c.close()
		}
		assert.Equal(t, uint64(checkHistory(t, source)), source.Head().Commitment.Seq)
	}
}

func TestWhatIsPrunedIsRefusedAsThat(t *testing.T) {
	c := newChain(fourMembers())
	defer c.close()
	start := c.now
	c.do("n1", entry(op.Create, "old", ""), entry(op.Create, "both", ""))
	c.now += 1000
	c.do("n1", entry(op.Update, "both", ""), entry(op.Create, "new", ""))
	assert.Equal(t, assert.Must(c.Prune(c.now, math.MaxUint64)), 2)
	read(c, func(v state.View) (bool, error) {
		list := func(f query.EventFilter, after string) string {
			got, err := query.Events(v, f, query.Page{After: after})
			if err != nil {
				return string(op.RefusalOf(err).Code)
			}
			return fmt.Sprint(len(got.Items))
		}
		all, of := query.EventFilter{}, func(id string) query.EventFilter { return query.EventFilter{Asset: id} }
		since := func(t op.Time) query.EventFilter { return query.EventFilter{Span: query.Span{Since: t}} }
		assert.DeepEqual(t, []string{list(all, ""), list(all, "1"), list(all, "2"), list(since(start), ""), list(since(start+1), "")},
			[]string{"2", "pruned", "2", "pruned", "2"})
		assert.DeepEqual(t, []string{list(of("old"), ""), list(of("old"), "1"), list(of("both"), ""), list(of("both"), "0"), list(of("new"), "0")},
			[]string{"pruned", "0", "1", "pruned", "1"})
		_, versionErr := query.AssetVersion(v, "both", 1)
		_, timeErr := query.AssetAt(v, "both", start)
		_, proofErr := query.ProveEvent(v, "old", 1)
		for _, err := range []error{versionErr, timeErr, proofErr} {
			assert.ErrorContains(t, err, "pruned: ")
		}
		assert.Equal(t, assert.Must(query.AssetAt(v, "old", c.now)).Version, 1)
		return true, nil
	})
}

// FuzzImport puts one row of any content into a good snapshot.
func FuzzImport(f *testing.F) {
	source := busyChain(f, rand.New(rand.NewPCG(1, 1)), 1)
	good, c := source.export(), newChain(source.genesis)
	defer c.close()
	for i := 0; i < len(good); i += 5 {
		f.Add(uint8(i), good[i][0], good[i][1])
	}
	f.Fuzz(func(t *testing.T, at uint8, key, value []byte) {
		i := int(at) % len(good)
		err := c.Import(slices.Concat(good[:i], snapshot{{key, value}}, good[i+1:]).rows, source.trusted())
		assert.Equal(t, err == nil, bytes.Equal(key, good[i][0]) && bytes.Equal(value, good[i][1]))
	})
}
