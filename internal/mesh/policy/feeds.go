package policy

import (
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// FeedRoot is the first level of every feed's topic, $feed/NODE/NAME.
const FeedRoot = "$feed"

// IsFeed reports whether a name or filter lies under FeedRoot.
func IsFeed(s string) bool { return s == FeedRoot || strings.HasPrefix(s, FeedRoot+"/") }

// FeedFilter turns a filter on feeds, or on their records, into one of three levels that matches the feeds' own
// topics: both $feed/n1/# and $feed/n1/+/7 become $feed/n1/+. ok is false if it matches no feed.
func FeedFilter(filter string) (feeds string, ok bool) {
	levels := strings.SplitN(filter, "/", 6)
	if last := len(levels) - 1; levels[last] == "#" {
		levels = levels[:last]
		for len(levels) < 3 {
			levels = append(levels, "+")
		}
	}
	if len(levels) < 3 || len(levels) > 4 || levels[0] != FeedRoot || levels[1] == "" || levels[2] == "" {
		return "", false
	}
	return strings.Join(levels[:3], "/"), true
}

// Readers are the other members to whom these rules export a feed, sorted. Everyone stands alone.
func (r Rules) Readers(feed string) []string {
	covers := func(filter string) bool { return topic.Matches(ruleFilter(filter), feed) }
	if slices.ContainsFunc(r.Local, covers) {
		return nil
	}
	var readers []string
	for _, rule := range r.Export {
		if slices.ContainsFunc(rule.Topics, covers) {
			readers = append(readers, rule.Members...)
		}
	}
	if slices.Contains(readers, Everyone) {
		return []string{Everyone}
	}
	slices.Sort(readers)
	return slices.Compact(readers)
}

// ruleFilter is the form in which a rule's filter is matched.
func ruleFilter(filter string) string {
	if feeds, ok := FeedFilter(filter); ok {
		return feeds
	}
	return filter
}
