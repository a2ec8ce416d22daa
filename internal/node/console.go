package node

// This file wires the web console, and gives its map the places that it shows.

import (
	"maps"
	"slices"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/web/console"
)

func readTiles(cfg *config.Config) (console.Tiles, error) {
	tiles, err := console.NewTiles(cfg.Console.Tiles, cfg.Console.Attribution)
	if err != nil {
		return tiles, cfg.Errorf("console.tiles", "%w", err)
	}
	return tiles, nil
}

func (n *Node) startConsole(b *broker.Broker) error {
	c := &console.Console{Tiles: n.settings.tiles, Atlas: n.settings.geo.Atlas, Areas: n.areas, Places: b.Places}
	for _, name := range slices.Sorted(maps.Keys(c.Atlas.Maps)) {
		origin, err := c.Atlas.Maps[name].At(0, 0)
		if err != nil {
			return err
		}
		m := console.IndoorMap{Name: name, Rotation: n.cfg.Geo.Maps[name].Rotation}
		m.Lat, m.Lon = origin.Degrees()
		m.Level, _ = origin.Level()
		c.Maps = append(c.Maps, m)
	}
	n.web.Handle(c.Routes()...)
	return nil
}

func (n *Node) areas() []broker.NamedFence {
	areas := []broker.NamedFence{{Name: n.member + "/" + n.name, Fence: n.settings.geo.area}}
	n.mesh.Areas(func(member, node string, area *geo.Fence) {
		areas = append(areas, broker.NamedFence{Name: member + "/" + node, Fence: area})
	})
	return areas
}
