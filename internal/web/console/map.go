package console

// This file answers GET /v1/map.

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/broker/retain"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// One answer holds no more than a page can draw. A smaller area shows the rest.
const (
	maxClients  = 500    // and as many shared places
	maxShapes   = 200    // of each kind
	maxVertices = 30_000 // likewise
)

// Map is what lies in an area. Clients, their fences and shared places are listed for admins only.
type Map struct {
	Tiles              string        `json:"tiles"`
	Attribution        string        `json:"attribution"`
	Maps               []IndoorMap   `json:"maps"`
	Areas              []Shape       `json:"areas"`
	Zones              []Shape       `json:"zones"`
	Clients            []Client      `json:"clients"`
	Shared             []SharedPlace `json:"shared"`
	SubscriptionFences []Shape       `json:"subscription_fences"`
	MessageFences      []Shape       `json:"message_fences"` // of retained messages
	Truncated          bool          `json:"truncated"`
}

// IndoorMap is one of geo.maps.
type IndoorMap struct {
	Name     string  `json:"name"`
	Lat      float64 `json:"lat"`
	Lon      float64 `json:"lon"`
	Rotation float64 `json:"rotation"`
	Level    int16   `json:"level"`
}

// Client is a session that has a location, or one of several devices behind a session.
type Client struct {
	ID        string  `json:"client"`
	User      string  `json:"user,omitempty"`
	Device    string  `json:"device,omitempty"`
	Connected bool    `json:"connected"`
	Lat       float64 `json:"lat"`
	Lon       float64 `json:"lon"`
	Level     *int16  `json:"level,omitempty"`
}

// SharedPlace is where a client of another node was when it published a retained message that was shared with this node.
type SharedPlace struct {
	Topic  string  `json:"topic"` // the first, if several were sent from there
	Origin string  `json:"origin"`
	Lat    float64 `json:"lat"`
	Lon    float64 `json:"lon"`
	Level  *int16  `json:"level,omitempty"`
}

// Shape is a fence, as geo.Fence.Rings draws it.
type Shape struct {
	Name  string         `json:"name"`
	Rings [][][2]float64 `json:"rings"`
	Level *int16         `json:"level,omitempty"`
}

func (c *Console) getMap(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	within, err := call.WithinParam(r, c.Atlas)
	if err != nil {
		return err
	}
	var places broker.Places
	if caller.IsAdmin() {
		places = c.Places()
	}
	var zones []broker.NamedFence
	for name, fence := range c.Atlas.Zones {
		zones = append(zones, broker.NamedFence{Name: name, Fence: fence})
	}
	m := &Map{Tiles: c.Tiles.url, Attribution: c.Tiles.attribution, Maps: append([]IndoorMap{}, c.Maps...), Truncated: places.Truncated}
	m.Areas, m.Zones = m.shapes(c.Areas(), within), m.shapes(zones, within)
	m.SubscriptionFences, m.MessageFences = m.shapes(places.Subscriptions, within), m.shapes(places.Retained, within)
	m.Clients, m.Shared = m.clients(places.Clients, within), m.shared(places.Shared, within)
	return call.JSON(w, http.StatusOK, m)
}

// clients, shared and shapes sort by name, so that the same ones are left out each time.

func (m *Map) clients(all []broker.ClientPlace, within *geo.Fence) []Client {
	all = slices.DeleteFunc(all, func(s broker.ClientPlace) bool { return !within.Contains(s.Place) })
	slices.SortFunc(all, func(a, b broker.ClientPlace) int {
		return cmp.Or(cmp.Compare(a.Client, b.Client), cmp.Compare(a.Device, b.Device))
	})
	m.Truncated = m.Truncated || len(all) > maxClients
	clients := []Client{}
	for _, s := range all[:min(len(all), maxClients)] {
		lat, lon := s.Place.Degrees()
		clients = append(clients, Client{s.Client, s.User, s.Device, s.Connected, lat, lon, levelIf(s.Place.Level())})
	}
	return clients
}

func (m *Map) shared(all []retain.Located, within *geo.Fence) []SharedPlace {
	all = slices.DeleteFunc(all, func(l retain.Located) bool { return !within.Contains(l.Place) })
	slices.SortFunc(all, func(a, b retain.Located) int { return cmp.Compare(a.Topic, b.Topic) })
	type sender struct {
		origin string
		place  geo.Place
	}
	places, seen := []SharedPlace{}, map[sender]bool{}
	for _, l := range all {
		from := sender{l.Origin, *l.Place}
		if seen[from] {
			continue
		}
		if len(places) == maxClients {
			m.Truncated = true
			break
		}
		seen[from] = true
		lat, lon := l.Place.Degrees()
		places = append(places, SharedPlace{l.Topic, l.Origin, lat, lon, levelIf(l.Place.Level())})
	}
	return places
}

func (m *Map) shapes(all []broker.NamedFence, within *geo.Fence) []Shape {
	slices.SortFunc(all, func(a, b broker.NamedFence) int { return cmp.Compare(a.Name, b.Name) })
	shapes, vertices := []Shape{}, 0
	for _, f := range all {
		if f.Fence == nil || !f.Fence.Intersects(within) {
			continue
		}
		if len(shapes) == maxShapes || vertices >= maxVertices {
			m.Truncated = true
			break
		}
		shape := Shape{f.Name, f.Fence.Rings(), levelIf(f.Fence.Level())}
		for _, ring := range shape.Rings {
			vertices += len(ring)
		}
		shapes = append(shapes, shape)
	}
	return shapes
}

func levelIf(level int16, indoor bool) *int16 {
	if !indoor {
		return nil
	}
	return &level
}
