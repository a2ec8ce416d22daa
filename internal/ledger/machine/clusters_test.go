package machine_test

import (
	"fmt"
	"testing"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

// rowCounter counts the rows that are read through it.
type rowCounter struct {
	row.Reader
	rows int
}

func (r *rowCounter) Get(key row.Key) []byte {
	r.rows++
	return r.Reader.Get(key)
}

func (r *rowCounter) Scan(prefix row.Key, from []byte, visit func(rest, value []byte) bool) {
	r.Reader.Scan(prefix, from, func(rest, value []byte) bool {
		r.rows++
		return visit(rest, value)
	})
}

func TestClustersReadNoMoreRowsAsAssetsOutOfViewGrow(t *testing.T) {
	c := newChain(fourMembers())
	defer c.close()
	create := func(prefix string, count int, at op.Location) {
		entries := make([]machine.Entry, count)
		for i := range entries {
			entries[i] = entry(op.Create, fmt.Sprint(prefix, i), `{"location":"here"}`)
			entries[i].Location = &at
		}
		c.do("n1", entries...)
	}
	view := assert.Must(geo.Circle(assert.Must(geo.At(0, 0)).OnLevel(0), 100))
	rowsRead := func() int {
		return read(c, func(v state.View) (int, error) {
			counter := &rowCounter{Reader: v.Reader}
			v.Reader = counter
			found := query.AssetClusters(v, query.ClusterQuery{Within: view, Spacing: 10, Keep: func(string) bool { return true }})
			assert.Equal(t, len(found.Open), 1)
			assert.Equal(t, found.Open[0].Count, 5)
			return counter.rows, nil
		})
	}
	addOutOfView := func(batch string, count int) {
		create("far"+batch, count, op.LocationAt(1, 1))
		create("upstairs"+batch, count, op.Location{Level: 1, HasLevel: true})
	}
	create("seen", 5, op.Location{})
	addOutOfView("a", 100)
	before := rowsRead()
	addOutOfView("b", 400)
	assert.Equal(t, rowsRead(), before)
}
