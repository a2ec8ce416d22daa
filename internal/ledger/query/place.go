package query

// The ledger keeps a location as plain integers. This file converts to and from the places that fences test.

import (
	"encoding/json"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/geo"
)

// Place is where a record's asset is, or nil if it has no location.
func Place(r *Record) *geo.Place {
	if r.Location == nil {
		return nil
	}
	place, err := geo.At(r.Location.Degrees())
	if err != nil {
		return nil // The ledger takes no location that is off the globe.
	}
	if r.Location.HasLevel {
		return place.OnLevel(r.Location.Level)
	}
	return place
}

// Locate resolves the JSON value of an op's location: a string in any form that the atlas reads, or an object.
func Locate(atlas *geo.Atlas, value []byte) (op.Location, error) {
	var text string
	if json.Unmarshal(value, &text) != nil {
		text = string(value)
	}
	place, err := atlas.Place(text)
	if err != nil {
		return op.Location{}, err
	}
	location := op.LocationAt(place.Degrees())
	location.Level, location.HasLevel = place.Level()
	return location, nil
}
