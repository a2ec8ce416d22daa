package soak

// What is read off a process.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/bench/rig"
)

// sample is a process at one moment. Sizes are in bytes.
type sample struct {
	at                                       time.Time
	resident, heap, goroutines, files        float64
	broker, audit, ledger, private, replica  float64 // on disk
	queued, trail, feed, outbox              float64 // as the limits count them
	received, sent, connects, blocks, events float64 // so far
	cpuSeconds                               float64
}

// sample takes all the samples of a run, or as many as it can before ctx ends.
func (s *site) sample(ctx context.Context) error {
	const logged = 15 // times in a run
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	return every(ctx, s.rig.SoakTime/samples, func(n int) error {
		for _, p := range s.measured() {
			taken, err := p.take(ctx)
			if err != nil {
				return fmt.Errorf("%s: %w", p.name, err)
			}
			p.samples = append(p.samples, taken)
			if n%(samples/logged) == 0 {
				s.rig.Logf("%6s %-7s %s", taken.at.Sub(p.samples[0].at).Round(time.Second), p.name, taken)
			}
		}
		if time.Since(s.nodes[0].samples[0].at) >= s.rig.SoakTime {
			stop()
		}
		return nil
	})
}

func (p *process) take(ctx context.Context) (sample, error) {
	s := sample{at: time.Now()}
	fields := map[string]*float64{
		"process_resident_memory_bytes": &s.resident, "go_gc_heap_live_bytes": &s.heap, "go_goroutines": &s.goroutines,
		"process_open_fds": &s.files, "process_cpu_seconds_total": &s.cpuSeconds,
	}
	if p.role != standby {
		maps.Copy(fields, map[string]*float64{
			"waybill_queued_bytes": &s.queued, "waybill_audit_bytes": &s.trail, "waybill_feed_bytes": &s.feed,
			"waybill_messages_received_total": &s.received, "waybill_messages_sent_total": &s.sent,
			"waybill_connects_total": &s.connects, "waybill_ledger_height": &s.blocks, "waybill_ledger_events_total": &s.events,
		})
	}
	if p.role == publishing {
		fields["waybill_peer_backlog_bytes"+awayPeer] = &s.outbox
	}
	names := slices.Collect(maps.Keys(fields))
	values, err := p.Metrics(ctx, names...)
	if err != nil {
		return s, err
	}
	for i, value := range values {
		*fields[names[i]] = value
	}
	for dir, field := range map[string]*float64{"broker": &s.broker, "audit": &s.audit, "ledger": &s.ledger, "private": &s.private, "replica": &s.replica} {
		bytes, err := rig.DiskUse(filepath.Join(p.dir, dir))
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // Not every process has the last two.
			return s, err
		}
		*field = float64(bytes)
	}
	return s, nil
}

func (s sample) String() string {
	return fmt.Sprintf("resident %s, heap %s, %.0f goroutines, %.0f files; on disk: broker %s (%s queued), audit %s (%s counted), ledger %s, replica %s",
		rig.MiB(s.resident), rig.MiB(s.heap), s.goroutines, s.files,
		rig.MiB(s.broker), rig.MiB(s.queued), rig.MiB(s.audit), rig.MiB(s.trail), rig.MiB(s.ledger), rig.MiB(s.replica))
}
