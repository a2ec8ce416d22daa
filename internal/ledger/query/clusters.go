package query

// This file counts the assets in an area, in clusters that a map can draw.

import (
	"math"

	"github.com/golang/geo/s2"

	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

// maxClustered is how many open assets one answer examines, and how many closed ones.
const maxClustered = 20_000

// Cluster is assets that lie close together. Its place is that of the one with the lowest id.
type Cluster struct {
	Asset  string  `json:"asset"` // the lowest id
	Count  int     `json:"count"`
	Lat    float64 `json:"lat"`
	Lon    float64 `json:"lon"`
	Level  *int16  `json:"level,omitempty"`
	Radius float64 `json:"radius"` // in metres, to the farthest

	place *geo.Place
}

// Clusters is the assets in an area. Open and closed ones are counted apart, so that no number of closed ones hides an open one.
type Clusters struct {
	Open      []Cluster `json:"open"`
	Closed    []Cluster `json:"closed"`
	Truncated bool      `json:"truncated"`
}

// ClusterQuery asks for the assets inside a fence.
type ClusterQuery struct {
	Within  *geo.Fence // not nil
	Spacing float64    // about how wide a cluster may be, in metres
	Keep    func(asset string) bool
}

// AssetClusters groups assets by the S2 cell that they are in. It reads the index, and so only the assets near the fence.
func AssetClusters(v state.View, q ClusterQuery) Clusters {
	open, allOpen := q.clusters(v, false)
	closed, allClosed := q.clusters(v, true)
	return Clusters{Open: open, Closed: closed, Truncated: !allOpen || !allClosed}
}

func (q ClusterQuery) clusters(v state.View, closed bool) (clusters []Cluster, complete bool) {
	sources := append(around(v, q.Within), openOrClosed(v, closed))
	level := s2.AvgEdgeMetric.ClosestLevel(q.Spacing / geo.EarthRadius)
	clusters, byCell, from := []Cluster{}, map[s2.CellID]int{}, ""
	for examined := 0; ; examined++ {
		id, found := intersect(sources, from)
		if !found || examined == maxClustered {
			return clusters, !found
		}
		from = id + "\x00"
		current, _ := row.GetCurrent(v, id)
		place := Place(&current.Record)
		if !q.Within.Contains(place) || !q.Keep(id) {
			continue
		}
		cell := place.Cell(level)
		if _, known := byCell[cell]; !known {
			byCell[cell] = len(clusters)
			clusters = append(clusters, newCluster(id, place))
		}
		cluster := &clusters[byCell[cell]]
		cluster.Count++
		cluster.Radius = max(cluster.Radius, math.Ceil(100*place.Distance(cluster.place))/100)
	}
}

func newCluster(asset string, place *geo.Place) Cluster {
	cluster := Cluster{Asset: asset, place: place}
	cluster.Lat, cluster.Lon = place.Degrees()
	if level, indoor := place.Level(); indoor {
		cluster.Level = &level
	}
	return cluster
}
