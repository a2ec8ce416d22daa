package retain

// This file finds the retained messages that match a filter, a few at a time.

import (
	"strings"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// ScanItems is how many topics to look at before the lock is let go.
const ScanItems = 4096

// Scan visits the messages that match a filter, in topic order from the topic from on, until visit declines one or
// it has looked at *left topics, which it counts down. If more is set, call it again with next. Start with "".
// The visit must not change the set. The message is on loan, but its bytes never change.
func (s *Set) Scan(filter, from string, now mqtt.Millis, left *int, visit func(*mqtt.Message) (taken bool)) (next string, more bool) {
	var m mqtt.Message
	for seek, ok := max(from, literalStart(filter)), true; ok && !more; {
		ok = false
		s.tree.AscendGreaterOrEqual(item{topic: seek}, func(it item) bool {
			*left--
			if *left < 0 {
				next, more = it.topic, true
				return false
			}
			if !topic.Matches(filter, it.topic) {
				seek, ok = nextCandidate(filter, it.topic)
				return false
			}
			if it.deletion || it.expired(now) {
				return true
			}
			m.Topic = it.topic
			_ = m.Decode(it.encoded) // Open has checked it, or Put has written it.
			if !visit(&m) {
				next, more = it.topic, true
			}
			return !more
		})
	}
	return next, more
}

// literalStart is what every name that matches the filter starts with.
func literalStart(filter string) string {
	if i := strings.IndexAny(filter, "+#"); i >= 0 {
		return strings.TrimSuffix(filter[:i], "/") // "a/#" matches "a" too.
	}
	return filter
}

// nextCandidate returns a name after one that does not match, such that none between them matches.
// It jumps over whole branches, so that "+/status" does not walk every topic. ok is false if no later name can match.
func nextCandidate(filter, name string) (next string, ok bool) {
	if !strings.HasPrefix(name, literalStart(filter)) {
		return "", false
	}
	if topic.Reserved(name) && !topic.Reserved(filter) {
		return "%", true // The byte after '$'.
	}
	for rest := name; ; {
		parent := name[:len(name)-len(rest)] // "" or ending in '/'
		want, filterRest, filterMore := topic.Next(filter)
		level, nameRest, nameMore := topic.Next(rest)
		switch {
		case want != "+" && rest < want:
			return parent + want, true
		case want != "+" && level != want && filterMore && rest < want+"/":
			return parent + want + "/", true
		case want != "+" && level != want:
			return afterBranch(parent)
		case !nameMore:
			return name + "\x00", true
		case !filterMore:
			return afterBranch(parent + level + "/")
		}
		filter, rest = filterRest, nameRest
	}
}

// afterBranch is the first name after all that start with a branch, which ends in '/' or is the root.
func afterBranch(branch string) (next string, ok bool) {
	if branch == "" {
		return "", false
	}
	return branch[:len(branch)-1] + "0", true // The byte after '/'.
}
