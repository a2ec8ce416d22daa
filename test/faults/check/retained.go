package check

import (
	"maps"
	"slices"
	"time"
)

// stampResolution is how far apart two publishes must be for their stamps to show which came first.
const stampResolution = 2 * time.Millisecond

// checkRetained takes every retained topic to be shared by all nodes. One that was set by a message that a restore
// has undone may differ between nodes until it is set again.
func (c *checker) checkRetained() {
	writes := map[string][]*Message{}
	for i := range c.Messages {
		if m := &c.Messages[i]; m.Retain {
			writes[m.Topic] = append(writes[m.Topic], m)
		}
	}
	for _, n := range c.Nodes {
		for name, id := range n.Retained {
			if !slices.ContainsFunc(writes[name], func(m *Message) bool { return m.ID == id && !m.Deletes }) {
				c.breach(NoInvention, "%s retains %q on %s", n.Name, id, name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(writes)) {
		latest, mayBeEmpty := latestOf(writes[name])
		if slices.ContainsFunc(latest, c.undone) {
			c.Counts.RetainedInGaps++
			continue
		}
		c.Counts.RetainedTopics++
		held := c.Nodes[0].Retained[name]
		for _, n := range c.Nodes {
			if n.Retained[name] != held {
				c.breach(Retained, "on %s, %s retains %q and %s %q", name, c.Nodes[0].Name, held, n.Name, n.Retained[name])
			}
		}
		if held == "" && !mayBeEmpty || held != "" && !slices.ContainsFunc(latest, func(m *Message) bool { return m.ID == held }) {
			c.breach(Retained, "%s retains %q in place of %s", c.Nodes[0].Name, held, latest[0])
		}
	}
}

// latestOf returns the writes that no acknowledged one has clearly followed.
func latestOf(writes []*Message) (latest []*Message, mayBeEmpty bool) {
	var lastSent time.Time
	for _, m := range writes {
		if !m.Acked.IsZero() && m.Sent.After(lastSent) {
			lastSent = m.Sent
		}
	}
	mayBeEmpty = lastSent.IsZero()
	for _, m := range writes {
		if m.Acked.IsZero() || m.Acked.Add(stampResolution).After(lastSent) {
			latest, mayBeEmpty = append(latest, m), mayBeEmpty || m.Deletes
		}
	}
	return latest, mayBeEmpty
}
