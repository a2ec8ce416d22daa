package ledger

// What the anchors of its audit trail add to the ledger of a lone node that is used only as a broker.

import (
	"context"
	"io/fs"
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

// anchors counts bytes as they are first written, before the stores compress them or drop what is overwritten.
func anchors(ctx context.Context, r *rig.Rig) error {
	dir, err := r.Dir()
	if err != nil {
		return err
	}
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
	var sizes [2]ledgerSize
	for i, height := range []int64{2 * blocksPerAnchor, (2 + measuredAnchors) * blocksPerAnchor} {
		for sizes[i].blocks < height {
			client.Publish("temperature", []byte("21.5"))
			if err := client.Sync(); err != nil {
				return err
			}
			time.Sleep(anchorInterval / 2)
			if sizes[i], err = sizeOf(ctx, server, dir); err != nil {
				return err
			}
		}
	}
	count := float64(sizes[1].blocks-sizes[0].blocks) / blocksPerAnchor
	inBlocks, inState := float64(sizes[1].inBlocks-sizes[0].inBlocks)/count, float64(sizes[1].inState-sizes[0].inState)/count
	r.Printf("An anchor writes %s bytes of blocks and %s of state, before compression. One each hour is %.0f MB a year.",
		rig.Count(inBlocks), rig.Count(inState), (inBlocks+inState)*hoursInYear/1e6)
	return nil
}

type ledgerSize struct{ blocks, inBlocks, inState int64 }

func sizeOf(ctx context.Context, server *rig.Server, dir string) (size ledgerSize, err error) {
	status, err := statusOf(ctx, server)
	if err != nil {
		return size, err
	}
	size.blocks = status.Height
	if size.inBlocks, err = fileBytes(filepath.Join(dir, "ledger", "blocks.db")); err != nil {
		return size, err
	}
	size.inState, err = fileBytes(filepath.Join(dir, "ledger", "state"))
	return size, err
}

// fileBytes adds up the lengths of files. Unlike rig.DiskUse, it leaves out space that is only reserved.
func fileBytes(dir string) (bytes int64, err error) {
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			bytes += info.Size()
		}
		return err
	})
	return bytes, err
}
