package machine_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func randomEntry(r *rand.Rand) machine.Entry {
	wide := `"w":[` + strings.Repeat("1,", 70) + `2],`
	data := fmt.Sprintf(`"data":{%s"c":%s,"in":{"n":%d}}`, pick(r, "", "", `"w":null,`, wide), pick(r, `"red"`, `["red","blue"]`, "null"), r.IntN(3))
	to, span := pick(r, `"m1"`, `"m2/u"`, `"m3"`), pick(r, `"1s"`, `"1m"`)
	id := fmt.Sprint("a", r.IntN(12))
	return pick(r,
		entry(op.Create, id, fmt.Sprintf(`{"type":"t%d",%s}`, r.IntN(2), data)),
		entry(op.Update, id, fmt.Sprintf(`{"state":"s%d","op_id":"%d",%s}`, r.IntN(3), r.IntN(99), data)),
		entry(op.Update, id, fmt.Sprintf(`{"confirm_by":%s,"expires":%s,%s}`, to, span, data)),
		entry(op.Offer, id, fmt.Sprintf(`{"to":[%s,"m1"],"lease":%s,"expires":%s}`, to, span, pick(r, span, "null"))),
		entry(op.Accept, id, ""), entry(op.Confirm, id, ""), entry(pick(r, op.Decline, op.Withdraw), id, ""),
		entry(op.Close, id, fmt.Sprintf(`{"if_version":%d}`, 10+r.IntN(20))))
}

// randomPacks lets some time pass, and returns the next ops of three nodes.
func (c *chain) randomPacks(r *rand.Rand) (txs [][]byte) {
	c.now = c.now.Add(op.Duration(pick(r, 0, 0, time.Millisecond, time.Second, time.Second, time.Minute, 9*time.Hour)))
	for _, node := range []string{"n1", "n2", "n3"} {
		txs = append(txs, c.pack(node, randomEntry(r), randomEntry(r), randomEntry(r)).Sign(c.genesis.Network, keyOf(node)))
	}
	return txs
}

// TestRandomRuns gives the same blocks to a machine that runs on and to one that keeps losing its power, and then
// holds every index against a plain search of the events.
func TestRandomRuns(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			r, steady, shaky := rand.New(rand.NewPCG(seed, 0)), newChain(fourMembers()), newChain(fourMembers())
			defer steady.close()
			defer shaky.close()
			for range 100 {
				steady.block(steady.randomPacks(r)...)
				block := steady.blocks[len(steady.blocks)-1]
				if r.IntN(10) == 0 {
					assert.Must(shaky.Apply(block)) // and lost before its commit
					shaky.crash()
				}
				if shaky.apply(block); shaky.hash() != steady.hash() {
					t.Fatalf("the hashes differ at height %d", block.Height)
				}
			}
			read(shaky, func(v state.View) (bool, error) {
				twin := newTwin(t, v)
				twin.checkAssets(r)
				twin.checkEvents(r)
				return true, nil
			})
		})
	}
}

// twin answers queries from a list of all records.
type twin struct {
	*testing.T
	view    state.View
	records []query.Record
	assets  map[string]op.Asset
	last    map[string]query.Record
}

func paged(list func(query.Page) (query.List, error)) (records []query.Record) {
	for page := (query.Page{Limit: 3}); ; {
		got := assert.Must(list(page))
		if records, page.After = append(records, got.Items...), got.Next; got.Next == "" {
			return records
		}
	}
}

func newTwin(t *testing.T, v state.View) *twin {
	w := &twin{T: t, view: v, assets: map[string]op.Asset{}, last: map[string]query.Record{}}
	w.records = paged(func(p query.Page) (query.List, error) { return query.Events(v, query.EventFilter{}, p) })
	if len(w.records) < 50 {
		t.Fatalf("only %d ops took effect", len(w.records))
	}
	for i, r := range w.records {
		var event op.Event
		var after op.Asset
		check(json.Unmarshal(r.Event, &event))
		check(json.Unmarshal(r.State, &after))
		before := w.assets[r.Asset]
		moves := slices.Contains([]op.Name{op.Create, op.Accept, op.LeaseExpired}, event.Op)
		if event.Seq != uint64(i+1) || after.Version != before.Version+1 || before.Closed || after.Holder != before.Holder && !moves ||
			string(row.AssetJSON(&after)) != string(r.State) || string(row.SealEvent(&event, v.Directory.Network)) != string(r.Event) {
			t.Fatalf("%s took\n%s to\n%s", r.Event, row.AssetJSON(&before), r.State)
		}
		w.assets[r.Asset], w.last[r.Asset] = after, r
	}
	return w
}

