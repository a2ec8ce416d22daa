//go:build interop && linux

package faults

// This file gives each host a clock, and sets those wrong.

import (
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/faults/wallclock"
)

const (
	// hostVariable names the directory with these files, for a node's process that has a mount namespace of its own.
	hostVariable        = "WAYBILL_TEST_HOST"
	clockFile, bootFile = "clock", "boot_id"
)

// giveOwnClock gives a host a date and a boot id of its own. With the machine's boot id, a replica that takes over would
// measure time by the uptime that all hosts share.
func (s *site) giveOwnClock() {
	assert.NoError(s.t, os.WriteFile(filepath.Join(s.disk, bootFile), []byte(s.name), 0o600))
	s.Prepare = func(cmd *exec.Cmd) {
		cmd.SysProcAttr.Unshareflags, cmd.Env = syscall.CLONE_NEWNS, append(os.Environ(), hostVariable+"="+s.disk)
	}
}

// takeHostClock is called in the node's process.
func takeHostClock() error {
	host := os.Getenv(hostVariable)
	if host == "" {
		return nil
	}
	return errors.Join(wallclock.Follow(filepath.Join(host, clockFile)),
		syscall.Mount(filepath.Join(host, bootFile), "/proc/sys/kernel/random/boot_id", "", syscall.MS_BIND, ""))
}

// clockDeck spares the nodes that are restored, because the checker needs the times in their logs.
func (f *faults) clockDeck() []func() {
	if !wallclock.Supported {
		f.t.Log("no clock is set wrong on this architecture")
		return nil
	}
	group, wrong := f.sites[0], fault{"wrong clock", f.setClock}
	return []func(){
		func() { f.run(wrong, []*site{pick(f.random, group.active(), f.sites[3], f.sites[4])}) },
		func() {
			victims := []*site{pick(f.random, f.sites[3], f.sites[4])}
			f.amid(wrong, victims, fault{"restart with a wrong clock", f.restart}, victims)
		},
		func() {
			f.awaitReplicas()
			victims := []*site{pick(f.random, f.standbys(group.active())...)}
			f.amid(wrong, victims, fault{"takeover with a wrong clock", f.switchTo}, victims)
		},
	}
}

func (f *faults) restart(victims []*site) func() {
	f.kill(victims)()
	return func() {}
}

// setClock steps by more than clock.Tolerance. A node follows a smaller step, which may then reorder retained messages.
func (f *faults) setClock(victims []*site) func() {
	s := victims[0]
	ahead := pick(f.random, 30*time.Second, 10*time.Minute, 400*24*time.Hour)
	ahead = pick(f.random, ahead, -ahead)
	f.t.Logf("the clock of %s is %s ahead", s, ahead)
	s.setClock(ahead)
	return func() { s.setClock(0) }
}

// setClock returns once the node's answers have the new date.
func (s *site) setClock(ahead time.Duration) {
	assert.NoError(s.t, wallclock.Set(filepath.Join(s.disk, clockFile), ahead))
	assert.Eventually(s.t, "the date of "+s.name, func() bool {
		response, err := s.http.Get(client.DefaultURL + "/healthz")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		date, err := http.ParseTime(response.Header.Get("Date"))
		return err == nil && time.Until(date.Add(-ahead)).Abs() < 5*time.Second
	})
}
