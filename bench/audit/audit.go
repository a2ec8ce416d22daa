// Package audit is the suite that says what the audit trail costs, and how its queries and exports scale.
package audit

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/waybill-broker/waybill/bench/broker"
	"github.com/waybill-broker/waybill/bench/load"
	"github.com/waybill-broker/waybill/bench/rig"
)

const queryLoad, exportLoad, diskLoad = "queries", "export", "disk"

// Suite returns the suite.
func Suite() rig.Suite {
	suite := rig.Suite{Name: "audit", Run: run}
	for _, l := range broker.RateLoads() {
		suite.Loads = append(suite.Loads, l.Name)
	}
	suite.Loads = append(suite.Loads, queryLoad, exportLoad, diskLoad)
	return suite
}

func run(ctx context.Context, r *rig.Rig) error {
	r.Printf("## Audit trail")
	var rows [][]string
	for _, l := range broker.RateLoads() {
		if !r.Wants(l.Name) {
			continue
		}
		row, err := compare(ctx, r, l)
		if err != nil {
			return fmt.Errorf("%s: %w", l.Name, err)
		}
		rows = append(rows, row)
	}
	if len(rows) > 0 {
		r.Printf("The broker suite's loads on one core, with the trail off and on. The target is at most 25%% fewer messages a second, " +
			"and 40 bytes a message: the size of the trail's directory after a stop, over the messages published.")
		r.Table([]string{"Load", "Off", "On", "Fewer", "Bytes a message"}, rows)
	}
	for _, other := range []struct {
		load string
		run  func(context.Context, *rig.Rig) error
	}{{queryLoad, queries}, {exportLoad, exports}, {diskLoad, disk}} {
		if !r.Wants(other.load) {
			continue
		}
		if err := other.run(ctx, r); err != nil {
			return fmt.Errorf("%s: %w", other.load, err)
		}
	}
	return nil
}

type figures struct{ rate, bytes float64 }

// compare lets off and on take turns, so that a slow spell of the machine falls on both.
func compare(ctx context.Context, r *rig.Rig, l broker.Load) ([]string, error) {
	var runs [2][]figures
	for range r.Runs {
		for i := range runs {
			f, err := runOnce(ctx, r, l.Spec, i == 1)
			if err != nil {
				return nil, err
			}
			r.Logf("%-8s audit=%-5v %10s", l.Name, i == 1, rig.Count(f.rate))
			runs[i] = append(runs[i], f)
		}
	}
	rate := func(f figures) float64 { return f.rate }
	off, on := rig.Median(runs[0], rate), rig.Median(runs[1], rate)
	return []string{l.Title, rig.Count(off.rate), rig.Count(on.rate), rig.Percent(1 - on.rate/off.rate), fmt.Sprintf("%.1f", on.bytes)}, nil
}

func runOnce(ctx context.Context, r *rig.Rig, spec func(address string) load.Spec, enabled bool) (figures, error) {
	dir, err := r.Dir()
	if err != nil {
		return figures{}, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	place, _ := r.Place(1)
	server, err := r.Lone(ctx, dir, place.Servers, fmt.Sprint("audit.enabled=", enabled))
	if err != nil {
		return figures{}, err
	}
	defer server.Stop()
	sample, err := r.Measure(ctx, spec(server.MQTT), place.Load, server)
	if err != nil || !enabled {
		return figures{rate: sample.Rate()}, err
	}
	published, err := server.Metrics(ctx, "waybill_messages_received_total")
	if err != nil {
		return figures{}, err
	}
	server.Stop()
	size, err := trailSize(dir)
	return figures{sample.Rate(), float64(size) / published[0]}, err
}

// trailSize adds up the files in any directory named audit under dir.
func trailSize(dir string) (size int64, err error) {
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || filepath.Base(filepath.Dir(path)) != "audit" {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			size += info.Size()
		}
		return err
	})
	return size, err
}
