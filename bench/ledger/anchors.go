package ledger

// What the anchors of its audit trail add to the ledger of a lone node that is used only as a broker.

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/waybill-broker/waybill/bench/load"
	"github.com/waybill-broker/waybill/bench/rig"
)

const (
	measuredAnchors = 50
	// anchorInterval is over a second, so that each anchor needs a tick first, as it does at any real interval.
	anchorInterval  = 1200 * time.Millisecond
	blocksPerAnchor = 3
	hoursInYear     = 365 * 24
)

func anchors(ctx context.Context, r *rig.Rig) error {
	dir, err := r.Dir()
	if err != nil {
		return err
	}
	var sizes [2]ledgerSize
	for i, count := range []int64{2, 2 + measuredAnchors} {
		if err := anchorUntil(ctx, r, dir, count*blocksPerAnchor); err != nil {
			return err
		}
		if sizes[i], err = sizeAfterRestart(ctx, r, dir); err != nil {
			return err
		}
	}
	count := float64(sizes[1].blocks-sizes[0].blocks) / blocksPerAnchor
	inBlocks, inState := float64(sizes[1].inBlocks-sizes[0].inBlocks)/count, float64(sizes[1].inState-sizes[0].inState)/count
	r.Printf("An anchor takes %s bytes of blocks and %s of state. One each hour is %.0f MB a year.",
		rig.Count(inBlocks), rig.Count(inState), (inBlocks+inState)*hoursInYear/1e6)
	return nil
}

// anchorUntil runs a lone node with one sensor, until its ledger has that many blocks.
func anchorUntil(ctx context.Context, r *rig.Rig, dir string, height int64) error {
	server, err := r.Lone(ctx, dir, nil, "audit.anchor_interval="+anchorInterval.String())
	if err != nil {
		return err
	}
	defer server.Stop()
	client, err := load.DialRaw(ctx, server.MQTT, "sensor")
	if err != nil {
		return err
	}
	defer client.Close()
	for ; ; time.Sleep(anchorInterval / 2) {
		client.Publish("temperature", []byte("21.5"))
		if err := client.Sync(); err != nil {
			return err
		}
		if status, err := statusOf(ctx, server); err != nil || status.Height >= height {
			return err
		}
	}
}

type ledgerSize struct{ blocks, inBlocks, inState int64 }

// sizeAfterRestart counts the stores' table files. A start moves into those all that their logs hold.
func sizeAfterRestart(ctx context.Context, r *rig.Rig, dir string) (size ledgerSize, err error) {
	server, err := r.Lone(ctx, dir, nil)
	if err != nil {
		return size, err
	}
	err = network{from: server, to: server}.settle(ctx)
	status, statusErr := statusOf(ctx, server)
	server.Stop()
	inBlocks, blocksErr := fileBytes(filepath.Join(dir, "ledger", "blocks.db"), ".ldb")
	inState, stateErr := fileBytes(filepath.Join(dir, "ledger", "state"), ".sst")
	return ledgerSize{status.Height, inBlocks, inState}, errors.Join(err, statusErr, blocksErr, stateErr)
}

func fileBytes(dir, extension string) (bytes int64, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return 0, err
		}
		if filepath.Ext(entry.Name()) == extension {
			bytes += info.Size()
		}
	}
	return bytes, err
}
