package state

// This file lists assets by where they are: under a few cells of falling size, so that any fence is a few lists.

import (
	"strconv"

	"github.com/golang/geo/s2"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/geo"
)

// PlaceOf is a location as fences test it, or nil for none.
func PlaceOf(l *op.Location) *geo.Place {
	if l == nil {
		return nil
	}
	place, err := geo.At(l.Degrees())
	if err != nil {
		return nil // The ledger takes no location that is off the globe.
	}
	if l.HasLevel {
		return place.OnLevel(l.Level)
	}
	return place
}

// CellTerm is the term that an asset is in one of the cells that geo.Place.Cells names.
func CellTerm(cell s2.CellID) Term { return ByCell.Term(cell.ToToken()) }

// LevelTerm is the term that an asset is on a level of a building. A location without a level is on level 0.
func LevelTerm(level int16) Term { return ByLevel.Term(strconv.Itoa(int(level))) }

// cellTerms lists the terms of an asset's location, unless it has the same one in other. Either may be nil.
func cellTerms(a, other *op.Asset) (list []Term) {
	if a == nil || a.Location == nil || other != nil && other.Location != nil && *other.Location == *a.Location {
		return nil
	}
	for _, cell := range PlaceOf(a.Location).Cells() {
		list = append(list, CellTerm(cell))
	}
	return append(list, LevelTerm(a.Location.Level))
}
