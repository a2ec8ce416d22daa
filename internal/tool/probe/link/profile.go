// Package link makes a good connection behave like a bad one.
//
// When it relays a byte stream, it can hold bytes back or cut the connection, but it cannot drop a
// single packet: TCP would never show that to a program as anything but delay. Datagrams it drops singly.
package link

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// Limits of a Profile. Past them a measurement would take hours, or never finish.
const (
	maxWait = 10 * time.Second
	maxDrop = 20
)

// Profile describes a link. The settings hold in both directions, and zero turns one off.
type Profile struct {
	Delay     time.Duration // one way
	Jitter    time.Duration // up to this much more, evenly spread
	Bandwidth int           // kbit/s
	Stall     float64       // the percentage of writes that freeze the link for StallTime
	StallTime time.Duration
	Drop      float64 // the percentage of writes that are lost, and with them the connection if there is one
}

// Names lists what Named knows.
const Names = "none, factory-wifi, cellular or satellite"

// Named returns a profile by its name. They are rough likenesses of bad days, not measurements.
func Named(name string) (Profile, error) {
	const ms = time.Millisecond
	switch strings.ToLower(strings.TrimSpace(name)) {
	case "", "none":
		return Profile{}, nil
	case "factory-wifi", "wifi":
		return Profile{Delay: 3 * ms, Jitter: 15 * ms, Bandwidth: 20000, Stall: 0.5, StallTime: 200 * ms, Drop: 2}, nil
	case "cellular":
		return Profile{Delay: 40 * ms, Jitter: 30 * ms, Bandwidth: 1000, Stall: 0.3, StallTime: 400 * ms, Drop: 1}, nil
	case "satellite":
		return Profile{Delay: 300 * ms, Jitter: 40 * ms, Bandwidth: 256, Stall: 0.2, StallTime: time.Second, Drop: 0.5}, nil
	}
	return Profile{}, fmt.Errorf("unknown link %q: choose %s", name, Names)
}

// Check refuses settings that are out of range.
func (p Profile) Check() error {
	switch {
	case min(p.Delay, p.Jitter, p.StallTime) < 0 || max(p.Delay, p.Jitter, p.StallTime) > maxWait:
		return fmt.Errorf("--delay, --jitter and --stall-time must be from 0s to %s", maxWait)
	case p.Bandwidth < 0:
		return errors.New("--bandwidth must be a number of kbit/s, or 0 for no cap")
	case !(p.Drop >= 0 && p.Drop <= maxDrop):
		return fmt.Errorf("--drop must be from 0 to %d percent", maxDrop)
	case !(p.Stall >= 0 && p.Stall <= 100):
		return errors.New("--stall must be from 0 to 100 percent")
	case (p.Stall > 0) && p.StallTime == 0:
		return errors.New("--stall needs a --stall-time, such as 500ms")
	}
	return nil
}

// Slowest bounds the time that size bytes take to cross an idle link, one stall included.
func (p Profile) Slowest(size int) time.Duration {
	slowest := p.Delay + p.Jitter + p.sending(size)
	if p.Stall > 0 {
		slowest += p.StallTime
	}
	return slowest
}

// sending is how long size bytes occupy the link.
func (p Profile) sending(size int) time.Duration {
	if p.Bandwidth == 0 {
		return 0
	}
	return time.Duration(size) * 8 * time.Millisecond / time.Duration(p.Bandwidth)
}

// String lists the settings that are on. It is empty if none is.
func (p Profile) String() string { return p.Describe(false) }

// Describe is String for a link that carries a stream, or else datagrams.
func (p Profile) Describe(datagrams bool) string {
	var parts []string
	if p.Delay > 0 {
		parts = append(parts, fmt.Sprintf("delay %s each way", p.Delay))
	}
	if p.Jitter > 0 {
		parts = append(parts, fmt.Sprintf("jitter %s", p.Jitter))
	}
	if p.Bandwidth > 0 {
		parts = append(parts, fmt.Sprintf("%d kbit/s", p.Bandwidth))
	}
	if p.Stall > 0 {
		parts = append(parts, fmt.Sprintf("%g%% of writes stall for %s", p.Stall, p.StallTime))
	}
	if p.Drop > 0 && datagrams {
		parts = append(parts, fmt.Sprintf("%g%% of datagrams are lost", p.Drop))
	} else if p.Drop > 0 {
		parts = append(parts, fmt.Sprintf("%g%% of writes drop the connection", p.Drop))
	}
	return strings.Join(parts, ", ")
}
