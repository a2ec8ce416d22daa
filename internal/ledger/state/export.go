package state

// A snapshot is the present state without history, as rows. Every node exports the same for the same app hash.
//
//	first          Meta: machine.State.WithoutLastBlock
//	then, by key   Assets: creator | 0 | the asset's JSON
//	               Anchors, and every table that is row.Table.Hashed, as they are stored
//
// It holds no index and no page of the tree. Import builds those.

import (
	"errors"
	"math"

	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

// ErrNoSnapshots is the error of Export under rules 1, whose app hash does not cover all of the state.
var ErrNoSnapshots = errors.New("snapshots need rules 2: have the members run waybill network upgrade")

func inSnapshot(table row.Table) bool {
	return table == row.Assets || table == row.Anchors || table.Hashed()
}

// Export passes the rows of a snapshot to visit, until that fails. It is a store.Rows.
func (v View) Export(visit func(key, value []byte) error) error {
	if !v.HashesAllState() {
		return ErrNoSnapshots
	}
	text, err := row.CanonicalJSON(v.WithoutLastBlock())
	if err == nil {
		err = visit(row.Meta.Key(), text)
	}
	for table := row.Table(1); table < math.MaxUint8 && err == nil; table++ {
		if !inSnapshot(table) {
			continue
		}
		v.Scan(table.Key(), nil, func(rest, value []byte) bool {
			if table == row.Assets {
				current := row.DecodeCurrent(v, string(rest), value)
				value = row.Key{}.Name(current.Creator).Bytes(current.State)
			}
			err = visit(table.Key().Bytes(rest), value)
			return err == nil
		})
	}
	return err
}
