//go:build interop && linux

package faults

// This file runs one node on three replicas, beside a peer without any. The ledger needs the votes of both.

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/store/replica"
	"github.com/waybill-broker/waybill/test/faults/check"
	"github.com/waybill-broker/waybill/test/harness"
)

const (
	replicationPort = 7885
	probePause      = 20 * time.Millisecond
)

func TestInteropAReplicatedNodeLosesNothingUnderFaults(t *testing.T) {
	t.Logf("seed %d", *seedFlag)
	n := newReplicatedNetwork(t, "")
	load := newLoad(n, *seedFlag, *rateFlag)
	load.start()
	load.probeReplicas()
	faults := newFaults(n, load, *seedFlag, *holdFlag)
	began := time.Now()
	for more := true; more; more = time.Since(began) < *forFlag {
		faults.replicaRound()
	}
	t.Logf("%s of faults", time.Since(began).Round(time.Second))
	load.stop()
	n.awaitReplicas()
	report := judge(n, load)
	expectNoBreach(t, faults, report)
	if c := report.Counts; min(c.Delivered, c.Records, c.RetainedTopics, c.HeightsCompared, c.Receipts, c.Takeovers) == 0 {
		t.Errorf("a part of the load never ran: the counts are %+v", c)
	}
}

// The build differs in one line, by which a batch counts as replicated as soon as it has been proposed.
func TestInteropTheCheckerFindsABuildThatAcknowledgesBeforeItReplicates(t *testing.T) {
	n := newReplicatedNetwork(t, buildWith(t, "internal/store/replica/tenure.go",
		"proposal{index, time.Now(), r.committed})", "proposal{0, time.Now(), r.committed}); t.release()"))
	load := newLoad(n, *seedFlag, *rateFlag)
	group, peer := n.sites[0], n.sites[1]
	load.watch(peer, check.Subscriber{Name: "plain", Filter: "data/#"})
	load.awaitInterests()
	load.publish(group, "often", 1, 10*time.Millisecond, func(_ *rand.Rand, m *check.Message) (prefixes, payload string) {
		m.Topic = "data/open/n1"
		return "", m.ID
	})

	old := group.active()
	lift := n.impose(bothWays([]*site{old}, slices.DeleteFunc(n.hosts(), func(s *site) bool { return s == old }), "drop"))
	n.awaitTakeover(old)
	old.Kill()
	lift()
	load.stop()
	n.await("the backlog", n.sites[:1], func(s node.Status) bool { return len(s.Peers) == 1 && s.Peers[0].Backlog == 0 })
	load.note(func(h *check.History) {
		h.Nodes = []check.Node{{Name: group.name, Member: group.member}, {Name: peer.name, Member: peer.member}}
		violations := check.Check(h).Violations
		if !slices.ContainsFunc(violations, func(v check.Violation) bool { return v.Promise == check.NoLoss }) {
			t.Errorf("the checker found no loss among %d messages: %v", len(h.Messages), violations)
		}
		t.Logf("%d breaches among %d messages", len(violations), len(h.Messages))
	})
}

