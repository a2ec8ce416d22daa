//go:build interop && linux

package faults

// This file sets up the network: its hosts, their config, and the firewalls between them.

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/sys/netns"
	"github.com/waybill-broker/waybill/test/faults/check"
	"github.com/waybill-broker/waybill/test/harness"
)

// The two places where clients are.
const (
	berlin check.Place = "52.52,13.40"
	munich check.Place = "48.14,11.58"
)

func around(place check.Place) string { return "circle:" + string(place) + ",5000" }

type network struct {
	t                *testing.T
	hub              *netns.Namespace
	sites            []*site // the nodes; each validator is a member
	spare            *site   // where a twin runs; may be nil
	far              *site   // the only node of another network; may be nil
	genesis          string
	exports, imports []check.Rule
	blocks           []block
}

// settings are what differs between the nodes' configs.
type settings struct{ transport, routing, area string }

// newSites makes the hosts and the keys of a network of validators.
func newSites(t *testing.T, count int) *network {
	n := &network{t: t, hub: newNamespace(t), genesis: filepath.Join(t.TempDir(), "genesis.json")}
	assert.NoError(t, n.hub.IP("link add switch up type bridge"))
	for i := range count {
		n.enrol(newSite(t, n.hub, i+1))
	}
	return n
}

func (n *network) enrol(s *site, args ...string) {
	harness.MustRun(n.t, append([]string{"init", "--dir", s.Dir, "--member", s.member, "--node", s.name, "--advertise", s.address}, args...)...)
	n.sites = append(n.sites, s)
}

// found writes the genesis file, and decides what the members share.
func (n *network) found(rules int) {
	create := []string{"network", "create"}
	for _, s := range n.sites {
		create = append(create, filepath.Join(s.Dir, "card.json"))
	}
	genesis := assert.Must(op.ParseGenesis([]byte(harness.MustRun(n.t, create...))))
	genesis.Rules = rules
	assert.NoError(n.t, os.WriteFile(n.genesis, genesis.File(), 0o600))
	n.share()
}

func (n *network) configure(s *site, own settings) {
	s.WriteFile("waybill.yaml", fmt.Sprintf(config, meshPort, consensusPort, diskReserve, own.area, own.transport, own.routing,
		n.rulesOf(s, n.exports, false), n.rulesOf(s, n.imports, true)))
	harness.MustRun(n.t, "network", "join", "--dir", s.Dir, "--genesis", n.genesis)
}

// hosts are all the sites that have a namespace.
func (n *network) hosts() []*site { return hostsOf(append(n.without(), n.spare, n.far)...) }

func (n *network) validators() []*site {
	return slices.DeleteFunc(n.without(), func(s *site) bool { return s.follower })
}

// nextMember takes the members to stand in a ring.
func (n *network) nextMember(s *site) string {
	ring := n.validators()
	return ring[(slices.IndexFunc(ring, func(v *site) bool { return v.member == s.member })+1)%len(ring)].member
}

const config = `listen: {mesh: "0.0.0.0:%d", consensus: "0.0.0.0:%d"}
log: {format: json}
audit: {anchor_interval: 5s}
limits: {disk_reserve: %d}
geo: {area: %q}
mesh:
  transport: %s
  routing: %s
  export: %s
  import: %s
`

// share lets some topics cross everywhere, and some only to the next member: for want of an export, or of an import.
func (n *network) share() {
	for _, from := range n.sites {
		for _, to := range n.sites {
			if from.member == to.member {
				continue
			}
			everywhere := []string{"ready/#", "data/open/#", "kept/#", "ngsi/#", "$feed/+/open"}
			exported, imported := []string{"data/picky/#"}, []string{"data/guarded/#", "$feed/+/guarded"}
			if to.member == n.nextMember(from) {
				everywhere, exported, imported = slices.Concat(everywhere, exported, imported), nil, nil
			}
			for _, filter := range slices.Concat(everywhere, exported) {
				n.exports = append(n.exports, check.Rule{Filter: filter, From: from.name, To: to.name})
			}
			for _, filter := range slices.Concat(everywhere, imported) {
				n.imports = append(n.imports, check.Rule{Filter: filter, From: from.name, To: to.name})
			}
		}
	}
}

// rulesOf writes a node's exports or imports as YAML.
func (n *network) rulesOf(s *site, rules []check.Rule, inward bool) string {
	var items []string
	for _, r := range rules {
		here, there := r.From, r.To
		if inward {
			here, there = there, here
		}
		if here == s.name {
			peer := n.sites[slices.IndexFunc(n.sites, func(s *site) bool { return s.name == there })]
			items = append(items, fmt.Sprintf("{topics: [%q], members: [%s]}", r.Filter, peer.member))
		}
	}
	slices.Sort(items) // A member of two nodes has each rule twice.
	return "[" + strings.Join(slices.Compact(items), ", ") + "]"
}

func (n *network) without(left ...*site) []*site {
	return slices.DeleteFunc(slices.Clone(n.sites), func(s *site) bool { return slices.Contains(left, s) })
}

// block is a rule in one host's firewall, for packets that arrive from another.
type block struct {
	from, to *site
	rule     string
}

func oneWay(from, to []*site, rule string) (blocks []block) {
	for _, a := range hostsOf(from...) {
		for _, b := range hostsOf(to...) {
			blocks = append(blocks, block{a, b, rule})
		}
	}
	return blocks
}

func bothWays(a, b []*site, rule string) []block {
	return append(oneWay(a, b, rule), oneWay(b, a, rule)...)
}

// impose adds rules to the firewalls. Lift them in the reverse order.
func (n *network) impose(blocks []block) (lift func()) {
	before := n.blocks
	n.filter(slices.Concat(before, blocks))
	return func() { n.filter(before) }
}

func (n *network) filter(blocks []block) {
	n.blocks = blocks
	for _, s := range n.hosts() {
		var rules strings.Builder
		for _, b := range blocks {
			if b.to == s {
				fmt.Fprintf(&rules, "ip saddr %s %s\n", b.from.address, b.rule)
			}
		}
		assert.NoError(n.t, s.namespace.Filter("table inet faults { chain in { type filter hook input priority 0\n"+rules.String()+"}\n}"))
	}
}

// await waits until a condition holds on each of some nodes, and shows their status if it gives up.
func (n *network) await(what string, sites []*site, holds func(node.Status) bool) {
	n.t.Helper()
	for _, s := range sites {
		var status node.Status
		var held bool
		func() {
			defer func() {
				if !held {
					n.t.Logf("the last status of %s: %+v", s, status)
				}
			}()
			assert.Eventually(n.t, what+" on "+s.name, func() bool {
				status = s.status()
				held = holds(status)
				return held
			})
		}()
	}
}

// awaitHealth waits until every node is linked, has sent its backlog and takes part in consensus.
func (n *network) awaitHealth() {
	n.t.Helper()
	n.await("health", n.sites, func(s node.Status) bool {
		for _, p := range s.Peers {
			if !p.Connected || p.Backlog > 0 {
				return false
			}
		}
		return s.Ledger.Quorum && !s.Ledger.CatchingUp && s.Ledger.Peers == len(n.sites)-1 && !s.DiskLow
	})
}
