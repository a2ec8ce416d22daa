package op

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
)

// PerDegree is how many of a Location's units make a degree. One is about a tenth of a millimetre.
const PerDegree = 1_000_000_000

// Location is a place in fixed point. In JSON it is {"lat":52.52,"lon":13.405}, with "level" if it has one.
type Location struct {
	Lat, Lon int64 // in units of 1/PerDegree of a degree
	Level    int16 // a floor; it counts only with HasLevel
	HasLevel bool
}

// LocationAt rounds degrees to a Location.
func LocationAt(lat, lon float64) Location {
	return Location{Lat: int64(math.Round(lat * PerDegree)), Lon: int64(math.Round(lon * PerDegree))}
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
func (l Location) MarshalJSON() ([]byte, error) {
	b := appendDegrees(append(make([]byte, 0, 64), `{"lat":`...), l.Lat)
	b = appendDegrees(append(b, `,"lon":`...), l.Lon)
	if l.HasLevel {
		b = strconv.AppendInt(append(b, `,"level":`...), int64(l.Level), 10)
	}
	return append(b, '}'), nil
}

func appendDegrees(b []byte, units int64) []byte {
	if units < 0 {
		b, units = append(b, '-'), -units
	}
	b = fmt.Appendf(b, "%d.%09d", units/PerDegree, units%PerDegree)
	return bytes.TrimSuffix(bytes.TrimRight(b, "0"), []byte("."))
}

// UnmarshalJSON reads what MarshalJSON wrote. Nine decimals survive a float64 exactly.
func (l *Location) UnmarshalJSON(data []byte) error {
	var written struct {
		Lat, Lon float64
		Level    *int16
	}
	if err := json.Unmarshal(data, &written); err != nil {
		return err
	}
	*l = LocationAt(written.Lat, written.Lon)
	if written.Level != nil {
		l.Level, l.HasLevel = *written.Level, true
	}
	return nil
}
