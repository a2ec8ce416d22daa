package world

import (
	"math"
	"math/rand/v2"

	"github.com/golang/geo/s2"

	"github.com/waybill-broker/waybill/internal/geo"
)

// grid cuts the Earth into cells between meridians and parallels. Each belongs to the broker nearest its centre.
type grid struct {
	side   float64 // in degrees
	owners map[cell]*territory
}

// cell is named by its south-west corner, in degrees.
type cell struct{ south, west float64 }

func (g *grid) cellOf(p *geo.Place) cell {
	lat, lon := p.Degrees()
	return cell{min(math.Floor(lat/g.side)*g.side, 90-g.side), min(math.Floor(lon/g.side)*g.side, 180-g.side)}
}

func (g *grid) centre(c cell) *geo.Place { return valid(geo.At(c.south+g.side/2, c.west+g.side/2)) }

// crowded reports whether two brokers would be less than a cell apart, or one would take the cell of the other.
func (g *grid) crowded(a, b *geo.Place) bool {
	takes := func(a, b *geo.Place) bool {
		home := g.centre(g.cellOf(b))
		return a.Distance(home) <= b.Distance(home)
	}
	apart := a.Distance(b) / degree / g.side
	return apart < 1 || apart < 2 && (takes(a, b) || takes(b, a))
}

// divide gives each broker its Area.
func (g *grid) divide(brokers []Broker) {
	g.owners = map[cell]*territory{}
	territories := make([]territory, len(brokers))
	for south := -90.0; south < 90; south += g.side {
		for west := -180.0; west < 180; west += g.side {
			c := cell{south, west}
			t := &territories[nearest(brokers, g.centre(c))]
			g.owners[c], t.cells = t, append(t.cells, c)
		}
	}
	for i := range brokers {
		territories[i].survey(g)
		brokers[i].Area = &territories[i]
	}
}

func nearest(brokers []Broker, p *geo.Place) (index int) {
	for i, b := range brokers {
		if b.Place.Point().Dot(p.Point().Vector) > brokers[index].Place.Point().Dot(p.Point().Vector) {
			index = i
		}
	}
	return index
}

// territory is an Area made of cells.
type territory struct {
	grid   *grid
	cells  []cell // from south to north, then from west to east
	strips []strip
	bound  *geo.Fence
}

// strip is cells that lie side by side. Its angles are in radians.
type strip struct {
	south, north, middle, halfWidth        float64
	sinSouth, cosSouth, sinNorth, cosNorth float64
}

// survey derives the strips and the bound from the cells.
func (t *territory) survey(g *grid) {
	const radian = math.Pi / 180
	t.grid = g
	var sum s2.Point
	for i, c := range t.cells {
		sum.Vector = sum.Add(g.centre(c).Point().Vector)
		if i == 0 || t.cells[i-1] != (cell{c.south, c.west - g.side}) {
			s := strip{south: c.south * radian, north: (c.south + g.side) * radian, middle: c.west * radian}
			s.sinSouth, s.cosSouth = math.Sincos(s.south)
			s.sinNorth, s.cosNorth = math.Sincos(s.north)
			t.strips = append(t.strips, s)
		}
		s := &t.strips[len(t.strips)-1]
		s.middle += g.side * radian / 2
		s.halfWidth += g.side * radian / 2
	}
	centre, radius := geo.AtPoint(sum), 0.0
	for _, c := range t.cells {
		radius = max(radius, centre.Distance(g.centre(c)))
	}
	t.bound = valid(geo.Circle(centre, radius+g.side*degree))
}

// Contains reports whether a place is in one of the cells.
func (t *territory) Contains(p *geo.Place) bool { return t.grid.owners[t.grid.cellOf(p)] == t }

// Intersects is exact for a circle.
func (t *territory) Intersects(f *geo.Fence) bool {
	if !t.bound.Intersects(f) {
		return false
	}
	circle := f.Bound()
	centre, radius := s2.LatLngFromPoint(circle.Center()), circle.Radius().Radians()
	lat, sinLat := centre.Lat.Radians(), circle.Center().Z
	cosLat, cosRadius := math.Sqrt(1-sinLat*sinLat), 1-circle.Height()
	for i := range t.strips {
		s := &t.strips[i]
		if s.south > lat+radius || s.north < lat-radius {
			continue
		}
		gap := math.Abs(centre.Lng.Radians() - s.middle)
		gap = min(gap, 2*math.Pi-gap) - s.halfWidth
		if gap <= 0 || s.nearness(sinLat, cosLat*math.Cos(gap)) >= cosRadius {
			return true
		}
	}
	return false
}

// nearness is the most that a·sin φ + b·cos φ reaches over the strip's latitudes φ. By the spherical law of cosines, that
// is the cosine of the distance from a point to the strip's nearer end.
func (s *strip) nearness(a, b float64) float64 {
	if a*s.cosSouth > b*s.sinSouth && a*s.cosNorth < b*s.sinNorth {
		return math.Sqrt(a*a + b*b)
	}
	return max(a*s.sinSouth+b*s.cosSouth, a*s.sinNorth+b*s.cosNorth)
}

func (t *territory) anywhere(random *rand.Rand) *geo.Place {
	for {
		c := t.cells[random.IntN(len(t.cells))]
		lat, lon := c.south+random.Float64()*t.grid.side, c.west+random.Float64()*t.grid.side
		// Cells shrink towards the poles, and so get fewer clients.
		if p := valid(geo.At(lat, lon)); random.Float64() < math.Cos(lat*math.Pi/180) && t.Contains(p) {
			return p
		}
	}
}
