package check

// This file checks the values of which the latest wins: retained messages and entities.

import (
	"maps"
	"slices"
	"time"
)

// stampResolution is how far apart two publishes must be for their stamps to show which came first.
const stampResolution = 2 * time.Millisecond

// checkRetained takes every retained topic to be shared by all nodes.
func (c *checker) checkRetained() {
	c.Counts.RetainedTopics = c.checkLatest(Retained, func(m *Message) bool { return m.Retain }, func(n Node) map[string]string { return n.Retained })
}

// checkEntities takes every entity to be mirrored on all nodes but its own.
func (c *checker) checkEntities() {
	c.Counts.Entities = c.checkLatest(Entities, func(m *Message) bool { return m.Entity }, func(n Node) map[string]string { return n.Entities })
}

// checkLatest expects all nodes to hold the latest value of each topic, and returns how many topics it checked. One that
// was set by a message that a restore has undone may differ between nodes until it is set again.
func (c *checker) checkLatest(promise Promise, isWrite func(*Message) bool, valuesOf func(Node) map[string]string) (checked int) {
	writes := map[string][]*Message{}
	for i := range c.Messages {
		if m := &c.Messages[i]; isWrite(m) {
			writes[m.Topic] = append(writes[m.Topic], m)
		}
	}
	for _, n := range c.Nodes {
		for name, id := range valuesOf(n) {
			if !slices.ContainsFunc(writes[name], func(m *Message) bool { return m.ID == id && !m.Deletes }) {
				c.breach(NoInvention, "%s holds %q on %s", n.Name, id, name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(writes)) {
		latest, mayBeEmpty := latestOf(writes[name])
		if slices.ContainsFunc(latest, c.undone) {
			c.Counts.RetainedInGaps++
			continue
		}
		checked++
		held := valuesOf(c.Nodes[0])[name]
		for _, n := range c.Nodes {
			if other := valuesOf(n)[name]; other != held {
				c.breach(promise, "on %s, %s holds %q and %s %q", name, c.Nodes[0].Name, held, n.Name, other)
			}
		}
		if held == "" && !mayBeEmpty || held != "" && !slices.ContainsFunc(latest, func(m *Message) bool { return m.ID == held }) {
			c.breach(promise, "%s holds %q in place of %s", c.Nodes[0].Name, held, latest[0])
		}
	}
	return checked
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
