package geo_test

import (
	"encoding/hex"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/geo"
)

func TestGoldenBytes(t *testing.T) {
	atlas := testAtlas()
	place := assert.Must(geo.At(1e-9, -2e-9))
	near := assert.Must(geo.Near(0.005))
	for want, got := range map[string][]byte{
		"01000203":                       place.Append(nil),
		"0101010203":                     place.OnLevel(-1).Append(nil),
		"01010305":                       near.Append(nil),
		"01010205000203":                 near.Around(place).Append(nil),
		"010201050002030305":             assert.Must(geo.Circle(place, 0.005)).Narrow(near).Append(nil),
		"01010400010103000000d00fd00f00": assert.Must(atlas.Fence("POLYGON((0 0,1e-6 0,1e-6 1e-6))")).Append(nil),
	} {
		if hex.EncodeToString(got) != want {
			t.Errorf("got %x, want %s", got, want)
		}
	}
}

func TestDamagedFencesAreRefused(t *testing.T) {
	whole := assert.Must(testAtlas().Fence("POLYGON((0 0,4 0,4 4),(2 1,3 1,3 2))")).Narrow(assert.Must(geo.Near(5))).Append(nil)
	damaged := [][]byte{append([]byte{2}, whole[1:]...), append(whole[:len(whole):len(whole)], 0), {1, 0}, {1, 1, 9}}
	for cut := 1; cut < len(whole); cut++ {
		damaged = append(damaged, whole[:cut])
	}
	for _, b := range damaged {
		if f, err := geo.DecodeFence(b); err == nil {
			t.Errorf("%x was read as %v", b, f)
		}
	}
}

func FuzzDecode(f *testing.F) {
	atlas := testAtlas()
	here := assert.Must(atlas.Place("map:first,1,2"))
	f.Add(here.Append(nil))
	f.Add(assert.Must(atlas.Fence("POLYGON((0 0,90 0,0 90),(20 10,30 10,30 20))")).Narrow(assert.Must(geo.Near(5)).Around(here)).Append(nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		if p, err := geo.DecodePlace(b); err == nil && !assert.Must(geo.DecodePlace(p.Append(nil))).Equal(p) {
			t.Fatalf("%v does not survive being stored", p)
		}
		fence, err := geo.DecodeFence(b)
		if err != nil || fence == nil {
			return
		}
		if !assert.Must(geo.DecodeFence(fence.Append(nil))).Equal(fence) {
			t.Fatalf("%v does not survive being stored", fence)
		}
		var index geo.Index[int]
		index.Add(fence, 1)
		if found := len(index.Search(here, nil)) == 1; found != fence.Contains(here) {
			t.Fatalf("the index and %v disagree", fence)
		}
		fence.Intersects(fence)
		fence.Cover()
	})
}
