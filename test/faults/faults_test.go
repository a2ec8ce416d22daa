//go:build interop && linux

package faults

// This file holds the faults, and deals them out.

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/test/faults/check"
)

const (
	replicaFaultsPerRound = 2
	// The votes for new rules begin after so many faults, and the link is there after so many.
	upgradeBegins, upgradeEnds = 2, 5

	logTime = "15:04:05.000"
)

// fault strikes some nodes, returns once it has taken effect, and is ended by what it returns.
type fault struct {
	kind   string
	strike func(victims []*site) (end func())
}

type faults struct {
	*network
	load    *load
	random  *rand.Rand
	longest time.Duration
	backup  string
	done    map[string]int
}

func newFaults(n *network, l *load, seed uint64, longest time.Duration) *faults {
	return &faults{
		network: n, load: l, random: rand.New(rand.NewPCG(seed, 1)), longest: longest,
		backup: filepath.Join(n.t.TempDir(), "backup"), done: map[string]int{},
	}
}

// round deals every fault once, and some of the replicas' own, in a random order and with no rest between them. Half of
// those that strike a process or a disk come during a fault of the network. The first round also upgrades the rules.
//
// Only n2 and n3 are restored, and only n4 has a twin. So the audit trails of n1, n4 and n5 must stay complete, and no
// restore can hide behind the twin's double signing.
func (f *faults) round() {
	restored := f.sites[1+f.random.IntN(2)]
	f.awaitHealth()
	assert.NoError(f.t, os.RemoveAll(f.backup))
	restored.command("backup", f.backup).Expect(f.t, 0)

	ofNetwork := []fault{{"partition", f.partition}, {"one-way partition", f.partitionOneWay}, {"packet loss", f.losePackets}}
	card := func(what fault, victims ...*site) func() { return func() { f.run(what, victims) } }
	amidTrouble := func(what fault, victims ...*site) func() {
		if f.random.IntN(2) == 0 {
			return card(what, victims...)
		}
		trouble, troubled := pick(f.random, ofNetwork...), f.some(2)
		return func() { f.amid(trouble, troubled, what, victims) }
	}
	single := func() *site { return pick(f.random, f.sites[1:]...) }
	deck := slices.Concat(f.replicaDeck()[:replicaFaultsPerRound], f.clockDeck(), []func(){
		card(fault{"partition until links time out", f.isolate}, f.some(2)...),
		card(fault{"twin", f.twin}, f.sites[3]),
		card(pick(f.random, fault{"kill of the other network", f.kill}, fault{"partition of the other network", f.partition}), f.far),
		amidTrouble(fault{"kill", f.kill}, f.some(1)...),
		amidTrouble(fault{"kill", f.kill}, f.some(len(f.sites))...),
		amidTrouble(fault{"pause", f.pause}, f.some(2)...),
		amidTrouble(fault{"low disk", f.lowDisk}, single()),
		amidTrouble(fault{"full disk", f.fullDisk}, single()),
		amidTrouble(fault{"slow disk", f.slowDisk}, pick(f.random, single(), f.far)),
		func() { f.run(fault{"slow disk of the active replica", f.slowDisk}, []*site{f.sites[0].active()}) },
	})
	for _, what := range ofNetwork {
		deck = append(deck, card(what, f.some(2)...))
	}
	f.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	// Under rules 1, an op that a restore has lost may commit after newer ones.
	deck = slices.Insert(deck, upgradeEnds+f.random.IntN(len(deck)-upgradeEnds), amidTrouble(fault{"restore", f.restore}, restored))
	first := len(f.done) == 0
	for i, strike := range deck {
		if first && i == upgradeBegins {
			f.t.Logf("%s the members vote for new rules, and then for a link", time.Now().Format(logTime))
			f.load.running.Go(f.load.upgradeAndLink)
		} else if first && i == upgradeEnds {
			assert.Eventually(f.t, "the upgrade and the link", f.load.linked.Load)
		}
		strike()
	}
}

// some picks from one to so many nodes.
func (f *faults) some(most int) []*site {
	sites := slices.Clone(f.sites)
	f.random.Shuffle(len(sites), func(i, j int) { sites[i], sites[j] = sites[j], sites[i] })
	return sites[:1+f.random.IntN(most)]
}

// begin has the rover move just before a fault that may part its two nodes, and then stay until that has ended.
func (f *faults) begin(what fault, victims []*site) (end func()) {
	for _, s := range f.hosts() {
		if s != f.spare && !s.Running() {
			f.t.Fatalf("%s has stopped by itself", s)
		}
	}
	release := func() {}
	if r := f.load.rover; r != nil && slices.ContainsFunc(victims, func(s *site) bool { return s.member == f.sites[0].member }) {
		release = r.moveAndStay()
	}
	f.t.Logf("%s %s: %v", time.Now().Format(logTime), what.kind, victims)
	f.done[what.kind]++
	lift := what.strike(victims)
	return func() {
		lift()
		release()
	}
}

