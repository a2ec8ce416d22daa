package soak

// The rule that a run is held to, and its tables.

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/bench/rig"
)

const (
	// maxGrowth is the share by which a figure's median may rise from the middle third of a run to the last. The first
	// third is left out: the caches fill, and $once remembers ten minutes of ids.
	maxGrowth = 0.05
	// A store may take this much of its limits and this many write buffers, and its limits once more while it is
	// compacted, as docs/limits.md says.
	diskFactor, diskBuffers = 1.25, 10
	// Those buffers follow from the limits.
	brokerBuffer, auditBuffer = cacheLimit / 8, 256 << 10
	// fullShare of a limit counts as reaching it.
	fullShare = 0.9
)

// figure is a row of the table. A store must stay within its limits, and any other figure must stay flat.
type figure struct {
	title string
	of    func(sample) float64
	text  func(float64) string
	noise float64 // a rise that is too small to tell from chance

	limits, buffer float64 // of a store
}

func figures() []figure {
	return []figure{
		{title: "Resident memory", of: func(s sample) float64 { return s.resident }, text: rig.MiB},
		{title: "Live heap", of: func(s sample) float64 { return s.heap }, text: rig.MiB},
		{title: "Goroutines", of: func(s sample) float64 { return s.goroutines }, text: rig.Count, noise: 3},
		{title: "Open files", of: func(s sample) float64 { return s.files }, text: rig.Count, noise: 5},
		{title: "Broker's store", of: func(s sample) float64 { return s.broker }, text: rig.MiB,
			limits: queueLimit + retainedLimit + feedLimit + outboxLimit, buffer: brokerBuffer},
		{title: "Audit trail", of: func(s sample) float64 { return s.audit }, text: rig.MiB,
			limits: auditLimit, buffer: auditBuffer},
	}
}

// judgement is how one figure of one node fared.
type judgement struct {
	thirds  [3]float64 // medians
	highest float64
	allowed float64 // for the last third
	ok      bool
}

func (f figure) judge(series []sample) (j judgement) {
	for i := range j.thirds {
		j.thirds[i] = f.of(rig.Median(series[i*len(series)/3:(i+1)*len(series)/3], f.of))
	}
	for _, s := range series {
		j.highest = max(j.highest, f.of(s))
	}
	if f.limits > 0 {
		j.allowed = diskFactor*f.limits + diskBuffers*f.buffer
		j.ok = slices.Max(j.thirds[:]) <= j.allowed && j.highest <= j.allowed+f.limits
		return j
	}
	j.allowed = j.thirds[1] + max(j.thirds[1]*maxGrowth, f.noise)
	j.ok = j.thirds[2] <= j.allowed
	return j
}

// filled reports whether the load reached the limits in the first third. If not, the run shows nothing about them.
// Only the publishers' node owes much to the one that is away.
func filled(series []sample, publishers bool) bool {
	return slices.ContainsFunc(series[:len(series)/3], func(s sample) bool {
		return s.queued >= fullShare*queueLimit && s.trail >= fullShare*auditLimit && s.feed >= fullShare*feedLimit &&
			(!publishers || s.outbox >= fullShare*outboxLimit)
	})
}

func report(r *rig.Rig, m *mix, nodes [][]sample) (failures error) {
	r.Printf("## Soak")
	r.Printf("Two linked nodes, whose third is away, for %s, with `%s`. Each third is the median of its samples. Memory, goroutines and files may rise by %s "+
		"from the middle third to the last, or by 3 goroutines and 5 files. A store must be within what is allowed in each third, "+
		"and no sample may pass that by more than the store's limits, which a compaction may copy.",
		r.SoakTime, strings.Join(settings(), "`, `"), rig.Percent(maxGrowth))
	var rows, totals [][]string
	for i, series := range nodes {
		for _, f := range figures() {
			j, verdict := f.judge(series), "ok"
			if !j.ok {
				verdict, failures = "GREW", errors.Join(failures, fmt.Errorf("%s of %s grew past %s", f.title, nodeName(i), f.text(j.allowed)))
			}
			rows = append(rows, []string{
				nodeName(i), f.title, f.text(j.thirds[0]), f.text(j.thirds[1]), f.text(j.thirds[2]), f.text(j.highest), f.text(j.allowed), verdict,
			})
		}
		if !filled(series, i == 0) {
			failures = errors.Join(failures, fmt.Errorf("%s did not reach its limits in the first third: raise --soak-time", nodeName(i)))
		}
		first, last := series[0], series[len(series)-1]
		totals = append(totals, []string{
			nodeName(i), rig.Count(last.received), rig.Count(last.sent), rig.Count(last.connects), rig.Count(last.blocks), rig.MiB(last.ledger),
			rig.Percent((last.cpuSeconds - first.cpuSeconds) / last.at.Sub(first.at).Seconds()),
		})
	}
	r.Table([]string{"Node", "Figure", "First third", "Middle", "Last", "Highest", "Allowed", "Verdict"}, rows)
	r.Table([]string{"Node", "Messages in", "Out", "Connections", "Blocks", "Ledger on disk", "Of a core"}, totals)
	return errors.Join(failures, m.silent(r.SoakTime/3))
}
