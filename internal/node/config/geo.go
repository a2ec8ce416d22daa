package config

import "time"

// Geo holds this node's area, its named places, and the rules for devices that do not say where they are.
type Geo struct {
	// The fence in which this node's clients usually are. Default: everywhere.
	Area Fence `yaml:"area"`
	// Send MQTT 5 clients without a persistent session to the member's node for their location.
	Redirect bool `yaml:"redirect"`
	// How long a location lasts unless it is renewed. Default: forever.
	LocationTTL time.Duration `yaml:"location_ttl"`
	// Named fences, for `zone:NAME`.
	Zones map[string]Fence `yaml:"zones"`
	// Indoor maps, for `map:NAME`.
	Maps map[string]Map `yaml:"maps"`
	// Rules that read locations from payloads.
	Locate []Locate `yaml:"locate"`
	// Fences that clients can only narrow.
	Fences []FenceRule `yaml:"fences"`
}

// Fence is the text of a fence, or file:PATH. GeoJSON may be written in the config without quotes.
type Fence string

// Map places a floor plan, whose coordinates are in metres, on the globe.
type Map struct {
	// Its `LAT,LON`.
	Origin string `yaml:"origin"`
	// Its rotation, in degrees.
	Rotation float64 `yaml:"rotation"`
	// The floor.
	Level int `yaml:"level"`
}

// Locate reads a position from the payloads on a topic, in a known Format or by JSON pointers.
type Locate struct {
	// A topic filter.
	Topic string `yaml:"topic"`
	// A known format, instead of JSON pointers.
	Format string `yaml:"format" oneof:"owntracks vda5050"`
	// The latitude's JSON pointer.
	Lat string `yaml:"lat"`
	// The longitude's JSON pointer.
	Lon string `yaml:"lon"`
	// The JSON pointer to x on an indoor map.
	X string `yaml:"x"`
	// The JSON pointer to y.
	Y string `yaml:"y"`
	// The name of that map.
	Map string `yaml:"map"`
	// A filter for the leading topic levels that name a device.
	Device string `yaml:"device"`
}

// FenceRule gives fences to clients that send none.
type FenceRule struct {
	// A topic filter.
	Topic string `yaml:"topic"`
	// The users whom it covers.
	Users []string `yaml:"users"`
	// The fence for their messages.
	Publish Fence `yaml:"publish"`
	// The fence for their subscriptions.
	Subscribe Fence `yaml:"subscribe"`
}
