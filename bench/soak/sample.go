package soak

// What is read off a node.

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/waybill-broker/waybill/bench/rig"
)

// sample is a node at one moment. Sizes are in bytes.
type sample struct {
	at                                time.Time
	resident, heap, goroutines, files float64
	broker, audit, ledger             float64 // on disk
	queued, trail, feed, outbox       float64 // as the limits count them
	received, sent, connects, blocks  float64 // so far
	cpuSeconds                        float64
}

func take(ctx context.Context, node *rig.Server, dir string) (sample, error) {
	s := sample{at: time.Now()}
	var names []string
	var fields []*float64
	for name, field := range map[string]*float64{
		"process_resident_memory_bytes": &s.resident, "go_gc_heap_live_bytes": &s.heap, "go_goroutines": &s.goroutines,
		"process_open_fds": &s.files, "process_cpu_seconds_total": &s.cpuSeconds,
		"waybill_queued_bytes": &s.queued, "waybill_audit_bytes": &s.trail, "waybill_feed_bytes": &s.feed,
		"waybill_peer_backlog_bytes" + awayPeer: &s.outbox,
		"waybill_messages_received_total":       &s.received, "waybill_messages_sent_total": &s.sent,
		"waybill_connects_total": &s.connects, "waybill_ledger_height": &s.blocks,
	} {
		names, fields = append(names, name), append(fields, field)
	}
	values, err := node.Metrics(ctx, names...)
	if err != nil {
		return s, err
	}
	for i, value := range values {
		*fields[i] = value
	}
	for store, field := range map[string]*float64{"broker": &s.broker, "audit": &s.audit, "ledger": &s.ledger} {
		bytes, err := rig.DiskUse(filepath.Join(dir, store))
		if err != nil {
			return s, err
		}
		*field = float64(bytes)
	}
	return s, nil
}

func (s sample) String() string {
	return fmt.Sprintf("resident %s, heap %s, %.0f goroutines, %.0f files; on disk: broker %s (%s queued), audit %s (%s counted), ledger %s",
		rig.MiB(s.resident), rig.MiB(s.heap), s.goroutines, s.files,
		rig.MiB(s.broker), rig.MiB(s.queued), rig.MiB(s.audit), rig.MiB(s.trail), rig.MiB(s.ledger))
}
