//go:build interop && linux

package test

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/test/harness"
)

// smallDisk is a node on a tmpfs of its own, which needs root, with a backlog for one session that is away.
type smallDisk struct {
	*harness.Node
	t     *testing.T
	acked uint64
}

func newSmallDisk(t *testing.T, reserve string) *smallDisk {
	d := &smallDisk{Node: harness.New(t).Set("limits.disk_reserve=" + reserve), t: t}
	if err := syscall.Mount("tmpfs", d.Dir, "tmpfs", 0, "size=256m"); errors.Is(err, os.ErrPermission) && os.Geteuid() != 0 {
		t.Skip("mounting a tmpfs needs root")
	} else {
		assert.NoError(t, err)
	}
	t.Cleanup(func() {
		d.Kill()
		assert.NoError(t, syscall.Unmount(d.Dir, syscall.MNT_DETACH))
	})
	d.Start()
	harness.Dial(t, d.MQTT, harness.Login{ID: "away", Persistent: true}).Subscribe("kept", 1).Close()
	d.publishWithRoom()
	return d
}

// fill takes all but some of the free space, as another program might, and returns what gives it back.
func (d *smallDisk) fill(leave int64) (free func()) {
	var usage syscall.Statfs_t
	assert.NoError(d.t, syscall.Statfs(d.Dir, &usage))
	path := filepath.Join(d.Dir, "ballast")
	if err := os.WriteFile(path, make([]byte, int64(usage.Bavail)*usage.Bsize-leave), 0o600); !errors.Is(err, syscall.ENOSPC) {
		assert.NoError(d.t, err)
	}
	return func() { assert.NoError(d.t, os.Remove(path)) }
}

// publish sends up to count numbered messages, and stops at the first that is not taken.
func (d *smallDisk) publish(count int) (reason byte, err error) {
	c := harness.Dial(d.t, d.MQTT, harness.Login{})
	for range count {
		payload := make([]byte, 64<<10)
		rand.Read(payload)
		binary.BigEndian.PutUint64(payload, d.acked)
		if reason, err = c.Send(&paho.Publish{Topic: "kept", QoS: 1, Payload: payload}); err != nil || reason != 0 {
			return reason, err
		}
		d.acked++
	}
	return 0, nil
}

func (d *smallDisk) publishWithRoom() {
	if reason, err := d.publish(20); reason != 0 || err != nil {
		d.t.Fatalf("with room on the disk, a publish got %#x and %v", reason, err)
	}
}

// drain expects every acknowledged message, in order. One that was not acknowledged may be there besides.
func (d *smallDisk) drain() {
	d.publishWithRoom()
	c := harness.Dial(d.t, d.MQTT, harness.Login{ID: "away", Persistent: true})
	for next := uint64(0); next < d.acked; {
		if got := binary.BigEndian.Uint64(c.Next().Payload); got == next {
			next++
		} else if got != next-1 {
			d.t.Fatalf("got message %d, want %d of %d", got, next, d.acked)
		}
	}
}

func (d *smallDisk) awaitLow(want bool) {
	assert.Eventually(d.t, "the node to notice the disk", func() bool {
		var status node.Status
		d.Get("/v1/status", &status)
		return status.DiskLow == want
	})
}

func TestInteropALowDiskRefusesDurableWorkAndRecovers(t *testing.T) {
	t.Parallel()
	d := newSmallDisk(t, "64MiB")
	free := d.fill(72 << 20)
	if reason, err := d.publish(5000); reason != 0x97 {
		t.Fatalf("after %d messages, a publish got %#x and %v", d.acked, reason, err)
	}
	d.awaitLow(true)
	d.Get("/healthz", nil)
	live := harness.Dial(t, d.MQTT, harness.Login{}).Subscribe("live", 1)
	live.Publish("live", "goes on", 1)
	live.Expect("live", "goes on")

	free()
	d.awaitLow(false)
	d.drain()
}

func TestInteropAFullDiskStopsTheNodeAndLosesNothing(t *testing.T) {
	t.Parallel()
	d := newSmallDisk(t, "0")
	free := d.fill(8 << 20)
	if reason, err := d.publish(5000); err == nil {
		t.Fatalf("after %d messages, a publish got %#x", d.acked, reason)
	}
	if status := d.Wait(); status != 1 {
		t.Errorf("exit status %d", status)
	}
	d.WaitLog("no space left on device")

	free()
	d.Start()
	d.drain()
}
