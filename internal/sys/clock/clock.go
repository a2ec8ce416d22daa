// Package clock keeps node time: the time by which a node measures every interval, also across restarts.
//
// Node time equals the system clock until that jumps. It does not follow a jump, so nothing expires because the clock
// was set, and what is stored while the clock is wrong is still right afterwards. From then on the two differ by an
// offset. A date is a time of the system clock. People and other nodes are given dates, never node time.
//
// Within one boot of the machine, the kernel's uptime measures how long the node was stopped. After a reboot only the
// system clock can say, and it is believed up to MaxDowntime.
//
// The stored form is the JSON of the type state.
package clock

import (
	"cmp"
	"encoding/json"
	"log/slog"
	"sync/atomic"
	"time"
)

const (
	// MaxDowntime is the longest stop that is counted on the word of the system clock alone.
	MaxDowntime = 14 * 24 * time.Hour
	// Tolerance is the largest step of the system clock that node time follows.
	Tolerance = 5 * time.Second
	// settlingTime is how long after a reboot a step of the clock may still correct the downtime. A machine without
	// a battery clock learns the time only once its network is up.
	settlingTime = 15 * time.Minute
	// doubtTime is how long after a jump the clock's earlier setting may still be the right one.
	doubtTime = 24 * time.Hour
)

// Reading is what the machine says about the time.
type Reading struct {
	Date   time.Time
	Boot   string        // the same for all readings whose Uptime can be compared
	Uptime time.Duration // is not changed by setting the clock
}

// Options configure Open.
type Options struct {
	Saved     []byte    // from Save in the last run, or nil
	LastWrite time.Time // if nothing was saved: the date at which the node's data last changed, or zero
	// Resume, unless it is zero, is the present node time as another replica has told it. The system clock of another
	// machine may be set differently, so it cannot say how long ago Saved was.
	Resume time.Time
	Log    *slog.Logger
	Read   func() Reading // nil asks the machine
}

// state is the clock at one reading. It is never changed once it is published.
type state struct {
	Time   time.Time     `json:"time"`   // node time
	Offset time.Duration `json:"offset"` // node time minus the date
	Boot   string        `json:"boot"`
	Uptime time.Duration `json:"uptime"`

	// These describe the last jump until DoubtEnds, and are zero afterwards.
	DoubtEnds    time.Time     `json:"doubt_ends,omitzero"`
	OffsetBefore time.Duration `json:"offset_before,omitzero"`
	Proven       bool          `json:"proven,omitzero"` // a long stop cannot explain it

	taken time.Time // has the process's monotonic clock
}

// Clock keeps node time. A nil Clock follows the system clock. Only one goroutine may call Check; the other methods
// are safe for concurrent use.
type Clock struct {
	read  func() Reading
	log   *slog.Logger
	state atomic.Pointer[state]

	// While a downtime that could not be measured may be corrected: the state before it, and the uptime after it.
	stopped   *state
	startedAt time.Duration
}

// Open goes on from the last run. An error means that Saved is damaged.
func Open(opt Options) (*Clock, error) {
	c := &Clock{read: opt.Read, log: cmp.Or(opt.Log, slog.New(slog.DiscardHandler))}
	if c.read == nil {
		c.read = systemReader()
	}
	r := c.read()
	last := &state{Time: cmp.Or(opt.LastWrite, r.Date).Round(0)}
	if opt.Saved != nil {
		if err := json.Unmarshal(opt.Saved, last); err != nil {
			return nil, err
		}
	}
	if last.Boot == r.Boot && last.Uptime <= r.Uptime {
		c.advance(last, r, r.Uptime-last.Uptime, true)
		return c, nil
	}
	if !opt.Resume.IsZero() {
		c.advance(last, r, max(opt.Resume.Sub(last.Time), 0), true)
		return c, nil
	}
	if opt.Saved != nil {
		c.stopped, c.startedAt = last, r.Uptime
	}
	downtime := last.apparentAge(r)
	if downtime >= 0 && downtime <= MaxDowntime {
		c.advance(last, r, downtime, false)
	} else {
		c.advance(last, r, 0, downtime < 0)
	}
	return c, nil
}

// apparentAge is how long ago the state was current, according to the system clock.
func (s *state) apparentAge(r Reading) time.Duration { return r.Date.Add(s.Offset).Sub(s.Time) }

// Check reads the machine's clocks, and reports whether the system clock has jumped. Call it about once a second.
func (c *Clock) Check() (jumped bool) {
	last, r := c.state.Load(), c.read()
	elapsed := r.Uptime - last.Uptime
	jumped = (last.apparentAge(r) - elapsed).Abs() > Tolerance
	if jumped && c.correctsDowntime(r, last.Time.Add(elapsed)) {
		c.log.Info("the system clock was set soon after a reboot; the time for which the node was stopped counts by the new setting")
		last, elapsed = c.stopped, c.stopped.apparentAge(r)
	}
	c.advance(last, r, elapsed, true)
	return jumped
}

