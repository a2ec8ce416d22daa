package node

// This file computes the topics under $SYS/broker/load.

import (
	"fmt"
	"math"
	"time"
)

// loadWindows are the spans of the averages, in minutes.
func loadWindows() [3]float64 { return [...]float64{1, 5, 15} }

// loadAverage follows how much a counter grows in a minute, as Mosquitto does: with exponentially weighted averages.
type loadAverage struct {
	count     uint64
	perMinute [3]float64
}

// update takes the counter's value, some time after the last.
func (l *loadAverage) update(count uint64, elapsed time.Duration) {
	if elapsed <= 0 {
		return
	}
	rate := float64(count-l.count) / elapsed.Minutes()
	l.count = count
	for i, window := range loadWindows() {
		l.perMinute[i] = rate + (l.perMinute[i]-rate)*math.Exp(-elapsed.Minutes()/window)
	}
}

// publishLoads updates the averages of the counters, which are given by their topics under load/.
func (s *sysTopics) publishLoads(counters map[string]uint64) {
	now := time.Now()
	for name, count := range counters {
		load := s.loads[name]
		load.update(count, now.Sub(s.loadsUpdated))
		s.loads[name] = load
		for i, window := range loadWindows() {
			s.set(fmt.Sprintf("load/%s/%.0fmin", name, window), fmt.Sprintf("%.2f", load.perMinute[i]))
		}
	}
	s.loadsUpdated = now
}
