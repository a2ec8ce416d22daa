package query

// The ledger keeps a location as plain integers. This file converts to and from the places that fences test.

import (
	"encoding/json"
	"errors"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

// Place is where a record's asset is, or nil if it has no location.
func Place(r *Record) *geo.Place { return state.PlaceOf(r.Location) }

// around is the sources of the assets in the cells that hold a fence, and on its level. Some of those are outside the
// fence itself.
func around(v state.View, fence *geo.Fence) []source {
	var lists []row.Key
	for _, cell := range fence.Cover() {
		lists = append(lists, state.CellTerm(cell).Key())
	}
	sources := []source{listed(v, lists...)}
	if level, indoor := fence.Level(); indoor {
		sources = append(sources, listed(v, state.LevelTerm(level).Key()))
	}
	return sources
}

// Locate resolves the JSON value of an op's location: a string in any form that the atlas reads, or an object.
// An object may have a level, so that a location which was read from an asset can be given back.
func Locate(atlas *geo.Atlas, value []byte) (op.Location, error) {
	var text string
	var object struct {
		Level *int16 `json:"level"`
	}
	if json.Unmarshal(value, &text) != nil {
		if text = string(value); json.Unmarshal(value, &object) != nil {
			return op.Location{}, errors.New(`give a string such as "52.52,13.405", or {"lat":..,"lon":..} with a whole number for any "level"`)
		}
	}
	place, err := atlas.Place(text)
	if err != nil {
		return op.Location{}, err
	}
	if object.Level != nil {
		place = place.OnLevel(*object.Level)
	}
	location := op.LocationAt(place.Degrees())
	location.Level, location.HasLevel = place.Level()
	return location, nil
}
