package locate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/internal/geo"
)

// Format is a way to find a position in a JSON payload. See Rules.Locate for the results.
type Format interface {
	read(atlas *geo.Atlas, payload []byte) (place *geo.Place, found bool, err error)
}

// OwnTracks reads the location messages of the OwnTracks apps.
type OwnTracks struct{}

func (OwnTracks) read(_ *geo.Atlas, payload []byte) (*geo.Place, bool, error) {
	var m struct {
		Type string `json:"_type"`
		Lat  value  `json:"lat"`
		Lon  value  `json:"lon"`
	}
	if !decodes(payload, &m) || m.Type != "location" {
		return nil, false, nil
	}
	place, err := at(m.Lat, m.Lon, geo.At)
	return place, true, err
}

// VDA5050 reads the state and visualization messages of versions 2.x and 3.0. A robot's mapId names one of geo.maps.
type VDA5050 struct{}

type robotPosition struct {
	X           value `json:"x"`
	Y           value `json:"y"`
	MapID       value `json:"mapId"`
	Initialized bool  `json:"positionInitialized"`
	Localized   bool  `json:"localized"`
}

func (VDA5050) read(atlas *geo.Atlas, payload []byte) (*geo.Place, bool, error) {
	var m struct {
		Two   *robotPosition `json:"agvPosition"`
		Three *robotPosition `json:"mobileRobotPosition"`
	}
	if !decodes(payload, &m) || m.Two == nil && m.Three == nil {
		return nil, false, nil
	}
	var p *robotPosition
	switch {
	case m.Three != nil && m.Three.Localized:
		p = m.Three
	case m.Two != nil && m.Two.Initialized:
		p = m.Two
	default:
		return nil, true, nil
	}
	place, err := onMap(atlas, p.MapID.text(), p.X, p.Y)
	return place, true, err
}

// Degrees reads a latitude and a longitude from anywhere in a payload.
type Degrees struct{ Lat, Lon Pointer }

func (d Degrees) read(_ *geo.Atlas, payload []byte) (*geo.Place, bool, error) {
	lat, lon := d.Lat.find(payload), d.Lon.find(payload)
	if lat == nil && lon == nil {
		return nil, false, nil
	}
	if lat.null() && lon.null() {
		return nil, true, nil
	}
	place, err := at(lat, lon, geo.At)
	return place, true, err
}

// Metres reads x and y from anywhere in a payload. They are on the map that Map names or, without it, that MapAt finds.
type Metres struct {
	X, Y  Pointer
	Map   string
	MapAt Pointer
}

func (m Metres) read(atlas *geo.Atlas, payload []byte) (*geo.Place, bool, error) {
	x, y, name := m.X.find(payload), m.Y.find(payload), m.Map
	if x == nil && y == nil {
		return nil, false, nil
	}
	if x.null() && y.null() {
		return nil, true, nil
	}
	if name == "" {
		name = m.MapAt.find(payload).text()
	}
	place, err := onMap(atlas, name, x, y)
	return place, true, err
}

func onMap(atlas *geo.Atlas, name string, x, y value) (*geo.Place, error) {
	m, err := atlas.Map(name)
	if err != nil {
		return nil, err
	}
	return at(x, y, m.At)
}

func at(first, second value, place func(float64, float64) (*geo.Place, error)) (*geo.Place, error) {
	a, err := first.number()
	if err != nil {
		return nil, err
	}
	b, err := second.number()
	if err != nil {
		return nil, err
	}
	return place(a, b)
}

func decodes(payload []byte, into any) bool { return json.Unmarshal(payload, into) == nil }

func trimMark(payload []byte) []byte { return bytes.TrimPrefix(payload, []byte("\uFEFF")) }

// value is one JSON value, or nil if it is absent. Devices quote numbers, and number their maps.
type value []byte

func (v *value) UnmarshalJSON(b []byte) error {
	*v = bytes.Clone(b)
	return nil
}

func (v value) null() bool { return string(v) == "null" }

func (v value) text() string {
	var s string
	if len(v) > 0 && v[0] == '"' && decodes(v, &s) {
		return s
	}
	return string(v)
}

func (v value) number() (float64, error) {
	if v == nil {
		return 0, errors.New("the position lacks one of its two coordinates")
	}
	x, err := strconv.ParseFloat(strings.TrimSpace(v.text()), 64)
	if err != nil {
		return 0, fmt.Errorf("the coordinate %.40q is not a finite number", v.text())
	}
	return x, nil
}
