package rig

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/bench/load"
)

// warmUpShare of a run's duration is spent before it, uncounted.
const warmUpShare = 8

// Sample is one run of a load. CPU use is in cores: whichever side is near all that it was given is the limit.
type Sample struct {
	load.Result
	ServerCPU float64 // of all the servers together; 0 for those that the user started
	LoadCPU   float64
	Stolen    float64 // the share of all cores' time that a virtual machine's host kept for others
}

// Measure connects a load, warms it up and runs it once, on cpus.
func (r *Rig) Measure(ctx context.Context, spec load.Spec, cpus CPUs, servers ...*Server) (Sample, error) {
	generator, err := load.Open(ctx, spec)
	if err != nil {
		return Sample{}, err
	}
	defer generator.Close()
	var sample Sample
	err = r.pinned(cpus, func() error {
		if _, err := generator.Run(ctx, r.Duration/warmUpShare); err != nil {
			return err
		}
		before, err := usageOf(servers)
		if err != nil {
			return err
		}
		if sample.Result, err = generator.Run(ctx, r.Duration); err != nil {
			return err
		}
		after, err := usageOf(servers)
		sample.ServerCPU = (after.servers - before.servers).Seconds() / sample.Elapsed.Seconds()
		sample.LoadCPU = (after.load - before.load).Seconds() / sample.Elapsed.Seconds()
		sample.Stolen = (after.stolen - before.stolen).Seconds() / sample.Elapsed.Seconds() / float64(len(r.cpus))
		r.stolen = append(r.stolen, sample.Stolen)
		return err
	})
	if err == nil && sample.Delivered == 0 {
		err = fmt.Errorf("nothing was delivered in %s", r.Duration)
	}
	return sample, err
}

// usage is CPU time so far.
type usage struct{ servers, load, stolen time.Duration }

func usageOf(servers []*Server) (usage, error) {
	var u usage
	for _, s := range servers {
		if s.cmd == nil {
			continue
		}
		used, err := cpuTime(s.cmd.Process.Pid)
		if err != nil {
			return usage{}, err
		}
		u.servers += used
	}
	var err error
	if u.stolen, err = stolenTime(); err != nil {
		return usage{}, err
	}
	u.load, err = cpuTime(os.Getpid())
	return u, err
}

// NoteSteal warns the reader if this is a virtual machine whose host was busy during the runs so far.
func (r *Rig) NoteSteal() {
	const harmless = 0.05
	if len(r.stolen) > 0 && slices.Max(r.stolen) > harmless {
		r.Printf("This machine's host withheld %s of its cores' time in the median run, and %s in the worst. The figures are low and uneven for that.",
			Percent(Median(r.stolen, func(share float64) float64 { return share })), Percent(slices.Max(r.stolen)))
	}
}

// Median returns the run whose figure is the middle one; of two in the middle, the lower. runs must not be empty.
func Median[T any](runs []T, figure func(T) float64) T {
	sorted := slices.SortedFunc(slices.Values(runs), func(a, b T) int { return cmp.Compare(figure(a), figure(b)) })
	return sorted[(len(sorted)-1)/2]
}
