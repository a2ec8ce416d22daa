package geo

// GeoJSON (RFC 7946, 3.1.1) and most tools that write WKT join vertices on a flat map of longitude and latitude. A fence
// joins them by shortest arcs, and holds the smaller side. This file refuses the rings for which the two readings select
// different sides of the globe.

import (
	"errors"
	"fmt"
	"math"

	"github.com/paulmach/orb"
)

const (
	// smallRing is the height in degrees of a ring, and the width of an edge, that plainly cross the antimeridian.
	smallRing = 10
	// widestCrossing is the widest edge, in degrees of longitude, that is taken to cross the antimeridian.
	widestCrossing = 90
	// polarLatitude is the latitude beyond which a ring that goes around the globe plainly means the pole.
	polarLatitude = 60
)

// checkSides checks the shells of the fence that was built from the drawing.
func (d *drawing) checkSides(f *Fence) error {
	for i, rings := range d.polygons {
		if err := checkSide(rings[0], &f.polygons[i][0], d.counterclockwise); err != nil {
			return err
		}
	}
	return nil
}

// flatRing is what a ring looks like on a flat map.
type flatRing struct {
	bound       orb.Bound
	jumps       int        // edges whose shortest arc leaves the map at one side and enters it at the other
	widestJump  float64    // in degrees of longitude along the arc
	jumpEnds    [2]float64 // the longitudes of that edge
	widestOther float64
	area        float64 // positive if the ring is counterclockwise
}

func measureFlat(points orb.Ring) flatRing {
	flat := flatRing{bound: points.Bound()}
	for i, from := range points {
		to := points[(i+1)%len(points)]
		flat.area += (from.Lon()*to.Lat() - to.Lon()*from.Lat()) / 2
		switch width := math.Abs(to.Lon() - from.Lon()); {
		case math.Abs(from.Lat()) == 90 || math.Abs(to.Lat()) == 90: // A pole has every longitude.
		case width < 180:
			flat.widestOther = max(flat.widestOther, width)
		default:
			flat.jumps++
			if arc := math.Abs(360 - width); arc >= flat.widestJump {
				flat.widestJump, flat.jumpEnds = arc, [2]float64{from.Lon(), to.Lon()}
			}
		}
	}
	return flat
}

// checkSide compares a shell as it was written with the ring made of it. If counterclockwise is set, its format says
// that shells wind that way.
func checkSide(points orb.Ring, built *ring, counterclockwise bool) error {
	flat := measureFlat(points)
	switch {
	case flat.jumps > 0 && !flat.clearlyCrossesAntimeridian(counterclockwise):
		return fmt.Errorf("the edge from longitude %v to %v could go either way around the globe: add vertices along it, "+
			"less than 180 degrees apart, or to cross the antimeridian count on past 180, as 190 for -170", flat.jumpEnds[0], flat.jumpEnds[1])
	case flat.jumps == 0 && flat.isInsideOut(built):
		return errors.New("a ring holds more than half of the globe, and would select the other side: cut it into smaller polygons")
	}
	return nil
}

func (f *flatRing) clearlyCrossesAntimeridian(counterclockwise bool) bool {
	south, north := f.bound.Min.Lat(), f.bound.Max.Lat()
	if f.jumps%2 == 1 { // It goes around a pole.
		return f.widestJump <= max(smallRing, f.widestOther) || south >= polarLatitude || north <= -polarLatitude
	}
	if f.widestJump <= smallRing && north-south <= smallRing {
		return true
	}
	// A shell that crosses the antimeridian seems to wind the wrong way on the flat map.
	return f.widestJump <= widestCrossing && (!counterclockwise || f.area < 0)
}

// isInsideOut reports whether the built ring holds a point that is outside on the flat map.
func (f *flatRing) isInsideOut(built *ring) bool {
	if built.bound().radius < wholeSphere {
		return false
	}
	low, high := f.bound.Min, f.bound.Max
	return high.Lat() < 90 && built.encloses(coordOf(90, 0).point()) || low.Lat() > -90 && built.encloses(coordOf(-90, 0).point()) ||
		high.Lon()-low.Lon() < 360 && built.encloses(coordOf(0, f.bound.Center().Lon()+180).point())
}
