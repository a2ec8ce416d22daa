package fence

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/waybill-broker/waybill/internal/geo"
)

const (
	matches              = 10 // fences around a place, on average
	minRadius, maxRadius = 250.0, 750.0
	polygonEvery         = 10 // the rest are circles
	metresPerDegree      = geo.EarthRadius * math.Pi / 180
)

// field is a square on the equator, strewn with fences. Its size grows with their number, so their density stays.
type field struct {
	*rand.Rand
	side   float64 // degrees
	texts  []string
	fences []*geo.Fence
	index  geo.Index[int]
	found  []int
}

func newField(count int) (*field, error) {
	const meanArea = math.Pi * (minRadius*minRadius + minRadius*maxRadius + maxRadius*maxRadius) / 3
	f := &field{Rand: rand.New(rand.NewPCG(1, 2)), side: math.Sqrt(float64(count)*meanArea/matches) / metresPerDegree}
	for i := range count {
		lat, lon := f.spot()
		radius := minRadius + f.Float64()*(maxRadius-minRadius)
		text := fmt.Sprintf("circle:%.6f,%.6f,%.0f", lat, lon, radius)
		if half := radius * math.Sqrt(math.Pi) / 2 / metresPerDegree; i%polygonEvery == 0 {
			text = fmt.Sprintf("POLYGON((%.6f %.6f,%.6[3]f %.6[2]f,%.6[3]f %.6[4]f,%.6[1]f %.6[4]f))", lon-half, lat-half, lon+half, lat+half)
		}
		f.texts = append(f.texts, text)
	}
	for _, text := range f.texts {
		fence, err := new(geo.Atlas).Fence(text)
		if err != nil {
			return nil, err
		}
		f.fences = append(f.fences, fence)
	}
	for i, fence := range f.fences { // Afterwards, so that the scan finds the fences side by side in memory.
		f.index.Add(fence, i)
	}
	return f, nil
}

func (f *field) spot() (lat, lon float64) { return f.Float64() * f.side, f.Float64() * f.side }

// location is the text of a random place.
func (f *field) location() string {
	lat, lon := f.spot()
	return strconv.FormatFloat(lat, 'f', 6, 64) + "," + strconv.FormatFloat(lon, 'f', 6, 64)
}

// scan is the index's naive twin: it counts the fences around a place by asking each.
func (f *field) scan(p *geo.Place) (found int) {
	for _, fence := range f.fences {
		if geo.Passes(p, nil, nil, fence) {
			found++
		}
	}
	return found
}

// search counts the same with the index that the broker uses.
func (f *field) search(p *geo.Place) int {
	f.found = f.index.Search(p, f.found[:0])
	return len(f.found)
}

// timeEach returns the time that count takes for one random place.
func (f *field) timeEach(d time.Duration, count func(*geo.Place) int) (time.Duration, error) {
	start, places := time.Now(), 0
	for ; time.Since(start) < d; places++ {
		p, err := geo.At(f.spot())
		if err != nil {
			return 0, err
		}
		count(p)
	}
	return time.Since(start) / time.Duration(places), nil
}
