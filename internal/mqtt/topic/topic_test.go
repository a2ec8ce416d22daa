package topic

import (
	"strings"
	"testing"
)

func TestMatchesTheStandardsExamples(t *testing.T) {
	for _, c := range []struct {
		filter, name string
		want         bool
	}{
		{"sport/tennis/player1/#", "sport/tennis/player1", true},
		{"sport/tennis/player1/#", "sport/tennis/player1/score/wimbledon", true},
		{"sport/#", "sport", true},
		{"sport/tennis/+", "sport/tennis/player1/ranking", false},
		{"sport/+", "sport", false},
		{"sport/+", "sport/", true},
		{"+/+", "/finance", true},
		{"/+", "/finance", true},
		{"+", "/finance", false},
		{"#", "$SYS/broker", false},
		{"+/monitor/Clients", "$SYS/monitor/Clients", false},
		{"$SYS/#", "$SYS/monitor", true},
		{"a/+", "a/$b", true},
		{"a//b", "a//b", true},
		{"A", "a", false},
	} {
		if got := Matches(c.filter, c.name); got != c.want {
			t.Errorf("Matches(%q, %q) = %v", c.filter, c.name, got)
		}
	}
}

func TestChecks(t *testing.T) {
	for _, filter := range []string{"", "a#", "a/#/b", "#/", "a+", "+a/b", "a\x00", "\xff", strings.Repeat("a", MaxLength+1)} {
		if CheckFilter(filter) == nil {
			t.Errorf("filter %.20q was accepted", filter)
		}
	}
	for _, name := range []string{"", "a/+", "#", "a\x00"} {
		if CheckName(name) == nil {
			t.Errorf("name %q was accepted", name)
		}
	}
	for _, name := range []string{"/", "a//b", " ", "ü/✓", strings.Repeat("0/", 40)} {
		if CheckName(name) != nil || CheckFilter(name) != nil {
			t.Errorf("%q was refused", name)
		}
	}
}

// all lists every valid join of up to depth of these levels.
func all(depth int, check func(string) error, levels ...string) (valid []string) {
	for joins := levels; depth > 0; depth-- {
		var longer []string
		for _, s := range joins {
			if check(s) == nil {
				valid = append(valid, s)
			}
			for _, level := range levels {
				longer = append(longer, s+"/"+level)
			}
		}
		joins = longer
	}
	return valid
}

func TestCoversAndIntersectAgreeWithMatches(t *testing.T) {
	filters := all(3, CheckFilter, "a", "$s", "+", "#")
	names := all(4, CheckName, "a", "$s", "other")
	for _, a := range filters {
		for _, b := range filters {
			both, overlap := Intersect(a, b)
			covers, shared := true, false
			for _, name := range names {
				inA, inB := Matches(a, name), Matches(b, name)
				covers, shared = covers && (inA || !inB), shared || inA && inB
				if overlap && Matches(both, name) != (inA && inB) {
					t.Fatalf("Intersect(%q, %q) = %q is wrong about %q", a, b, both, name)
				}
			}
			if Covers(a, b) != covers || Overlaps(a, b) != shared {
				t.Fatalf("%q and %q: want covers %v, overlaps %v", a, b, covers, shared)
			}
		}
	}
}
