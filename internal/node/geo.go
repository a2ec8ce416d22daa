package node

// This file turns the config's geo section into places, fences and rules.

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/broker/geopolicy"
	"github.com/waybill-broker/waybill/internal/broker/locate"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

// geoSettings is the geo section, ready for use.
type geoSettings struct {
	geopolicy.Config
	area *geo.Fence // nil is everywhere
}

// geoReader goes on after an error, so that one start reports them all.
type geoReader struct {
	cfg   *config.Config
	atlas *geo.Atlas
	errs  []error
}

func readGeo(cfg *config.Config) (geoSettings, error) {
	r := geoReader{cfg: cfg, atlas: &geo.Atlas{Maps: map[string]*geo.Map{}}}
	for _, name := range slices.Sorted(maps.Keys(cfg.Geo.Maps)) {
		r.atlas.Maps[name] = r.indoorMap("geo.maps."+name, name, cfg.Geo.Maps[name])
	}
	zones := map[string]*geo.Fence{}
	for _, name := range slices.Sorted(maps.Keys(cfg.Geo.Zones)) {
		zones[name] = r.zone("geo.zones."+name, cfg.Geo.Zones[name])
	}
	r.atlas.Zones = zones
	if len(r.errs) > 0 {
		return geoSettings{}, errors.Join(r.errs...) // What follows would call their names unknown.
	}

	s := geoSettings{Config: geopolicy.Config{Atlas: r.atlas, LocationTTL: cfg.Geo.LocationTTL}, area: r.fence("geo.area", cfg.Geo.Area)}
	s.area = s.area.Outline() // Peers must see the same area, or two nodes could redirect a client to each other.
	if s.area.Moves() {
		r.fail("geo.area", "a node does not move, so near: has no centre: write circle:LAT,LON,METRES")
	}
	if s.LocationTTL < 0 {
		r.fail("geo.location_ttl", "this cannot be negative: 0s keeps a location for ever")
	}
	for i, rule := range cfg.Geo.Locate {
		key := config.Item("geo.locate", i)
		source := locate.Source{Topic: r.filter(key, rule.Topic), Format: r.format(key, rule), Device: rule.Device}
		if source.Device != "" && r.check(key+".device", topic.CheckFilter(source.Device)) {
			r.checkDevice(key+".device", source)
		}
		s.Rules.Sources = append(s.Rules.Sources, source)
	}
	for i, rule := range cfg.Geo.Fences {
		key := config.Item("geo.fences", i)
		if rule.Publish == "" && rule.Subscribe == "" {
			r.fail(key, "this rule has no fence: give it publish, subscribe or both")
		}
		s.Rules.Fences = append(s.Rules.Fences, locate.FenceRule{
			Topic: r.filter(key, rule.Topic), Users: rule.Users,
			Publish: r.fence(key+".publish", rule.Publish), Subscribe: r.fence(key+".subscribe", rule.Subscribe),
		})
	}
	return s, errors.Join(r.errs...)
}

func (r *geoReader) fail(key, format string, args ...any) {
	r.errs = append(r.errs, r.cfg.Errorf(key, format, args...))
}

func (r *geoReader) check(key string, err error) (ok bool) {
	if err != nil {
		r.fail(key, "%w", err)
	}
	return err == nil
}

func (r *geoReader) indoorMap(key, name string, m config.Map) *geo.Map {
	if strings.Contains(name, ",") {
		r.fail(key, "a comma ends the name in map:NAME,X,Y: rename the map")
	}
	origin, err := new(geo.Atlas).Place(m.Origin)
	if !r.check(key+".origin", err) {
		return nil
	}
	laid, err := geo.NewMap(origin, m.Rotation, m.Level)
	r.check(key, err)
	return laid
}

func (r *geoReader) zone(key string, text config.Fence) *geo.Fence {
	if text == "" || strings.HasPrefix(string(text), "zone:") {
		r.fail(key, "a zone needs an area of its own, such as circle:LAT,LON,METRES or file:yard.geojson")
		return nil
	}
	return r.fence(key, text)
}

// fence is nil for no text. Only here, and never from a client, may a fence name a file.
func (r *geoReader) fence(key string, written config.Fence) *geo.Fence {
	text := string(written)
	if text == "" {
		return nil
	}
	path, inFile := written.File()
	if !inFile {
		fence, err := r.atlas.LoadZone(text)
		r.check(key, err)
		return fence
	}
	path = r.cfg.Path(path)
	text, err := textfile.Read(path, geo.MaxZoneText)
	if !r.check(key, err) {
		return nil
	}
	if strings.TrimSpace(text) == "" {
		r.fail(key, "%s is empty: save the area there as GeoJSON or WKT", path)
		return nil
	}
	fence, err := r.atlas.LoadZone(text)
	if err != nil {
		r.fail(key, "in %s: %w", path, err)
	}
	return fence
}

func (r *geoReader) filter(key, filter string) string {
	if filter == "" {
		r.fail(key, `this rule needs a topic, such as "fleet/#"`)
	} else {
		r.check(key+".topic", topic.CheckFilter(filter))
	}
	return filter
}

func (r *geoReader) checkDevice(key string, source locate.Source) {
	if strings.HasSuffix(source.Device, "#") || topic.CheckFilter(source.Topic) == nil && !topic.Overlaps(source.Device+"/#", source.Topic) {
		r.fail(key, `give the leading levels of the rule's topic that name a device, with no #, such as "fleet/+" for "fleet/+/+"`)
	}
}

func (r *geoReader) format(key string, rule config.Locate) locate.Format {
	degrees, metres := rule.Lat+rule.Lon != "", rule.X+rule.Y+rule.Map != ""
	switch {
	case rule.Format == "owntracks" && !degrees && !metres:
		return locate.OwnTracks{}
	case rule.Format == "vda5050" && !degrees && !metres:
		if len(r.atlas.Maps) == 0 {
			r.fail(key, "VDA 5050 positions are on maps: add each mapId to geo.maps")
		}
		return locate.VDA5050{}
	case rule.Format == "" && degrees && !metres:
		return locate.Degrees{Lat: r.pointer(key+".lat", rule.Lat), Lon: r.pointer(key+".lon", rule.Lon)}
	case rule.Format == "" && metres && !degrees:
		format := locate.Metres{X: r.pointer(key+".x", rule.X), Y: r.pointer(key+".y", rule.Y)}
		if strings.HasPrefix(rule.Map, "/") {
			format.MapAt = r.pointer(key+".map", rule.Map)
		} else if _, err := r.atlas.Map(rule.Map); r.check(key+".map", err) {
			format.Map = rule.Map
		}
		return format
	}
	r.fail(key, "give one of: format (owntracks or vda5050); the JSON pointers lat and lon; or the pointers x and y, and a map")
	return nil
}

func (r *geoReader) pointer(key, text string) locate.Pointer {
	p, err := locate.ParsePointer(text)
	r.check(key, err)
	return p
}
