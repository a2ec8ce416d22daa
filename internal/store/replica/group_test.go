package replica_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mesh/link"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/replica"
	"github.com/waybill-broker/waybill/test/harness"
)

var stores = []replica.Store{replica.PebbleStore("data", store.Options{Memory: 2 << 20})}

// machine runs a replica whose whole node is one store.
type machine struct {
	t            *testing.T
	dir, address string
	key          byte
	group        *replica.Group
	active       atomic.Pointer[store.Store]
	tenure       atomic.Pointer[replica.Tenure]
	held         atomic.Int64 // what its node would count in the store
	stop         func()
}

func newMachines(t *testing.T, count, founders int) (machines []*machine) {
	t.Parallel()
	port := harness.Ports(t)
	var first []replica.Founder
	for i := range count {
		m := &machine{t: t, dir: filepath.Join(t.TempDir(), "node"), address: harness.Loopback(port + i), stop: func() {}}
		t.Cleanup(func() { m.stop() })
		machines, first = append(machines, m), append(first, replica.Founder{Dir: m.dir, Address: m.address})
	}
	assert.NoError(t, replica.Found("network", first[:founders]...))
	for _, m := range machines {
		m.start()
	}
	return machines
}

func (m *machine) start() {
	m.group = assert.Must(replica.Open(replica.Options{
		Dir: m.dir, Network: "network", Stores: stores, Address: m.address, Listener: assert.Must(net.Listen("tcp", m.address)),
		TLS: assert.Must(link.NewIdentity(assert.Key(m.key))).ReplicationConfig(),
	}))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			if err := m.serve(ctx); err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, store.ErrNotActive) {
				m.t.Errorf("%s: %v", m.address, err)
				return
			}
		}
	})
	m.stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		assert.NoError(m.t, m.group.Close())
	})
}

func (m *machine) serve(ctx context.Context) error {
	tenure, err := m.group.Follow(ctx, func(context.Context, map[string]replica.Database) error { return nil })
	if err != nil {
		return err
	}
	defer tenure.End()
	s, err := store.Open(filepath.Join(m.dir, "data"), store.Options{Replicator: tenure.Replicator("data")})
	if err != nil {
		return err
	}
	withdraw := tenure.OfferSnapshots(func(string) store.Rows { return replica.RowsOf(s) })
	reclaiming, stopReclaiming := context.WithCancel(ctx)
	var reclaimer sync.WaitGroup
	reclaimer.Go(func() { s.Reclaim(reclaiming, m.held.Load) })
	m.tenure.Store(tenure)
	m.active.Store(s)
	select {
	case <-ctx.Done():
	case <-tenure.Revoked():
	case <-tenure.Switching():
	}
	m.active.Store(nil)
	stopReclaiming()
	reclaimer.Wait()
	withdraw()
	return s.Close()
}

func (m *machine) do(action replica.Action, address string) error {
	return m.group.Do(m.t.Context(), replica.Command{Action: action, Address: address})
}

func (m *machine) problem() string { return m.group.Replicas()[0].Problem }

func awaitActive(t *testing.T, machines ...*machine) (active *machine) {
	t.Helper()
	assert.Eventually(t, "an active replica", func() bool {
		for _, active = range machines {
			if active.active.Load() != nil {
				return true
			}
		}
		return false
	})
	return active
}

// awaitVoters waits until the group has this many replicas, all of which vote and have every entry.
func awaitVoters(t *testing.T, count int, machines ...*machine) {
	t.Helper()
	assert.Eventually(t, "the replicas to catch up", func() bool {
		replicas := awaitActive(t, machines...).group.Replicas()
		return len(replicas) == count && !slices.ContainsFunc(replicas, func(r replica.Status) bool {
			return r.Role == replica.Joining || !r.Connected || r.LagEntries > 0
		})
	})
}

