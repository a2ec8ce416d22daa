package soak

// The processes of a run.
//
//	member m1   n1, on three replicas, with the bridge, the webhook and the entities; and its sibling n3
//	member m2   n2, which mirrors the entities; and n4, which is away, so that the others keep dialling it
//	partner     a network of its own, which is linked to theirs and is also the bridge's remote broker

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/bench/rig"
	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
)

const (
	standbys = 2
	// As in a testnet, each process has a block of ports. Those of the standbys follow the nodes'.
	nodeCount, portsPerProcess = 4, 10
	// awayPeer is n4's labels in a metric.
	awayPeer = `{member="m2",peer="n4"}`
)

type role int

const (
	publishing role = iota // n1's active replica
	subscribing
	standby
	partner
)

// process is a node or one of its replicas.
type process struct {
	*rig.Server
	name, dir string
	role      role
	samples   []sample
}

func (p *process) client(user string) *client.Client {
	return &client.Client{URL: "http://" + p.HTTP, User: user}
}

type site struct {
	rig      *rig.Rig
	dir      string
	started  rig.Network
	nodes    []*process // n1, n2 and n3
	standbys []*process
	partner  *process
	ngsi     string // the address of n1's NGSI listener
	receiver string // the URL that takes webhooks and notifications
}

// measured leaves out the partner. Its load is too light to fill its caches in a run, so its growth would show nothing.
func (s *site) measured() []*process { return slices.Concat(s.nodes, s.standbys) }

func (s *site) stop() { s.started.Stop() }

// logs is the end of what each process has printed.
func (s *site) logs() string {
	var text strings.Builder
	for _, p := range append(s.measured(), s.partner) {
		fmt.Fprintf(&text, "\nThe log of %s ends:\n%s\n", p.name, p.Output())
	}
	return text.String()
}

func (s *site) start(ctx context.Context, receiver string) (err error) {
	if s.dir, err = s.rig.Dir(); err != nil {
		return err
	}
	s.receiver = receiver
	for _, step := range []func(context.Context) error{s.writeNetwork, s.startPartner, s.startReplicas, s.startPeers, s.subscribeToEntities} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// writeNetwork writes a network that begins under rules 1, as one that the first release founded does.
func (s *site) writeNetwork(ctx context.Context) error {
	if err := s.rig.WriteTestnet(ctx, s.dir, nodeCount, 2); err != nil {
		return err
	}
	file, err := os.ReadFile(filepath.Join(s.dir, "genesis.json"))
	if err != nil {
		return err
	}
	genesis, err := op.ParseGenesis(file)
	if err != nil {
		return err
	}
	genesis.Rules = 1
	for _, card := range genesis.Cards {
		err = errors.Join(err, os.WriteFile(filepath.Join(s.dir, card.Node, "genesis.json"), genesis.File(), 0o600))
	}
	return err
}

// serve starts a process in the directory of its name.
func (s *site) serve(ctx context.Context, name string, role role, sets ...string) (p *process, err error) {
	p = &process{name: name, dir: filepath.Join(s.dir, name), role: role}
	if err := os.MkdirAll(p.dir, 0o700); err != nil {
		return nil, err
	}
	start := s.rig.Serve
	if role == partner {
		start = s.rig.Lone
	}
	if p.Server, err = start(ctx, p.dir, nil, slices.Concat(limits(), []string{"mesh.sessions=member"}, sets)...); err != nil {
		return nil, err
	}
	s.started = append(s.started, p.Server)
	return p, nil
}

func (s *site) startPartner(ctx context.Context) (err error) {
	s.partner, err = s.serve(ctx, "partner", partner)
	return err
}

// startReplicas grows n1 into a group as an operator would.
func (s *site) startReplicas(ctx context.Context) error {
	n1, err := s.serve(ctx, "n1", publishing)
	if err != nil {
		return err
	}
	n1.Stop()
	mqtt, err := netip.ParseAddrPort(n1.MQTT)
	if err != nil {
		return err
	}
	listeners := []string{"listen.mqtt", "listen.http", "listen.mesh", "listen.consensus", "listen.ngsi", "replication.listen"}
	address := func(block int, listener string) string {
		return fmt.Sprint(mqtt.Addr(), ":", int(mqtt.Port())+block*portsPerProcess+slices.Index(listeners, listener))
	}
	settings := func(block int) []string {
		sets := append(s.connectorSettings(), "ledger.aliases="+clerk, "ngsi.allowed_targets=127.0.0.1", "ngsi.tenants={default: {publish: "+entityTopic+"}}")
		for _, listener := range listeners {
			sets = append(sets, listener+"="+address(block, listener))
		}
		return sets
	}
	s.ngsi = address(0, "listen.ngsi")
	if n1, err = s.serve(ctx, "n1", publishing, settings(0)...); err != nil {
		return err
	}
	s.nodes = append(s.nodes, n1)
	for i := range standbys {
		name, block := fmt.Sprint("n1.", i+2), nodeCount+i
		if err := copyFiles(filepath.Join(s.dir, name), n1.dir, "node.key", "card.json", "genesis.json", "waybill.yaml"); err != nil {
			return err
		}
		p, err := s.serve(ctx, name, standby, settings(block)...)
		if err != nil {
			return err
		}
		s.standbys = append(s.standbys, p)
		if _, err := s.rig.Command(ctx, "replica", "add", address(block, "replication.listen"), "--url", "http://"+n1.HTTP); err != nil {
			return err
		}
	}
	return nil
}

func copyFiles(to, from string, names ...string) error {
	if err := os.MkdirAll(to, 0o700); err != nil {
		return err
	}
	for _, name := range names {
		content, err := os.ReadFile(filepath.Join(from, name))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(to, name), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// startPeers stops n4 again as soon as n1 knows what to keep for it.
func (s *site) startPeers(ctx context.Context) error {
	for _, name := range []string{"n2", "n3"} {
		p, err := s.serve(ctx, name, subscribing, "ngsi.tenants={"+mirrorTenant+": {mirror: "+entityTopic+"}}")
		if err != nil {
			return err
		}
		s.nodes = append(s.nodes, p)
	}
	away, err := s.serve(ctx, "n4", subscribing)
	if err != nil {
		return err
	}
	defer away.Stop()
	c, err := dial(ctx, login{node: away.Server, id: "away", expiry: forever, filters: []string{"qos1/#"}})
	if err != nil {
		return err
	}
	c.drop()
	return await(ctx, "n1 to hear of n4's subscription", func() (bool, error) {
		interests, err := s.nodes[0].Metrics(ctx, "waybill_peer_interests"+awayPeer)
		return err == nil && interests[0] > 0, err
	})
}