// buildWith builds the program with one text in one file replaced.
func buildWith(t *testing.T, file, old, replacement string) (binary string) {
	dir, source := t.TempDir(), assert.Must(filepath.Abs(filepath.Join("../..", file)))
	text := string(assert.Must(os.ReadFile(source)))
	assert.Equal(t, strings.Count(text, old), 1)
	changed, overlay, binary := filepath.Join(dir, "changed.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "waybill")
	assert.NoError(t, os.WriteFile(changed, []byte(strings.Replace(text, old, replacement, 1)), 0o600))
	assert.NoError(t, os.WriteFile(overlay, assert.Must(json.Marshal(map[string]map[string]string{"Replace": {source: changed}})), 0o600))
	harness.Build(t, harness.Program(t, "go", "build", "-overlay", overlay, "-o", binary, "../../cmd/waybill"))
	return binary
}

// newReplicatedNetwork has two nodes, and the first has replicas. binary "" is this checkout's.
func newReplicatedNetwork(t *testing.T, binary string) *network {
	n := newSites(t, 2)
	n.found(op.Rules)
	for _, s := range n.sites {
		s.Executable = binary
		n.configure(s, settings{transport: "tcp", routing: "both"})
		s.start()
	}
	n.replicateFirst()
	n.awaitHealth()
	return n
}

// replicateFirst gives the first node, which is running, two more replicas as an operator would.
func (n *network) replicateFirst() {
	first := n.sites[0]
	first.Stop()
	first.Set(fmt.Sprint("replication.listen=0.0.0.0:", replicationPort))
	first.start()
	replicas := []*site{first}
	for i := range 2 {
		s := newSite(n.t, n.hub, len(n.sites)+1+i)
		assert.NoError(n.t, os.Mkdir(s.Dir, 0o700))
		for _, name := range []string{"node.key", "card.json", "genesis.json", "waybill.yaml"} {
			s.WriteFile(name, string(assert.Must(os.ReadFile(filepath.Join(first.Dir, name)))))
		}
		s.member, s.Executable, s.Args = first.member, first.Executable, first.Args
		s.start()
		replicas = append(replicas, s)
	}
	n.sites[0] = newGroup(replicas)
	for _, s := range replicas[1:] {
		n.sites[0].command("replica", "add", s.replicationAddress()).Expect(n.t, 0)
	}
	n.awaitReplicas()
}

func (s *site) replicationAddress() string { return fmt.Sprint(s.address, ":", replicationPort) }

// newGroup stands for a node with replicas. Like a load balancer, it sends each connection to one that says it is ready.
func newGroup(replicas []*site) *site {
	first := replicas[0]
	group := &site{t: first.t, name: first.name, member: first.member, keepEvents: first.keepEvents, replicas: replicas}
	group.http = &http.Client{Transport: &http.Transport{DialContext: group.dial, DisableKeepAlives: true}}
	return group
}

// ready does not wait for a process that is paused.
func (s *site) ready() bool {
	response, err := (&http.Client{Transport: s.http.Transport, Timeout: 300 * time.Millisecond}).Get(client.DefaultURL + "/readyz")
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// findActive returns the site itself unless it is a group, and nil if the context ends first.
func (s *site) findActive(ctx context.Context) *site {
	if s.replicas == nil {
		return s
	}
	for ; ctx.Err() == nil; sleep(ctx, retryPause) {
		if i := slices.IndexFunc(s.replicas, (*site).ready); i >= 0 {
			return s.replicas[i]
		}
	}
	return nil
}

func (s *site) active() *site {
	ctx, cancel := context.WithTimeout(s.t.Context(), harness.Patience)
	defer cancel()
	active := s.findActive(ctx)
	if active == nil {
		s.t.Fatalf("no replica of %s serves", s)
	}
	return active
}

func (n *network) awaitReplicas() {
	n.t.Helper()
	n.await("the replicas to catch up", n.sites[:1], func(s node.Status) bool {
		behind := func(r replica.Status) bool { return r.Role == replica.Joining || !r.Connected || r.LagSeconds > 1 }
		return len(s.Replicas) == len(n.sites[0].replicas) && !slices.ContainsFunc(s.Replicas, behind)
	})
}

func (n *network) awaitTakeover(old *site) {
	n.t.Helper()
	assert.Eventually(n.t, "a takeover from "+old.String(), func() bool {
		return slices.ContainsFunc(n.sites[0].replicas, func(s *site) bool { return s != old && s.ready() })
	})
}

// probeReplicas has a client at each replica, whatever its role, publish what nobody has subscribed to. Nothing is stored
// for such a message, so only the lease keeps a replica that is cut off from acknowledging it.
func (l *load) probeReplicas() {
	for _, s := range l.sites[0].replicas {
		l.repeat(retryPause, func(*rand.Rand, int) { l.probe(s) })
	}
}

// probe publishes on one connection, for as long as that lasts.
func (l *load) probe(s *site) {
	conn, err := s.dial(l.ctx, "tcp", mqttAddress)
	if err != nil {
		return
	}
	defer conn.Close()
	defer context.AfterFunc(l.ctx, func() { conn.Close() })()
	succeeds := func(request io.WriterTo) bool {
		if _, err := request.WriteTo(conn); err != nil {
			return false
		}
		answer, err := packets.ReadPacket(conn)
		if err != nil {
			return false
		}
		connack, connects := answer.Content.(*packets.Connack)
		return connects && connack.ReasonCode == 0 || answer.Type == packets.PUBACK
	}
	if !succeeds(&packets.Connect{ProtocolName: "MQTT", ProtocolVersion: 5, CleanStart: true}) {
		return
	}
	for connected := time.Now(); !l.stopping.Load(); sleep(l.ctx, probePause) {
		probe := check.Probe{Replica: s.name, Connected: connected, Sent: time.Now()}
		if !succeeds(&packets.Publish{Topic: "probe", QoS: 1, PacketID: 1}) {
			return
		}
		probe.Acked = time.Now()
		l.note(func(h *check.History) { h.Probes = append(h.Probes, probe) })
	}
}

// replicaRound deals every fault of replicas once, in a random order.
func (f *faults) replicaRound() {
	for _, card := range f.replicaDeck() {
		card()
	}
}

func (f *faults) standbys(active *site) []*site {
	return slices.DeleteFunc(slices.Clone(f.sites[0].replicas), func(other *site) bool { return other == active })
}

// replicaDeck is shuffled. Each of its faults waits until the group is whole again.
func (f *faults) replicaDeck() (deck []func()) {
	group, others := f.sites[0], f.standbys
	untilTakeover := func(strike func([]*site) func()) func([]*site) func() {
		return func(victims []*site) func() {
			end := strike(victims)
			f.awaitTakeover(victims[0])
			return end
		}
	}
	deaf := func(victims []*site) func() { return f.impose(oneWay(others(victims[0]), victims, "drop")) }
	mute := func(victims []*site) func() { return f.impose(oneWay(victims, others(victims[0]), "drop")) }
	active := func() []*site { return []*site{group.active()} }
	standby := func() []*site { return []*site{pick(f.random, others(group.active())...)} }
	cards := []struct {
		fault
		victims func() []*site
	}{
		{fault{"kill of the active replica", untilTakeover(f.kill)}, active},
		{fault{"kill of all replicas", f.kill}, func() []*site { return group.replicas }},
		{fault{"pause of the active replica", untilTakeover(f.pause)}, active},
		{fault{"deaf active replica", untilTakeover(deaf)}, active},
		{fault{"mute active replica", untilTakeover(mute)}, active},
		{fault{"one-way partition of a standby", pick(f.random, deaf, mute)}, standby},
		{fault{"wiped replica", f.wipe}, pick(f.random, active, standby)},
		{fault{"switch", f.switchOver}, active},
	}
	for _, i := range f.random.Perm(len(cards)) {
		deck = append(deck, func() {
			f.awaitReplicas()
			f.run(cards[i].fault, cards[i].victims())
		})
	}
	return deck
}

// wipe leaves only the keys and the config. Once the replica has been filled again it takes over, so that what it was
// sent is what the checker sees.
func (f *faults) wipe(victims []*site) func() {
	s := victims[0]
	s.Kill()
	for _, entry := range assert.Must(os.ReadDir(s.Dir)) {
		if entry.IsDir() {
			assert.NoError(f.t, os.RemoveAll(filepath.Join(s.Dir, entry.Name())))
		}
	}
	return func() {
		s.start()
		f.switchTo(victims)
	}
}

func (f *faults) switchTo(victims []*site) func() {
	s := victims[0]
	assert.Eventually(f.t, s.name+" to take over", func() bool {
		return s.ready() || f.sites[0].command("replica", "switch", s.replicationAddress()).Status == 0 && s.ready()
	})
	return func() {}
}

func (f *faults) switchOver(victims []*site) func() {
	assert.Eventually(f.t, "the switch", func() bool { return victims[0].command("replica", "switch").Status == 0 })
	return func() {}
}