func (w *twin) same(question string, got []query.Record, from []query.Record, keep func(query.Record) bool) {
	w.Helper()
	want := slices.DeleteFunc(slices.Clone(from), func(r query.Record) bool { return !keep(r) })
	if !slices.EqualFunc(got, want, func(a, b query.Record) bool { return a.Seq == b.Seq }) {
		w.Fatalf("%s: got %d records, want %d", question, len(got), len(want))
	}
}

func (w *twin) checkAssets(r *rand.Rand) {
	latest := slices.SortedFunc(maps.Values(w.last), func(a, b query.Record) int { return strings.Compare(a.Asset, b.Asset) })
	for range 200 {
		f := query.Filter{
			IDPrefix: pick(r, "", "", "a1"), Type: pick(r, "", "", "t0"), State: pick(r, "", "", "s1"), Holder: pick(r, "", "", "m1/u"),
			OfferedTo: pick(r, "", "", "", "m3"), Data: pick(r, nil, map[string]string{"c": "blue"}, map[string]string{"in.n": "1"}),
		}
		sample := pick(r, w.records...)
		if r.IntN(5) == 0 {
			f.Hash = assert.Must(canon.Decode[op.Event](sample.Event)).Hash.String()
		}
		got := paged(func(p query.Page) (query.List, error) { return query.Assets(w.view, f, p) })
		w.same(fmt.Sprintf("%+v", f), got, latest, func(record query.Record) bool {
			a, is := w.assets[record.Asset], func(wanted, value string) bool { return wanted == "" || wanted == value }
			return strings.HasPrefix(a.Asset, f.IDPrefix) && is(f.Type, a.Type) && is(f.State, a.State) && is(f.Holder, string(a.Holder)) &&
				(f.OfferedTo == "" || a.Offer != nil && slices.Contains(a.Offer.To, "m3")) && (f.Hash == "" || a.Asset == sample.Asset) &&
				(f.Data["c"] == "" || strings.Contains(string(a.Data), "blue")) && (f.Data["in.n"] == "" || strings.Contains(string(a.Data), `"n":1`))
		})
	}
	for _, to := range []op.Addressee{"", "m1", "m2/u", "m2"} {
		w.same("asks of "+string(to), query.OpenAsks(w.view, to, 0, 100), w.records, func(record query.Record) bool {
			a := w.assets[record.Asset]
			asked, seq := a.Asks()
			return seq == record.Seq && (to == "" || slices.Contains(asked, to))
		})
	}
}

func (w *twin) checkEvents(r *rand.Rand) {
	for range 30 {
		sample := pick(r, w.records...)
		f := query.EventFilter{Asset: pick(r, "", sample.Asset), Type: pick(r, "", "t1")}
		f.Since, f.Until = pick(r, 0, pick(r, w.records...).Time), pick(r, 0, sample.Time)
		got := paged(func(p query.Page) (query.List, error) { return query.Events(w.view, f, p) })
		w.same(fmt.Sprintf("%+v", f), got, w.records, func(e query.Record) bool {
			return (f.Asset == "" || f.Asset == e.Asset) && (f.Type == "" || f.Type == e.Type) && e.Time >= f.Since && (f.Until == 0 || e.Time <= f.Until)
		})
		want := sample
		for _, e := range w.records {
			if e.Asset == sample.Asset && e.Time <= sample.Time {
				want = e
			}
		}
		if assert.Must(query.AssetAt(w.view, sample.Asset, sample.Time)).Seq != want.Seq ||
			assert.Must(query.AssetVersion(w.view, sample.Asset, sample.Version)).Seq != sample.Seq {
			w.Fatalf("%s as it was at event %d is wrong", sample.Asset, sample.Seq)
		}
	}
}