// withStore tries again if the active replica changes meanwhile, as it may on an overloaded machine.
func withStore(t *testing.T, machines []*machine, use func(*store.Store) error) {
	t.Helper()
	assert.Eventually(t, "a replica to do the work", func() bool {
		s := awaitActive(t, machines...).active.Load()
		return s != nil && use(s) == nil
	})
}

func put(t *testing.T, machines []*machine, key string, value []byte) {
	t.Helper()
	withStore(t, machines, func(s *store.Store) error {
		return s.UpdateSync(t.Context(), func(batch *store.Batch) { batch.Set([]byte(key), value) })
	})
}

func expect(t *testing.T, machines []*machine, key string, want []byte) {
	t.Helper()
	withStore(t, machines, func(s *store.Store) error {
		value, _, err := s.Get([]byte(key))
		if err == nil && !bytes.Equal(value, want) {
			t.Fatalf("%s has %d bytes, %.40q; want %d, %.40q", key, len(value), value, len(want), want)
		}
		return err
	})
}

func without(machines []*machine, left *machine) []*machine {
	return slices.DeleteFunc(slices.Clone(machines), func(m *machine) bool { return m == left })
}

func switchTo(t *testing.T, to *machine) {
	t.Helper()
	assert.Eventually(t, "the switch", func() bool {
		_ = to.do(replica.Switch, to.address) // It is refused until the replica has caught up.
		return to.active.Load() != nil
	})
}

func TestAGroupGrowsToFiveUnderWritesAndSurvivesTwo(t *testing.T) {
	machines := newMachines(t, 5, 1)
	large := bytes.Repeat([]byte("several parts "), 200_000)
	put(t, machines, "in the snapshot", large)
	for i, m := range machines[1:] {
		assert.Eventually(t, "the addition", func() bool { return machines[0].do(replica.Add, m.address) == nil })
		put(t, machines, fmt.Sprint("meanwhile ", i), []byte{1})
	}
	awaitVoters(t, 5, machines...)
	put(t, machines, "in the log", large)
	for range 2 {
		active := awaitActive(t, machines...)
		active.stop()
		machines = without(machines, active)
	}
	expect(t, machines, "in the snapshot", large)
	expect(t, machines, "in the log", large)
	for i := range 4 {
		expect(t, machines, fmt.Sprint("meanwhile ", i), []byte{1})
	}
	assert.Eventually(t, "a refusal to lose the majority", func() bool {
		active := awaitActive(t, machines...)
		err := active.do(replica.Remove, without(machines, active)[0].address)
		return err != nil && bytes.Contains([]byte(err.Error()), []byte("too few replicas"))
	})
}

func TestAWipedReplicaAndOneThatLacksAStoreOrItsLogAreFilledAgain(t *testing.T) {
	machines := newMachines(t, 3, 3)
	put(t, machines, "kept", []byte{1})
	for _, removed := range []string{".", "data", replica.Dir} {
		awaitVoters(t, 3, machines...)
		victim := without(machines, awaitActive(t, machines...))[0]
		victim.stop()
		assert.NoError(t, os.RemoveAll(filepath.Join(victim.dir, removed)))
		victim.start()
		switchTo(t, victim)
		expect(t, machines, "kept", []byte{1})
	}
}

