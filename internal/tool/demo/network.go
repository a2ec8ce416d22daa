package demo

// This file starts and stops the four nodes, and says where on the map they are.

import (
	"errors"
	"fmt"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/tool/setup"
)

// The members, in the order of their nodes.
const (
	carmaker = iota
	paintshop
	haulier
	inspector

	// Nodes is their number.
	Nodes
)

// point is a latitude and a longitude or, in the hall, x and y in metres.
type point struct{ a, b float64 }

func (p point) String() string { return fmt.Sprintf("%.6f,%.6f", p.a, p.b) }

func (p point) towards(q point, share float64) point {
	return point{p.a + (q.a-p.a)*share, p.b + (q.b-p.b)*share}
}

// site is one member's node.
type site struct {
	setup.TestNode
	at   point
	sets []string
	api  *client.Client
	node *node.Node // nil while it is stopped
}

type network struct {
	dir   string
	sites [Nodes]*site
}

// hall is the carmaker's indoor map, and what its robots report on.
func hall(origin point) []string {
	zone := func(x, y, width, depth int) string {
		return fmt.Sprintf(`"map:hall,POLYGON((%d %d,%d %[2]d,%[3]d %d,%[1]d %[4]d))"`, x, y, x+width, y+depth)
	}
	return []string{
		fmt.Sprintf(`geo.maps={hall: {origin: "%s"}}`, origin),
		fmt.Sprintf(`geo.zones={press: %s, dock: %s, racks: %s, picking: %s, office: %s}`,
			zone(0, 26, 16, 12), zone(0, 0, 16, 12), zone(56, 0, 16, 38), zone(24, 12, 14, 14), zone(24, 32, 14, 6)),
		`geo.locate=[{topic: "uagv/v2/+/+/state", format: vda5050}]`,
	}
}

func startNetwork(dir string, basePort int) (*network, error) {
	testnet := setup.Testnet{Dir: dir, Nodes: Nodes, BasePort: basePort, MemberNames: []string{"carmaker", "paintshop", "haulier", "inspector"}}
	written, err := testnet.Write()
	if err != nil {
		return nil, err
	}
	n := &network{dir: dir}
	for i, at := range [Nodes]point{{51.4940, 7.4060}, {51.5085, 7.4720}, {51.4835, 7.4620}, {51.5165, 7.4170}} {
		s := &site{TestNode: written[i], at: at, api: &client.Client{URL: "http://" + written[i].HTTP, User: "admin"}}
		s.sets = []string{fmt.Sprintf(`geo.area="circle:%s,600"`, at), "audit.disclose=[carmaker]"}
		if i == carmaker {
			s.sets = append(s.sets, hall(at)...)
		}
		if n.sites[i] = s; err == nil {
			err = s.start()
		}
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%w\nthe demo takes its ports from --base-port", err), n.stop())
	}
	return n, nil
}

func (s *site) start() error {
	cfg, err := config.Load(s.Dir, s.sets)
	if err == nil {
		s.node, err = node.Start(node.Options{Config: cfg})
	}
	return err
}

func (s *site) stop() error {
	running := s.node
	if s.node = nil; running == nil {
		return nil
	}
	return running.Stop()
}

func (n *network) stop() error {
	errs := make(chan error)
	for _, s := range n.sites {
		go func() { errs <- s.stop() }()
	}
	var all error
	for range n.sites {
		all = errors.Join(all, <-errs)
	}
	return all
}
