// Package rig is what the benchmark suites share: their options, the programs under test,
// pinning to cores, and Markdown output.
package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"
)

// Suite is one section of the output.
type Suite struct {
	Name  string
	Loads []string // the names that --loads may choose from
	Apart bool     // it runs only when it is named
	Run   func(context.Context, *Rig) error
}

// LoadNames lists the names of a suite's rows, for Suite.Loads.
func LoadNames[Row any](rows []Row, name func(Row) string) (names []string) {
	for _, row := range rows {
		names = append(names, name(row))
	}
	return names
}

// Options are the command's flags.
type Options struct {
	Loads    []string      // empty means all
	Brokers  []string      // names of known brokers, and [NAME=]HOST:PORT for any other
	Cores    []int         // a run of the broker's loads for each count
	Runs     int           // a figure is the median of this many
	Duration time.Duration // of one run
	SoakTime time.Duration // of the soak suite
	Binary   string        // a prebuilt waybill; empty builds this checkout
	Sets     []string      // KEY=VALUE, for every Waybill node
	Profile  string        // a file for the CPU profile of the last Waybill node started

	// Further brokers, by name: the command that starts each, and the file of its config's template.
	Programs, ProgramConfigs map[string]string
}

// Rig serves one invocation, from one goroutine.
type Rig struct {
	Options
	out, log io.Writer
	cache    string // outlives the invocation
	scratch  string // does not
	cpus     CPUs
	stolen   []float64 // of each Sample
}

// New returns a rig that prints Markdown to out and progress to log.
func New(options Options, out, log io.Writer) (*Rig, error) {
	cpus, err := allowedCPUs()
	if err != nil {
		return nil, err
	}
	if err := raiseFileLimit(); err != nil {
		return nil, fmt.Errorf("raise the limit on open files: %w", err)
	}
	// Data goes beside the cache because the temporary directory is often in memory, where a sync is free.
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	cache = filepath.Join(cache, "waybill-bench")
	if err := os.MkdirAll(cache, 0o750); err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp(cache, "run")
	if err != nil {
		return nil, err
	}
	return &Rig{Options: options, out: out, log: log, cache: cache, scratch: scratch, cpus: cpus}, nil
}

// Close removes every directory that Dir made.
func (r *Rig) Close() error { return os.RemoveAll(r.scratch) }

// Dir returns a new empty directory on disk.
func (r *Rig) Dir() (string, error) { return os.MkdirTemp(r.scratch, "") }

// Wants reports whether --loads chose that load.
func (r *Rig) Wants(load string) bool { return len(r.Loads) == 0 || slices.Contains(r.Loads, load) }

// Printf prints a paragraph or a heading of the result.
func (r *Rig) Printf(format string, args ...any) { _, _ = fmt.Fprintf(r.out, format+"\n\n", args...) }

// Logf prints a line of progress.
func (r *Rig) Logf(format string, args ...any) { _, _ = fmt.Fprintf(r.log, format+"\n", args...) }

// Hardware describes this machine in a line.
func (r *Rig) Hardware() string {
	return fmt.Sprintf("%s, %d cores, %s/%s, %s", cpuModel(), len(r.cpus), runtime.GOOS, runtime.GOARCH, runtime.Version())
}

// CPUs is a set of cores. Empty means any.
type CPUs []int

// Placement says where the programs under test run, and where the load does. Its zero value pins nothing.
type Placement struct{ Servers, Load CPUs }

// Place gives the programs under test that many cores and the load another. On a machine with
// none to spare they share, and apart is false.
func (r *Rig) Place(cores int) (p Placement, apart bool) {
	if cores >= len(r.cpus) {
		return Placement{}, false
	}
	// The last core is the farthest from the first, so it is seldom the other thread of a server's core.
	return Placement{Servers: r.cpus[:cores], Load: r.cpus[len(r.cpus)-1:]}, true
}

// pinned runs f on a thread that keeps to cpus. Processes that f starts inherit them.
func (r *Rig) pinned(cpus CPUs, f func() error) error {
	if len(cpus) == 0 {
		return f()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := pinThread(cpus); err != nil {
		return fmt.Errorf("pin to cores %v: %w", cpus, err)
	}
	return errors.Join(f(), pinThread(r.cpus))
}
