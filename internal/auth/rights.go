package auth

// This file answers what one client may do. CanRead runs for every delivery, and allocates nothing.

import (
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// locationTopic is where any client may say where it is.
const locationTopic = "$geo/location"

// scannedFilters is how many filters are quicker to scan than to look up.
const scannedFilters = 8

// filters is a set of topic filters.
type filters struct {
	scanned []filter
	exact   map[string]bool // those without wildcards, once scanned is long
}

type filter struct {
	text    string
	literal int // the length of the start that every matching topic shares
}

func (f *filters) add(text string) {
	literal := len(text)
	if wildcard := strings.IndexAny(text, "+#"); wildcard >= 0 {
		literal = max(wildcard-1, 0)
	} else if len(f.scanned) >= scannedFilters {
		if f.exact == nil {
			f.exact = map[string]bool{}
		}
		f.exact[text] = true
		return
	}
	f.scanned = append(f.scanned, filter{text, literal})
}

// cover reports whether one of the filters matches a topic, or all that a filter matches.
func (f *filters) cover(name string) bool {
	for _, candidate := range f.scanned {
		if strings.HasPrefix(name, candidate.text[:candidate.literal]) && topic.Covers(candidate.text, name) {
			return true
		}
	}
	return f.exact[name]
}

// meet reports whether open holds for the overlap of other with one of the filters.
func (f *filters) meet(other string, open func(overlap string) bool) bool {
	meets := func(text string) bool {
		overlap, ok := topic.Intersect(text, other)
		return ok && open(overlap)
	}
	if f.exact[other] && open(other) {
		return true
	}
	if strings.ContainsAny(other, "+#") {
		for text := range f.exact {
			if meets(text) {
				return true
			}
		}
	}
	return slices.ContainsFunc(f.scanned, func(candidate filter) bool { return meets(candidate.text) })
}

type ruleSet struct{ deny, read, write filters }

func (s *ruleSet) add(access Access, filter string) {
	if access == Deny {
		s.deny.add(filter)
	}
	if access == Read || access == ReadWrite {
		s.read.add(filter)
	}
	if access == Write || access == ReadWrite {
		s.write.add(filter)
	}
}

// rights tries the user's rules and then the patterns; in each, denies come first.
type rights struct {
	sets  []*ruleSet
	inbox string
}

func (a *ACL) rights(client *mqtt.Client, member string) *rights {
	r := &rights{inbox: "$inbox/" + string(mqtt.ActorOf(member, client.User))}
	if own := a.byUser[client.User]; own != nil {
		r.sets = append(r.sets, own)
	}
	if len(a.patterns) == 0 || strings.ContainsAny(client.ID, "+#/") || strings.ContainsAny(client.User, "+#/") {
		return r
	}
	expanded := &ruleSet{}
	for _, rule := range a.patterns {
		if filter, ok := expand(rule.Filter, client); ok {
			expanded.add(rule.Access, filter)
		}
	}
	r.sets = append(r.sets, expanded)
	return r
}

// expand fills in %c and %u. It fails for a name that is missing, or that would turn the pattern into a $ topic.
func expand(pattern string, client *mqtt.Client) (string, bool) {
	levels := strings.Split(pattern, "/")
	for i, level := range levels {
		switch level {
		case "%c":
			levels[i] = client.ID
		case "%u":
			levels[i] = client.User
		default:
			continue
		}
		if levels[i] == "" || i == 0 && topic.Reserved(levels[i]) {
			return "", false
		}
	}
	return strings.Join(levels, "/"), true
}

func (r *rights) CanRead(name string) bool {
	for _, set := range r.sets {
		if set.deny.cover(name) {
			return false
		}
		if set.read.cover(name) {
			return true
		}
	}
	return name == r.inbox
}

func (r *rights) CanWrite(name string) bool {
	for _, set := range r.sets {
		if set.deny.cover(name) {
			return false
		}
		if set.write.cover(name) {
			return true
		}
	}
	return name == locationTopic
}

func (r *rights) CanSubscribe(filter string) bool {
	for i, set := range r.sets {
		open := func(overlap string) bool {
			return !slices.ContainsFunc(r.sets[:i+1], func(s *ruleSet) bool { return s.deny.cover(overlap) })
		}
		if set.read.meet(filter, open) {
			return true
		}
	}
	return topic.Matches(filter, r.inbox) && r.CanRead(r.inbox)
}
