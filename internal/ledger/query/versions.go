package query

// This file lists an asset's past versions, and the states that it has passed through.

import (
	"strconv"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

// Versions lists the records of the versions of an asset that have not been pruned, oldest first and without their
// events. The cursors are decimal versions.
func Versions(v state.View, id string, page Page) (List, error) {
	p := newPager(page)
	err := eachVersion(v, id, page.After, func(r Record) bool {
		r.Event = nil
		return p.offer(r, strconv.FormatUint(r.Version, 10), true)
	})
	return p.List, err
}

// StateChange is a version at which an asset entered a state.
type StateChange struct {
	Version uint64  `json:"version"`
	Time    op.Time `json:"time"`
	State   string  `json:"state"`
	// Gap is set if the version before has been pruned, so that the asset may have entered the state earlier.
	Gap bool `json:"gap,omitempty"`
}

// StateChanges is a page of an asset's changes of state.
type StateChanges struct {
	Items []StateChange
	Next  string // "" at the end
}

// States lists the versions at which an asset's state changed, oldest first. The cursors are those of Versions.
func States(v state.View, id string, page Page) (changes StateChanges, err error) {
	var previous row.Summary // zero before the first version, and after pruned ones
	limit, examined := newPager(page).Limit, 0
	err = eachVersion(v, id, page.After, func(r Record) bool {
		if examined == maxExamined || len(changes.Items) == limit {
			changes.Next = strconv.FormatUint(r.Version-1, 10)
			return false
		}
		if examined == 0 {
			previous = row.PreviousSummary(v, &r)
		}
		summary, isFirst := row.ReadSummary(v, &r), previous == row.Summary{}
		if isFirst || summary.State != previous.State {
			changes.Items = append(changes.Items, StateChange{r.Version, r.Time, summary.State, isFirst && r.Version > 1})
		}
		previous = summary
		examined++
		return true
	})
	return changes, err
}

// eachVersion visits the records after a cursor, until visit returns false. The last version is there even if its event
// has been pruned.
func eachVersion(v state.View, id, cursor string, visit func(Record) bool) error {
	after, err := strconv.ParseUint(cursor, 10, 64)
	if cursor != "" && err != nil {
		return op.Refuse(op.Invalid, "after must be a version or 0, not %s", canon.Quote(cursor))
	}
	last, err := Asset(v, id)
	if err != nil || after >= last.Version {
		return err
	}
	if last.Event == nil {
		visit(last)
		return nil
	}
	v.Scan(row.Versions.Key().Name(id), row.Key{}.Number(after+1), func(_, seq []byte) bool {
		return visit(row.GetRecord(v, row.Number(seq)))
	})
	return nil
}
