// Package demo runs the factory of "dezCom" on four nodes in this process.
//
// The nodes are started as any others. All that happens on them is done by MQTT 3.1.1 clients and the public Go
// client, over loopback.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-broker/waybill/client/op"
)

// Options configure Run.
type Options struct {
	Orders    int // 0 goes on until the context ends
	BasePort  int
	Narration io.Writer
}

// Summary is what happened.
type Summary struct {
	Completed        int     `json:"completed"` // orders, each with a receipt that verified
	Takeovers        int     `json:"takeovers"` // leases that ran out
	ValidatorResumed bool    `json:"validator_resumed"`
	WarnedNear       int     `json:"warned_near"` // hazard warnings that reached the truck
	WarnedFar        int     `json:"warned_far"`  // and the van that is parked far away
	Events           uint64  `json:"events"`
	Seconds          float64 `json:"seconds"`
	Console          string  `json:"console"`
}

// factory is one run.
type factory struct {
	Options
	*network
	genesis op.Genesis
	start   time.Time
	tasks   *errgroup.Group

	breakdown sync.Once
	takenOver chan struct{} // closed when another station has the dead one's order
	recovered chan struct{} // closed when the stopped validator has caught up

	mu      sync.Mutex // guards Narration too
	summary Summary
}

// errFinished stops the other tasks when the last order is done.
var errFinished = errors.New("finished")

// Run returns when the orders are done or the context ends, and leaves nothing behind.
func Run(ctx context.Context, opt Options) (summary Summary, err error) {
	dir, err := os.MkdirTemp("", "waybill-demo-")
	if err != nil {
		return summary, fmt.Errorf("cannot make a temporary directory: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	f := &factory{Options: opt, start: time.Now(), takenOver: make(chan struct{}), recovered: make(chan struct{})}
	if f.network, err = startNetwork(dir, opt.BasePort); err != nil {
		return summary, err
	}
	defer func() { err = errors.Join(err, f.stop()) }()
	f.summary.Console = f.sites[carmaker].api.URL + "/"
	f.say("A carmaker, a paint shop, a haulier and an inspector each run a validator. None of them is in charge.")
	f.say("Watch it in the console: %s", f.summary.Console)

	var running context.Context
	f.tasks, running = errgroup.WithContext(ctx)
	f.spawn(running, f.open)
	if err := f.tasks.Wait(); !errors.Is(err, errFinished) && ctx.Err() == nil {
		return summary, err
	}
	f.summary.Seconds = time.Since(f.start).Round(100 * time.Millisecond).Seconds()
	return f.summary, nil
}

// spawn runs a task. The first that fails ends them all.
func (f *factory) spawn(ctx context.Context, task func(context.Context) error) {
	f.tasks.Go(func() error { return task(ctx) })
}

func (f *factory) say(format string, args ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	fmt.Fprintf(f.Narration, "%5.1fs  %s\n", time.Since(f.start).Seconds(), fmt.Sprintf(format, args...))
}

// tally adds one to a count of the summary, and returns the sum.
func (f *factory) tally(count *int) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	*count++
	return *count
}

// pause waits, unless the run ends first.
func pause(ctx context.Context, d time.Duration) error {
	_, err := receive(ctx, time.After(d))
	return err
}

func receive[T any](ctx context.Context, from <-chan T) (v T, err error) {
	select {
	case v = <-from:
		return v, nil
	case <-ctx.Done():
		return v, ctx.Err()
	}
}
