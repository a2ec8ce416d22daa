package check

// This file checks that the replicas of a node take turns.

import (
	"slices"
	"time"
)

// turn is a span throughout which a replica must have been the active one: it had accepted a connection by the start,
// and acknowledged on that connection a message that was sent at the end.
type turn struct {
	replica    string
	start, end time.Time
}

func (c *checker) checkProbes() {
	probes := slices.SortedFunc(slices.Values(c.Probes), func(a, b Probe) int { return a.Connected.Compare(b.Connected) })
	c.Counts.Probes = len(probes)
	var latest turn // of those that began so far, the one that ends last
	for _, p := range probes {
		if p.Replica != latest.replica && p.Connected.Before(latest.end) {
			c.breach(OneActive, "%s accepted a client at %s, and %s, which had served since %s, acknowledged a message sent at %s",
				p.Replica, p.Connected.Format(time.StampMilli), latest.replica, latest.start.Format(time.StampMilli), latest.end.Format(time.StampMilli))
		}
		if p.Sent.After(latest.end) {
			if latest.replica != "" && p.Replica != latest.replica {
				c.Counts.Takeovers++
			}
			latest = turn{p.Replica, p.Connected, p.Sent}
		}
	}
}
