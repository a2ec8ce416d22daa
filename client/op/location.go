package op

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
)

// PerDegree is how many of a Location's units make a degree. One is about a centimetre.
const PerDegree = 10_000_000

// Location is a place in fixed point. In JSON it is {"lat":52.52,"lon":13.405}, with "level" unless that is 0.
type Location struct {
	Lat, Lon int32
	Level    int32
}

// LocationAt rounds degrees to a Location.
func LocationAt(lat, lon float64) Location {
	return Location{Lat: int32(math.Round(lat * PerDegree)), Lon: int32(math.Round(lon * PerDegree))}
}

// Degrees is the latitude and the longitude.
func (l Location) Degrees() (lat, lon float64) {
	return float64(l.Lat) / PerDegree, float64(l.Lon) / PerDegree
}

// Valid reports whether the place is on the globe.
func (l Location) Valid() bool {
	return -90*PerDegree <= l.Lat && l.Lat <= 90*PerDegree && -180*PerDegree <= l.Lon && l.Lon <= 180*PerDegree
}

// MarshalJSON writes the degrees exactly.
func (l Location) MarshalJSON() ([]byte, error) { return l.appendJSON(nil), nil }

func (l Location) appendJSON(b []byte) []byte {
	b = appendDegrees(append(b, `{"lat":`...), int64(l.Lat))
	b = appendDegrees(append(b, `,"lon":`...), int64(l.Lon))
	if l.Level != 0 {
		b = strconv.AppendInt(append(b, `,"level":`...), int64(l.Level), 10)
	}
	return append(b, '}')
}

func appendDegrees(b []byte, units int64) []byte {
	if units < 0 {
		b, units = append(b, '-'), -units
	}
	b = fmt.Appendf(b, "%d.%07d", units/PerDegree, units%PerDegree)
	return bytes.TrimSuffix(bytes.TrimRight(b, "0"), []byte("."))
}

// UnmarshalJSON reads what MarshalJSON wrote. Seven decimals survive a float64 exactly.
func (l *Location) UnmarshalJSON(data []byte) error {
	var written struct {
		Lat, Lon float64
		Level    int32
	}
	if err := json.Unmarshal(data, &written); err != nil {
		return err
	}
	*l = LocationAt(written.Lat, written.Lon)
	l.Level = written.Level
	return nil
}
