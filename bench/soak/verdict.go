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
	brokerBuffer, auditBuffer, ledgerBuffer = cacheLimit / 8, 256 << 10, 2 * cacheLimit / 8
	// The ledger and the replicas' log have no limit. These are generous for what is not yet pruned or trimmed.
	ledgerData, replicaData = 4 << 20, 4 << 20
	// The ledger also has CometBFT's log, which rotates at 10 MB, and LevelDB's write buffer and four uncompacted tables.
	ledgerOverhead = 10<<20 + 5*4<<20
	// fullShare of a limit counts as reaching it.
	fullShare = 0.9
)

// figure is a row of the table. A store must stay within its limits, and any other figure must stay flat.
type figure struct {
	title string
	of    func(sample) float64
	text  func(float64) string
	noise float64 // a rise that is too small to tell from chance

	limits, buffer, overhead float64 // of a store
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
		{title: "Ledger", of: func(s sample) float64 { return s.ledger }, text: rig.MiB,
			limits: ledgerData, buffer: ledgerBuffer, overhead: ledgerOverhead},
		{title: "Private files", of: func(s sample) float64 { return s.private }, text: rig.MiB, limits: 4 * noteBytes},
		{title: "Replicas' log", of: func(s sample) float64 { return s.replica }, text: rig.MiB, limits: replicaData, buffer: brokerBuffer},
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
		j.allowed = diskFactor*f.limits + diskBuffers*f.buffer + f.overhead
		j.ok = slices.Max(j.thirds[:]) <= j.allowed && j.highest <= j.allowed+f.limits
		return j
	}
	j.allowed = j.thirds[1] + max(j.thirds[1]*maxGrowth, f.noise)
	j.ok = j.thirds[2] <= j.allowed
	return j
}

// filled reports whether the load reached the limits in the first third. If not, the run shows nothing about them.
// Only the publishers' node owes much to the one that is away.
func (p *process) filled() bool {
	return slices.ContainsFunc(p.samples[:len(p.samples)/3], func(s sample) bool {
		return s.queued >= fullShare*queueLimit && s.trail >= fullShare*auditLimit && s.feed >= fullShare*feedLimit &&
			(p.role != publishing || s.outbox >= fullShare*outboxLimit)
	})
}

func (m *mix) report() (failures error) {
	r := m.rig
	if len(m.standbys[standbys-1].samples) < 3 {
		return errors.New("the run was too short to judge: raise --soak-time")
	}
	r.Printf("## Soak")
	r.Printf("Three nodes, the first on three replicas, and a linked partner, for %s, with `%s`. A fourth node is away. "+
		"Each third is the median of its samples. Memory, goroutines and files may rise by %s "+
		"from the middle third to the last, or by 3 goroutines and 5 files. A store must be within what is allowed in each third, "+
		"and no sample may pass that by more than the store's limits, which a compaction may copy.",
		r.SoakTime, strings.Join(limits(), "`, `"), rig.Percent(maxGrowth))
	var rows, totals [][]string
	for _, p := range m.measured() {
		for _, f := range figures() {
			j, verdict := f.judge(p.samples), "ok"
			if j.highest == 0 {
				continue
			}
			if !j.ok {
				verdict, failures = "GREW", errors.Join(failures, fmt.Errorf("%s of %s grew past %s", f.title, p.name, f.text(j.allowed)))
			}
			rows = append(rows, []string{
				p.name, f.title, f.text(j.thirds[0]), f.text(j.thirds[1]), f.text(j.thirds[2]), f.text(j.highest), f.text(j.allowed), verdict,
			})
		}
	}
	for _, p := range m.nodes {
		if !p.filled() {
			failures = errors.Join(failures, fmt.Errorf("%s did not reach its limits in the first third: raise --soak-time", p.name))
		}
		first, last := p.samples[0], p.samples[len(p.samples)-1]
		totals = append(totals, []string{
			p.name, rig.Count(last.received), rig.Count(last.sent), rig.Count(last.connects), rig.Count(last.blocks),
			rig.Percent((last.cpuSeconds - first.cpuSeconds) / last.at.Sub(first.at).Seconds()),
		})
	}
	features, stopped := m.progress.judge()
	r.Table([]string{"Node", "Figure", "First third", "Middle", "Last", "Highest", "Allowed", "Verdict"}, rows)
	r.Table([]string{"Node", "Messages in", "Out", "Connections", "Blocks", "Of a core"}, totals)
	r.Table([]string{"Feature", "Times", "Longest pause", "Verdict"}, features)
	return errors.Join(failures, stopped)
}
