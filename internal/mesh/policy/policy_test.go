package policy

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

func rule(member, prefix string, topics ...string) Rule {
	return Rule{Topics: topics, Members: []string{member}, Prefix: prefix}
}

func TestWhatLeaves(t *testing.T) {
	rules := Rules{
		Export: []Rule{rule("acme", "", "dock/#", "$feed/n1/scale/#"), rule("*", "", "weather")},
		Local:  []string{"dock/plc/#", "$feed/n1/debug"},
	}
	for _, c := range []struct {
		member, name string
		want         bool
	}{
		{"acme", "dock/1", true}, {"acme", "weather", true}, {"acme", "yard/1", false}, {"acme", "dock/plc/1", false},
		{"zenith", "dock/1", false}, {"zenith", "weather", true},
		{"acme", "$feed/n1/scale", true}, {"acme", "$feed/n1/other", false}, {"zenith", "$feed/n1/scale", false},
		{"us", "yard/1", true}, {"us", "dock/plc/1", false}, {"us", "$SYS/x", false}, {"us", "$other", false},
		{"us", "$feed/n1/other", true}, {"us", "$feed/n1/debug", false},
	} {
		if got := rules.Terms("us", c.member).Sends(c.name); got != c.want {
			t.Errorf("Sends(%s) to %s = %v", c.name, c.member, got)
		}
	}
	if got := rules.Readers("$feed/n1/scale"); !slices.Equal(got, []string{"acme"}) {
		t.Errorf("readers = %q", got)
	}
	if (Rules{Export: []Rule{rule("*", "", "#")}}).Terms("us", "acme").Sends("$feed/n1/scale") {
		t.Error("# exports a feed")
	}
}

func TestWhatEnters(t *testing.T) {
	terms := Rules{Import: []Rule{rule("acme", "acme", "dock/#", "$feed/#"), rule("*", "", "+/1")}}.Terms("us", "acme")
	for name, want := range map[string]string{
		"dock/1": "acme/dock/1", "yard/1": "yard/1", "yard/2": "", "$SYS/1": "", "$feed/n2/a": "$feed/n2/a",
	} {
		got := ""
		if prefix, ok := terms.Accepts(name); ok {
			got = prefix + name
		}
		if got != want {
			t.Errorf("%s enters as %q, want %q", name, got, want)
		}
	}
	for filter, want := range map[string][]string{
		"#": {"dock/#", "+/1"}, "acme/+/2": {"dock/2"}, "secret/2": nil, "$feed/n2/+": {"$feed/n2/+"}, "acme/$feed/#": nil,
	} {
		if got := terms.RemoteFilters(filter); !slices.Equal(got, want) {
			t.Errorf("Ask(%s) = %q, want %q", filter, got, want)
		}
	}
}

func TestBadRulesNameTheirRemedy(t *testing.T) {
	for want, err := range map[string]error{
		"needs members":   Rule{Topics: []string{"a"}}.Check(),
		"needs topics":    Rule{Members: []string{"a"}}.Check(),
		"last level":      rule("a", "", "#/a").Check(),
		"but feeds":       CheckFilter("$SYS/#"),
		"matches no feed": rule("a", "", "$feed/n1").Check(),
		"starts with $":   rule("a", "$asset/", "x").Check(),
		"the wildcards":   rule("a", "+/", "x").Check(),
		"by itself":       rule("a, b", "", "x").Check(),
		"join them":       Rules{Import: []Rule{{Topics: make([]string, MaxImports+1)}}}.CheckSize(),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func levels(choices ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(choices), 1, 3), func(l []string) string { return strings.Join(l, "/") })
}

// What we ask for must bring every message that a subscription would get, and nothing that we do not import.
func TestAskAndTakesAgreeWithAScan(t *testing.T) {
	filters := levels("a", "b", "+", "#").Filter(func(f string) bool { return topic.CheckFilter(f) == nil })
	rapid.Check(t, func(t *rapid.T) {
		var rules Rules
		for _, filter := range rapid.SliceOfN(filters, 0, 3).Draw(t, "imports") {
			rules.Import = append(rules.Import, rule("acme", rapid.SampledFrom([]string{"", "a/", "a/b/"}).Draw(t, "prefix"), filter))
		}
		terms, filter := rules.Terms("us", "acme"), filters.Draw(t, "filter")
		for _, name := range rapid.SliceOfN(levels("a", "b"), 10, 10).Draw(t, "names") {
			first := slices.IndexFunc(rules.Import, func(r Rule) bool { return topic.Matches(r.Topics[0], name) })
			prefix, taken := terms.Accepts(name)
			if taken != (first >= 0) || taken && prefix != rules.Import[first].Prefix {
				t.Fatalf("Takes(%s) = %q, %v; the first import to match is %d", name, prefix, taken, first)
			}
			remote := slices.ContainsFunc(terms.RemoteFilters(filter), func(f string) bool { return topic.Matches(f, name) })
			if remote && !taken || !remote && taken && topic.Matches(filter, prefix+name) {
				t.Fatalf("%s: asked %v, taken %v", name, remote, taken)
			}
		}
	})
}