// correctsDowntime reports whether the reading gives a believable downtime that does not take node time back.
func (c *Clock) correctsDowntime(r Reading, now time.Time) bool {
	if c.stopped == nil || r.Uptime-c.startedAt > settlingTime {
		return false
	}
	return c.stopped.apparentAge(r) <= MaxDowntime && r.Date.Add(c.stopped.Offset).After(now.Add(-Tolerance))
}

// advance publishes the state that is elapsed later than last. Whatever else the date has moved by is a jump.
func (c *Clock) advance(last *state, r Reading, elapsed time.Duration, proven bool) {
	next := *last
	next.Boot, next.Uptime, next.taken = r.Boot, r.Uptime, time.Now()
	if jump := last.apparentAge(r) - elapsed; jump.Abs() > Tolerance {
		now := last.Time.Add(elapsed)
		if !now.Before(last.DoubtEnds) {
			next.OffsetBefore = last.Offset
		}
		next.Offset, next.DoubtEnds, next.Proven = now.Sub(r.Date), now.Add(doubtTime), proven
		if (next.Offset - next.OffsetBefore).Abs() <= Tolerance {
			next.Offset = next.OffsetBefore
		}
		c.logJump(&next, r, jump)
	}
	next.Time = r.Date.Add(next.Offset).Round(0).UTC()
	if next.Offset == next.OffsetBefore || !next.Time.Before(next.DoubtEnds) {
		next.DoubtEnds, next.OffsetBefore, next.Proven = time.Time{}, 0, false
	}
	c.state.Store(&next)
}

func (c *Clock) logJump(next *state, r Reading, jump time.Duration) {
	details := []any{"by", jump.Round(time.Second).String(), "clock", r.Date.UTC().Format(time.RFC3339)}
	switch {
	case next.Offset == next.OffsetBefore:
		c.log.Info("the system clock is back at its earlier setting", details...)
	case next.Proven:
		c.log.Warn("the system clock has jumped; nothing expires because of it, but check that the clock is right", details...)
	default:
		c.log.Warn("the system clock has jumped, or the node was stopped for over 14 days; "+
			"that time does not count towards any expiry, but check that the clock is right", details...)
	}
}

// Save returns what the next run needs as Options.Saved.
func (c *Clock) Save() []byte {
	saved, _ := json.Marshal(c.state.Load()) // Only a year above 9999 fails, and no kernel's clock reaches one.
	return saved
}

// Now is the node time.
func (c *Clock) Now() time.Time { return c.At(time.Now()) }

// At is the node time at a moment that time.Now has just returned.
func (c *Clock) At(moment time.Time) time.Time {
	if c == nil {
		return moment
	}
	s := c.state.Load()
	return s.Time.Add(moment.Sub(s.taken))
}

// Date converts a node time to a date, by the clock's present setting.
func (c *Clock) Date(t time.Time) time.Time {
	if c == nil {
		return t
	}
	return t.Add(-c.state.Load().Offset)
}

// StableDate is the present date, but by the clock's earlier setting for a day after a jump. It is for stamps that
// order values, where one from the future would outrank all others for as long as it is ahead.
func (c *Clock) StableDate() time.Time {
	now := c.Now()
	if c == nil {
		return now
	}
	if s := c.state.Load(); !s.DoubtEnds.IsZero() {
		return now.Add(-s.OffsetBefore)
	}
	return c.Date(now)
}

// ExportDeadline converts a deadline in node time to a date for other nodes. For a day after a proven jump, it is the
// later of the dates by the two settings.
func (c *Clock) ExportDeadline(deadline time.Time) time.Time {
	if c == nil {
		return deadline
	}
	s := c.state.Load()
	if s.Proven {
		return deadline.Add(-min(s.Offset, s.OffsetBefore))
	}
	return deadline.Add(-s.Offset)
}

// ImportDeadline converts a date from another node to a deadline in node time. For a day after a proven jump, it has
// passed only if it has by both settings.
func (c *Clock) ImportDeadline(date time.Time) time.Time {
	if c == nil {
		return date
	}
	s := c.state.Load()
	if !s.Proven {
		return date.Add(s.Offset)
	}
	if earlier := date.Add(min(s.Offset, s.OffsetBefore)); earlier.After(c.Now()) {
		return earlier
	}
	return date.Add(max(s.Offset, s.OffsetBefore))
}