// amid runs one fault while another lasts.
func (f *faults) amid(trouble fault, troubled []*site, what fault, victims []*site) {
	end := f.begin(trouble, troubled)
	f.run(what, victims)
	end()
}

// run leaves a shorter calm after the fault, so that the next may find the nodes still recovering.
func (f *faults) run(what fault, victims []*site) {
	end := f.begin(what, victims)
	time.Sleep(time.Duration(f.random.Int64N(int64(f.longest))))
	end()
	time.Sleep(time.Duration(f.random.Int64N(int64(f.longest / 2))))
}

func (f *faults) kill(victims []*site) func() {
	victims = hostsOf(victims...)
	for _, s := range victims {
		s.Kill()
	}
	return func() {
		for _, s := range victims {
			s.start()
		}
	}
}

func (f *faults) pause(victims []*site) func() {
	signal := func(signal syscall.Signal) {
		for _, s := range hostsOf(victims...) {
			s.Signal(signal)
		}
	}
	signal(syscall.SIGSTOP)
	return func() { signal(syscall.SIGCONT) }
}

func (f *faults) partition(victims []*site) func() {
	return f.impose(bothWays(victims, f.without(victims...), "drop"))
}

func (f *faults) isolate(victims []*site) func() {
	end := f.partition(victims)
	f.await("links to time out", victims, func(s node.Status) bool {
		linked := slices.DeleteFunc(s.Peers, func(p mesh.PeerStatus) bool { return !p.Connected })
		return len(linked) < len(victims) && s.Ledger.Peers < len(victims)
	})
	return end
}

// partitionOneWay leaves the victims deaf or mute, to all others or to some.
func (f *faults) partitionOneWay(victims []*site) func() {
	others := f.without(victims...)
	if others = others[f.random.IntN(len(others)):]; f.random.IntN(2) == 0 {
		victims, others = others, victims
	}
	return f.impose(oneWay(victims, others, "drop"))
}

func (f *faults) losePackets(victims []*site) func() {
	return f.impose(bothWays(victims, f.without(victims...), fmt.Sprintf("numgen random mod 100 < %d drop", pick(f.random, 5, 15, 30))))
}

// lowDisk expects the node to recover by itself.
func (f *faults) lowDisk(victims []*site) func() {
	s := victims[0]
	s.leaveFree(diskReserve * 3 / 4)
	f.await("the disk to be low", victims, func(status node.Status) bool {
		s.leaveFree(diskReserve * 3 / 4)
		return status.DiskLow
	})
	return func() { assert.NoError(f.t, s.resize(diskSize)) }
}

// fullDisk makes writes fail. The node is then started again, as its operator is told to do.
func (f *faults) fullDisk(victims []*site) func() {
	s := victims[0]
	s.leaveFree(0)
	return func() {
		s.Kill()
		assert.NoError(f.t, s.resize(diskSize))
		s.start()
	}
}

func (f *faults) slowDisk(victims []*site) func() {
	return victims[0].SlowSyncs(pick(f.random, 50*time.Millisecond, 500*time.Millisecond, 2*time.Second))
}

func (f *faults) restore(victims []*site) func() {
	s := victims[0]
	s.Kill()
	old := s.Dir + ".old"
	assert.NoError(f.t, os.Rename(s.Dir, old))
	s.command("restore", f.backup, "--dir", s.Dir, "--keys-from", old).Expect(f.t, 0)
	assert.NoError(f.t, os.RemoveAll(old))
	return s.start
}

// twin runs a copy of a validator's directory on the spare host. A node takes one connection for each key, so the
// firewalls give the original one peer and the copy the others. The copy gets no mesh and writes no audit trail:
// a member that forks its own logs is promised nothing about them.
func (f *faults) twin(victims []*site) func() {
	original, others, twin := victims[0], f.without(victims...), []*site{f.spare}
	f.awaitHealth()
	height := original.status().Ledger.Height
	resume := f.pause(victims)
	assert.Eventually(f.t, "a copy of the directory", func() bool { // A thread may not have stopped yet.
		return os.RemoveAll(f.spare.Dir) == nil && os.CopyFS(f.spare.Dir, os.DirFS(original.Dir)) == nil
	})
	resume()
	refuse := func(port int) string { return fmt.Sprintf("tcp dport %d reject with tcp reset", port) }
	lift := f.impose(slices.Concat(
		bothWays(victims, others[1:], refuse(consensusPort)),
		bothWays(twin, []*site{original, others[0], f.far}, "drop"),
		bothWays(twin, others[1:], fmt.Sprintf("th dport %d drop", meshPort)),
	))
	f.load.note(func(h *check.History) { h.Twin = original.name })
	f.spare.within(func() { f.spare.Start("--set", "audit.enabled=false") })
	f.await("evidence of double signing", others, func(s node.Status) bool {
		evidence := s.Ledger.Evidence
		return len(evidence) > 0 && evidence[len(evidence)-1].Height > height
	})
	others[0].command("status").Expect(f.t, 0, original.member+"/"+original.name+" signed")
	return func() {
		f.spare.Kill()
		lift()
	}
}
