package audit

// Whether an export's memory depends on the length of the trail.

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/waybill-broker/waybill/bench/rig"
	"github.com/waybill-broker/waybill/internal/audit"
)

const (
	// exportCache is small, so that the cache is full in both runs and hides nothing.
	exportCache = "limits.cache=4MiB"
	memoryPoll  = 2 * time.Millisecond
)

// exported is what one export took, in bytes.
type exported struct{ output, node, command int64 }

func (e *exported) Write(p []byte) (int, error) {
	e.output += int64(len(p))
	return len(p), nil
}

func exports(ctx context.Context, r *rig.Rig) error {
	var rows [][]string
	for _, run := range []struct {
		format   string
		messages int
	}{{"turtle", 100_000}, {"turtle", 1_000_000}, {"signed", 2_000_000}, {"signed", 20_000_000}} {
		e, err := export(ctx, r, run.format, run.messages)
		if err != nil {
			return fmt.Errorf("export as %s: %w", run.format, err)
		}
		rows = append(rows, []string{
			run.format, rig.Count(float64(run.messages)), rig.MiB(float64(e.output)), rig.MiB(float64(e.node)), rig.MiB(float64(e.command)),
		})
	}
	r.Printf("The highest resident memory during `waybill audit export`, with `%s`. It should not follow the length of the trail.", exportCache)
	r.Table([]string{"Format", "Publishes", "Output", "Node", "Command"}, rows)
	return nil
}

func export(ctx context.Context, r *rig.Rig, format string, messages int) (*exported, error) {
	dir, err := r.Dir()
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := withTrail(ctx, filepath.Join(dir, "audit"), messages, func(*audit.Recorder) error { return nil }); err != nil {
		return nil, err
	}
	node, err := r.Lone(ctx, dir, nil, exportCache, "audit.max_age=0s")
	if err != nil {
		return nil, err
	}
	defer node.Stop()
	e := &exported{}
	cmd := exec.CommandContext(ctx, r.Binary, "audit", "export", "--format", format, "--url", "http://"+node.HTTP)
	cmd.Stdout, cmd.Stderr = e, os.Stderr
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	for {
		// A process that has ended counts as 0.
		ofNode, _ := node.Memory()
		ofCommand, _ := rig.ResidentBytes(cmd.Process.Pid)
		e.node, e.command = max(e.node, ofNode), max(e.command, ofCommand)
		select {
		case err := <-done:
			return e, err
		case <-time.After(memoryPoll):
		}
	}
}
