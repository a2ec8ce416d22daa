package geo

import (
	"math"
	"slices"
	"testing"
)

func TestRingsLieOnTheBoundary(t *testing.T) {
	var index Index[string]
	texts := []string{"POLYGON((0 50,60 50,60 60,0 60,0 50),(20 57,30 57,30 59,20 57))", "circle:10,179.9,50000"}
	var rings [][][][2]float64
	for _, text := range texts {
		fence, err := new(Atlas).Fence(text)
		if err != nil {
			t.Fatal(err)
		}
		index.Add(fence, text)
		rings = append(rings, fence.Rings())
	}
	if got := slices.Sorted(index.All()); !slices.Equal(got, texts) {
		t.Errorf("the index holds %q", got)
	}
	// The great circle from 50°N to 50°N over 60° of longitude rises to 54°N.
	if polygon := rings[0]; len(polygon) != 2 || !slices.ContainsFunc(polygon[0], func(p [2]float64) bool { return math.Abs(p[0]-30) < 2 && math.Abs(p[1]-54) < 0.1 }) {
		t.Errorf("the polygon is drawn as %v", polygon)
	}
	centre, _ := At(10, 179.9)
	for _, p := range rings[1][0] {
		if at, err := At(p[1], p[0]); err != nil || math.Abs(at.Distance(centre)-50000) > 0.1 {
			t.Fatalf("%v is not on the circle", p)
		}
	}
}