// The two replicas that have a write are down, and one of them comes back as an old copy. With the third it would be a
// majority that has never heard of the write.
func TestAnOldCopyDoesNotVoteAwayWhatItOnceAcknowledged(t *testing.T) {
	machines := newMachines(t, 3, 3)
	put(t, machines, "early", []byte{1})
	awaitVoters(t, 3, machines...)
	copied, old := machines[1], filepath.Join(t.TempDir(), "old")
	copied.stop()
	assert.NoError(t, os.CopyFS(old, os.DirFS(copied.dir)))
	copied.start()
	// Each replica that takes over writes an entry, and by the last switch all have heard of the others' progress.
	for _, m := range []*machine{copied, machines[2], copied, machines[0]} {
		switchTo(t, m)
		put(t, machines, "later", []byte(m.address))
	}
	assert.Eventually(t, "the third to hear of the copy's progress", func() bool { return machines[2].group.HasHeardMoreThan(old) })
	machines[2].stop()
	put(t, machines[:2], "last", []byte{1})
	machines[0].stop()
	copied.stop()
	assert.NoError(t, errors.Join(os.RemoveAll(copied.dir), os.Rename(old, copied.dir)))

	copied.start()
	machines[2].start()
	assert.Eventually(t, "the copy to be found out", func() bool { return copied.group.Replicas()[0].Role == replica.Joining })
	assert.Contains(t, copied.problem(), "an old copy")
	assert.Equal(t, errors.Is(machines[2].do(replica.Switch, ""), replica.ErrNoMajority), true)
	machines[0].start()
	switchTo(t, copied)
	expect(t, machines, "last", []byte{1})
}

func TestACopyOfTheOnlyReplicaWaitsToBeAddedUnlessItHasTakenItsPlace(t *testing.T) {
	machines := newMachines(t, 3, 1)
	first, copied, moved := machines[0], machines[1], machines[2]
	put(t, machines, "kept", []byte{1})
	for _, m := range machines {
		m.stop()
	}
	for _, m := range machines[1:] {
		assert.NoError(t, errors.Join(os.RemoveAll(m.dir), os.CopyFS(m.dir, os.DirFS(first.dir))))
	}
	moved.start()
	expect(t, machines[2:], "kept", []byte{1})
	assert.Equal(t, moved.group.Replicas()[0].Address, moved.address)
	moved.stop()

	first.start()
	put(t, machines[:1], "later", []byte{2})
	copied.start()
	assert.Contains(t, copied.problem(), "a copy of a replica that is running")
	assert.Eventually(t, "the addition", func() bool { return first.do(replica.Add, copied.address) == nil })
	switchTo(t, copied)
	expect(t, machines, "later", []byte{2})
}

func TestAReplicaWithAnotherKeyIsNotAdded(t *testing.T) {
	machines := newMachines(t, 2, 1)
	machines[1].stop()
	machines[1].key = 1
	machines[1].start()
	active := awaitActive(t, machines[0])
	assert.ErrorContains(t, active.do(replica.Add, machines[1].address), "another node's key")
	assert.ErrorContains(t, active.do(replica.Add, active.address), "own address")
	assert.ErrorContains(t, active.do(replica.Remove, active.address), "the active replica")
	assert.ErrorContains(t, active.do(replica.Switch, ""), "no standby")
	assert.ErrorContains(t, machines[1].do(replica.Add, active.address), "not in a group")
	assert.Equal(t, len(active.group.Replicas()), 1)
}

func TestAnElectedReplicaIsShownAsTakingOverUntilItsNodeHasStarted(t *testing.T) {
	machines := newMachines(t, 3, 3)
	allShow := func(problem string) bool {
		return !slices.ContainsFunc(machines, func(m *machine) bool {
			return !slices.ContainsFunc(m.group.Replicas(), func(r replica.Status) bool { return r.Role == replica.Active && r.Problem == problem })
		})
	}
	awaitVoters(t, 3, machines...)
	assert.Eventually(t, "all to show the takeover", func() bool { return allShow("taking over") })
	assert.Eventually(t, "all to hear of the start", func() bool {
		awaitActive(t, machines...).tenure.Load().Started()
		return allShow("")
	})
}

