package tree

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/merkle/testonly"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

type memory struct {
	row.Writer
	rows map[string][]byte
}

func (m memory) Get(key row.Key) []byte        { return m.rows[string(key)] }
func (m memory) Set(key row.Key, value []byte) { m.rows[string(key)] = value }
func (m memory) Delete(key row.Key)            { delete(m.rows, string(key)) }

// naive is the tree by its definition: the root over leaves that agree before bit, and the path of key in it.
func naive(leaves []receipt.Leaf, bit int, key op.Hash) (op.Hash, receipt.Path) {
	switch {
	case len(leaves) == 0:
		return op.Hash{}, receipt.Path{}
	case len(leaves) == 1 && leaves[0].Key == key:
		return leaves[0].Hash(), receipt.Path{}
	case len(leaves) == 1:
		return leaves[0].Hash(), receipt.Path{Other: &leaves[0]}
	}
	side := func(key op.Hash) byte { return key[bit/8] >> (7 - bit%8) & 1 }
	var halves [2][]receipt.Leaf
	for _, l := range leaves {
		halves[side(l.Key)] = append(halves[side(l.Key)], l)
	}
	var hashes [2]op.Hash
	var paths [2]receipt.Path
	for i, half := range halves {
		hashes[i], paths[i] = naive(half, bit+1, key)
	}
	path := paths[side(key)]
	path.Hashes = append(path.Hashes, hashes[1-side(key)])
	return receipt.Inner(hashes[0], hashes[1]), path
}

func TestTreeAgainstItsDefinition(t *testing.T) {
	r, store, all := rand.New(rand.NewPCG(1, 2)), memory{rows: map[string][]byte{}}, map[op.Hash]receipt.Leaf{}
	randomKey := func() op.Hash {
		if r.IntN(8) == 0 {
			return op.Hash{31: byte(r.IntN(8))} // These differ only in their last bits.
		}
		return receipt.AssetKey(fmt.Sprint(r.IntN(600)))
	}
	for round := range 100 {
		batch := map[op.Hash]receipt.Leaf{}
		for range 1 + r.IntN(1+round/4) {
			l := receipt.LeafOf(randomKey(), []byte{byte(round)})
			batch[l.Key], all[l.Key] = l, l
			if r.IntN(3) == 0 {
				batch[l.Key] = receipt.Leaf{Key: l.Key}
				delete(all, l.Key)
			}
		}
		root := Put(store, slices.Collect(maps.Values(batch)))
		for range 4 {
			key := randomKey()
			wantRoot, want := naive(slices.Collect(maps.Values(all)), 0, key)
			if got := Prove(store, key); root != wantRoot || !slices.Equal(got.Hashes, want.Hashes) || fmt.Sprint(got.Other) != fmt.Sprint(want.Other) {
				t.Fatalf("round %d: root %s and path %v, want %s and %v", round, root, got, wantRoot, want)
			}
		}
	}
}

func TestLogAgainstTheReference(t *testing.T) {
	store, reference := memory{rows: map[string][]byte{}}, testonly.New(rfc6962.DefaultHasher)
	var frontier [][]byte
	for batch := 1; batch < 14; batch++ {
		size := reference.Size()
		var events [][]byte
		for range batch {
			record := row.Record{Event: fmt.Append(nil, reference.Size())}
			reference.AppendData(record.Event)
			store.Set(row.Events.Key().Number(reference.Size()), record.Encode())
			events = append(events, record.Event)
		}
		var root op.Hash
		if frontier, root = Extend(store, frontier, size, events); root != op.Hash(reference.Hash()) {
			t.Fatalf("the root of %d events is wrong", reference.Size())
		}
		for i := range reference.Size() {
			want, _ := reference.InclusionProof(i, reference.Size())
			got, err := ProveEvent(store, i+1, reference.Size())
			if err != nil || !slices.EqualFunc(got.Hashes, want, func(a op.Hash, b []byte) bool { return a == op.Hash(b) }) {
				t.Fatalf("the path of event %d of %d is wrong: %v", i+1, reference.Size(), err)
			}
		}
	}
}
