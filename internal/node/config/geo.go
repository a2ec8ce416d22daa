package config

import "time"

// Geo holds this node's area, its named places, and the rules for devices that do not say where they are.
type Geo struct {
	Area        Fence            `yaml:"area"`
	Redirect    bool             `yaml:"redirect"`
	LocationTTL time.Duration    `yaml:"location_ttl"`
	Zones       map[string]Fence `yaml:"zones"`
	Maps        map[string]Map   `yaml:"maps"`
	Locate      []Locate         `yaml:"locate"`
	Fences      []FenceRule      `yaml:"fences"`
}

// Fence is the text of a fence, or file:PATH. GeoJSON may be written in the config without quotes.
type Fence string

// Map places a floor plan, whose coordinates are in metres, on the globe.
type Map struct {
	Origin   string  `yaml:"origin"`
	Rotation float64 `yaml:"rotation"`
	Level    int     `yaml:"level"`
}

// Locate reads a position from the payloads on a topic, in a known Format or by JSON pointers.
type Locate struct {
	Topic  string `yaml:"topic"`
	Format string `yaml:"format" oneof:"owntracks vda5050"`
	Lat    string `yaml:"lat"`
	Lon    string `yaml:"lon"`
	X      string `yaml:"x"`
	Y      string `yaml:"y"`
	Map    string `yaml:"map"`
	Device string `yaml:"device"` // a filter for the leading levels of a topic that name a device
}

// FenceRule gives fences to clients that send none.
type FenceRule struct {
	Topic     string   `yaml:"topic"`
	Users     []string `yaml:"users"`
	Publish   Fence    `yaml:"publish"`
	Subscribe Fence    `yaml:"subscribe"`
}
