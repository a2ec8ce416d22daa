// Package clocktest is a machine whose clock a test can set. Use it inside testing/synctest, where sleeping takes no time.
package clocktest

import (
	"crypto/rand"
	"sync"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/sys/clock"
)

// Days and years, for jumps.
const (
	Day  = 24 * time.Hour
	Year = 365 * Day
)

// Machine has a system clock and an uptime.
type Machine struct {
	mu     sync.Mutex
	skew   time.Duration
	boot   string
	booted time.Time
}

// New returns a machine that has just booted, with its clock right.
func New() *Machine {
	m := new(Machine)
	m.Reboot()
	return m
}

// Reboot starts the uptime again.
func (m *Machine) Reboot() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.boot, m.booted = rand.Text(), time.Now()
}

// SetSkew sets the system clock this far ahead of the true time.
func (m *Machine) SetSkew(skew time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.skew = skew
}

// Read is for clock.Options.
func (m *Machine) Read() clock.Reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	return clock.Reading{Date: time.Now().Add(m.skew).Round(0), Boot: m.boot, Uptime: time.Since(m.booted)}
}

// Open starts a clock on this machine, from what an earlier one saved or from nil.
func (m *Machine) Open(t testing.TB, saved []byte) *clock.Clock {
	t.Helper()
	c, err := clock.Open(clock.Options{Saved: saved, Read: m.Read})
	assert.NoError(t, err)
	return c
}
