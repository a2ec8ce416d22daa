package ngsi

// This file translates between assets and entities.

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/entity/value"
	"github.com/waybill-broker/waybill/internal/gateway"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi/wire"
)

// The attributes that are not fields of an asset's data.
const (
	stateAttr    = "state"
	holderAttr   = "holder"
	versionAttr  = "version"
	closedAttr   = "closed"
	locationAttr = "location"
	// dataPrefix goes before a field of the data whose name is taken. Alone, it names data that is not an object.
	dataPrefix = "data:"
)

func attrOfField(name string) string {
	taken := []string{"", "id", "type", stateAttr, holderAttr, versionAttr, closedAttr, locationAttr, model.DateExpires}
	if slices.Contains(taken, name) || strings.HasPrefix(name, dataPrefix) {
		return dataPrefix + name
	}
	return name
}

func versionOf(e *model.Entity) uint64 { return uint64(e.Attr(versionAttr).Value.Num) }

// mutationOfAsset makes an entity a copy of an asset.
func mutationOfAsset(record *query.Record) (*model.Mutation, error) {
	asset, err := value.Parse(slices.Clone(record.State))
	if err != nil {
		return nil, err
	}
	created, _ := value.ParseDate(asset.Get("created").Text)
	updated, _ := value.ParseDate(asset.Get("updated").Text)
	m := &model.Mutation{
		Key:  model.Key{Path: "/", ID: record.Asset, Type: cmp.Or(record.Type, wire.DefaultEntityType)},
		Mode: model.Copy, Created: int64(created.Num), Modified: int64(updated.Num),
	}
	for _, name := range []string{stateAttr, holderAttr, versionAttr, closedAttr} {
		m.Attrs = append(m.Attrs, model.Attr{Name: name, Value: asset.Get(name)})
	}
	if record.Location != nil {
		lat, lon := record.Location.Degrees()
		m.Attrs = append(m.Attrs, model.Attr{Name: locationAttr, Type: model.TypeGeoJSON, Value: value.OfMembers(
			value.Member{Name: "type", Value: value.OfString("Point")},
			value.Member{Name: "coordinates", Value: value.OfItems(value.OfNumber(lon), value.OfNumber(lat))},
		)})
	}
	data := asset.Get("data")
	for name, field := range data.Members() {
		m.Attrs = append(m.Attrs, model.Attr{Name: attrOfField(name), Value: field})
	}
	if data.Kind != value.Object && data.Kind > value.Null {
		m.Attrs = append(m.Attrs, model.Attr{Name: dataPrefix, Value: data})
	}
	model.SortAttrs(m.Attrs)
	return m, nil
}

// opOfChange returns the op that makes a change to an asset, unless the ledger would hold the same without it. old is
// nil for a new asset.
func opOfChange(old *model.Entity, mode model.Mode, change *model.Change) (request gateway.Request, isNeeded bool, err error) {
	var body, data []value.Member
	for _, touch := range change.Touched {
		after := model.Attr{Value: value.OfNull()}
		if a := change.Entity.Attr(touch.Name); a != nil {
			after = *a
		}
		if after.Value.Kind == value.Date {
			after.Value = value.OfString(after.Value.String())
		}
		switch isRemoved := touch.Action == model.Removed; {
		case !isRemoved && value.Equal(touch.Previous, after.Value):
		case touch.Name == holderAttr || touch.Name == versionAttr || touch.Name == closedAttr || touch.Name == stateAttr && isRemoved:
			if !isRemoved || mode != model.Replace {
				return request, false, wire.Errorf(wire.Unprocessable, "%s is set by the ledger, and cannot be written or removed", touch.Name)
			}
		case touch.Name == model.DateExpires || touch.Name == dataPrefix:
			return request, false, wire.Errorf(wire.Unprocessable, "an asset cannot be given the attribute %s", touch.Name)
		case touch.Name == stateAttr:
			body = append(body, value.Member{Name: stateAttr, Value: after.Value})
		case touch.Name == locationAttr:
			place, err := placeOf(&after)
			if err != nil {
				return request, false, err
			}
			body = append(body, value.Member{Name: locationAttr, Value: place})
		default:
			data = append(data, value.Member{Name: strings.TrimPrefix(touch.Name, dataPrefix), Value: mergePatch(touch.Previous, after.Value)})
		}
	}
	if len(data) > 0 {
		body = append(body, value.Member{Name: "data", Value: value.OfMembers(data...)})
	}
	request, isNeeded = gateway.Request{Op: op.Update, Subject: change.Entity.ID}, old == nil || len(body) > 0
	if old == nil {
		request.Op, body = op.Create, append(body, value.Member{Name: "type", Value: value.OfString(change.Entity.Type)})
	} else {
		body = append(body, value.Member{Name: "if_version", Value: value.OfNumber(float64(versionOf(old)))})
	}
	request.Body = value.OfMembers(body...).Append(nil)
	return request, isNeeded, nil
}

// placeOf returns the location of an op.
func placeOf(a *model.Attr) (value.Value, error) {
	if a.Value.Kind == value.Null {
		return a.Value, nil
	}
	if a.Type != "geo:point" {
		a.Type = model.TypeGeoJSON // With keyValues it has none.
	}
	location, err := a.Shape()
	if err != nil || !location.IsPoint() {
		return a.Value, wire.Invalid("the location of an asset must be a point")
	}
	lat, lon := location.Place().Degrees()
	return value.OfString(value.OfNumber(lat).String() + "," + value.OfNumber(lon).String()), nil
}

// mergePatch returns the patch (RFC 7396) that turns one value into another.
func mergePatch(before, after value.Value) value.Value {
	if before.Kind != value.Object || after.Kind != value.Object {
		return after
	}
	gone := maps.Collect(before.Members())
	var patch []value.Member
	for name, member := range after.Members() {
		if !value.Equal(gone[name], member) {
			patch = append(patch, value.Member{Name: name, Value: mergePatch(gone[name], member)})
		}
		delete(gone, name)
	}
	for _, name := range slices.Sorted(maps.Keys(gone)) {
		patch = append(patch, value.Member{Name: name, Value: value.OfNull()})
	}
	return value.OfMembers(patch...)
}