func TestTheLastReplicaIsRecoveredAndTheOthersStandBack(t *testing.T) {
	machines := newMachines(t, 3, 3)
	put(t, machines, "kept", []byte{1})
	erasable := []byte(rand.Text())
	put(t, machines, "erasable", erasable)
	awaitVoters(t, 3, machines...)
	for _, m := range machines {
		m.stop()
	}
	left := machines[2]
	assert.Equal(t, errors.Is(replica.Dissolve(left.dir, stores), replica.ErrHasOthers), true)
	assert.NoError(t, replica.Recover(left.dir, left.address, stores, func() error { return nil }))
	left.start()
	expect(t, machines[2:], "kept", []byte{1})
	assert.Eventually(t, "the old group's entries to leave the log's files", func() bool {
		return !slices.ContainsFunc(assert.Must(filepath.Glob(filepath.Join(left.dir, replica.Dir, "log", "*"))), func(path string) bool {
			content, _ := os.ReadFile(path) // It may have been deleted meanwhile.
			return bytes.Contains(content, erasable)
		})
	})

	machines[0].start()
	assert.Eventually(t, "the old member to stand back", func() bool { return machines[0].group.Replicas()[0].Role == replica.Joining })
	assert.Contains(t, machines[0].problem(), "has been recovered")
	assert.NoError(t, left.do(replica.Add, machines[0].address))
	awaitVoters(t, 2, left)
	assert.Eventually(t, "the removal", func() bool { return left.do(replica.Remove, machines[0].address) == nil })
	assert.Eventually(t, "it to hear of its removal", func() bool { return machines[0].group.Replicas()[0].Role == replica.Joining })

	put(t, machines[2:], "alone", []byte{2})
	left.stop()
	assert.NoError(t, replica.Dissolve(left.dir, stores))
	assert.NoError(t, replica.CheckNotReplica(left.dir))
	plain := assert.Must(store.Open(filepath.Join(left.dir, "data"), store.Options{}))
	defer plain.Close()
	value, _, err := plain.Get([]byte("alone"))
	assert.NoError(t, err)
	assert.DeepEqual(t, value, []byte{2})
}

func TestAStandbyGivesBackTheSpaceOfWhatWasDeleted(t *testing.T) {
	const values, size = 16, 256 << 10
	machines := newMachines(t, 3, 3)
	hold := func(bytes int64) {
		for _, m := range machines {
			m.held.Store(bytes)
		}
	}
	awaitTables := func(what string, done func(bytes int64) bool) {
		for _, m := range without(machines, awaitActive(t, machines...)) {
			assert.Eventually(t, what, func() bool {
				var bytes int64
				for _, table := range assert.Must(filepath.Glob(filepath.Join(m.dir, "data", "*.sst"))) {
					if info, err := os.Stat(table); err == nil {
						bytes += info.Size()
					}
				}
				return done(bytes)
			})
		}
	}
	hold(values * size)
	for i := range values {
		value := make([]byte, size)
		_, _ = rand.Read(value)
		put(t, machines, fmt.Sprint("value ", i), value)
	}
	awaitTables("the values to be in tables", func(bytes int64) bool { return bytes > values*size/2 })
	withStore(t, machines, func(s *store.Store) error {
		return s.UpdateSync(t.Context(), func(batch *store.Batch) { batch.DeleteRange([]byte("value"), []byte("w")) })
	})
	hold(0)
	awaitTables("the space to be given back", func(bytes int64) bool { return bytes < values*size/4 })
}

// The standbys can elect one of themselves only if they know who votes.
func TestAGroupSurvivesItsActiveReplicaAsSoonAsAChangeOfMembersIsReported(t *testing.T) {
	machines := newMachines(t, 4, 1)
	put(t, machines, "kept", []byte{1})
	failOver := func() (stopped *machine) {
		stopped = awaitActive(t, machines...)
		stopped.stop()
		expect(t, without(machines, stopped), "kept", []byte{1})
		return stopped
	}
	add := func(i int) {
		assert.Eventually(t, "the addition", func() bool { return awaitActive(t, machines...).do(replica.Add, machines[i].address) == nil })
		assert.Eventually(t, "its vote", func() bool {
			replicas := awaitActive(t, machines...).group.Replicas()
			return len(replicas) == i+1 && replicas[i].Role != replica.Joining
		})
	}
	add(1)
	add(2)
	dead := failOver()
	add(3)
	assert.NoError(t, awaitActive(t, machines...).do(replica.Remove, dead.address))
	failOver()
}
