// Package soak is the suite that keeps a network under a steady load with every feature on. It fails if a feature stops
// working, or if memory, disk, goroutines or files keep growing.
package soak

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-broker/waybill/bench/rig"
)

// The limits are small, so that the load reaches each of them within minutes.
const (
	queueLimit    = 8 << 20
	retainedLimit = 2 << 20
	feedLimit     = 2 << 20
	outboxLimit   = 2 << 20
	auditLimit    = 2 << 20
	cacheLimit    = 4 << 20
	// pruneAge is the age at which blocks and events are pruned.
	pruneAge = 30 * time.Second
)

const (
	// samples is how many are taken of each process in a run.
	samples = 360
	// The rules are upgraded after the run's length divided by this. What they allow then has time to level off.
	upgradeDivisor = 10
	pollInterval   = 100 * time.Millisecond
)

// Suite returns the suite.
func Suite() rig.Suite { return rig.Suite{Name: "soak", Apart: true, Run: run} }

// limits are the settings of every node.
func limits() []string {
	return []string{
		fmt.Sprint("limits.session_queue=", queueLimit), fmt.Sprint("limits.retained=", retainedLimit), fmt.Sprint("limits.feed=", feedLimit),
		fmt.Sprint("limits.outbox=", outboxLimit), fmt.Sprint("audit.max_size=", auditLimit), fmt.Sprint("limits.cache=", cacheLimit),
		fmt.Sprint("ledger.keep_blocks=", pruneAge), fmt.Sprint("ledger.keep_events=", pruneAge),
	}
}

func run(ctx context.Context, r *rig.Rig) error {
	m := &mix{site: &site{rig: r}, progress: &progress{}}
	receiver := startReceiver(m.progress)
	defer receiver.Close()
	defer m.stop()
	if err := m.start(ctx, receiver.URL); err != nil {
		return err
	}
	loading, stop := context.WithCancel(ctx)
	defer stop()
	group, loading := errgroup.WithContext(loading)
	group.Go(func() error { return m.run(loading) })
	group.Go(func() error {
		defer stop()
		defer m.progress.stop()
		return m.sample(loading)
	})
	if err := errors.Join(group.Wait(), ctx.Err()); err != nil {
		return fmt.Errorf("%w\n%s", err, m.logs())
	}
	return errors.Join(m.report(), m.checkPruning(ctx), m.checkFailover(ctx))
}

// every calls step with 0, 1, 2 and so on, at most once in each period, until it fails or ctx ends.
func every(ctx context.Context, period time.Duration, step func(n int) error) error {
	ticker := time.NewTicker(max(period, time.Millisecond))
	defer ticker.Stop()
	for n := 0; ctx.Err() == nil; n++ {
		if err := step(n); err != nil && ctx.Err() == nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
	return nil
}

// await polls until done reports true. If that takes too long, it returns what done last failed with.
func await(ctx context.Context, what string, done func() (bool, error)) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(pollInterval) {
		ok, err := done()
		if ok && err == nil {
			return nil
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return errors.Join(fmt.Errorf("gave up waiting for %s", what), err)
		}
	}
}
