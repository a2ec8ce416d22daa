package tree

import (
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

func TestEveryCloneOfAPageMapKeepsItsPages(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	randomKey := func() row.Key { return pageKey(r.IntN(5), op.Hash{byte(r.IntN(3) * 0x71), byte(r.IntN(256))}) }
	clones, twins := []PageMap{{}}, []map[string][]byte{{}}
	for round := range 50 {
		from := r.IntN(len(clones))
		clone, twin := clones[from].Clone(), maps.Clone(twins[from])
		for range 20 {
			key, value := randomKey(), [][]byte{nil, {byte(round)}}[r.IntN(2)]
			clone.Set(key, value)
			twin[string(key)] = value
		}
		clones, twins = append(clones, clone), append(twins, twin)
	}
	for i, clone := range clones {
		all := map[string][]byte{}
		clone.Each(func(key row.Key, value []byte) { all[string(key)] = value })
		assert.DeepEqual(t, all, twins[i])
		for range 100 {
			key := randomKey()
			got, found := clone.Get(key)
			want, wanted := twins[i][string(key)]
			assert.Equal(t, found, wanted)
			assert.DeepEqual(t, got, want)
		}
	}
}
