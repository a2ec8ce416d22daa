package match

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

func randomTopic(r *rand.Rand, levels ...string) string {
	parts := make([]string, 1+r.IntN(4))
	for i := range parts {
		parts[i] = levels[r.IntN(len(levels))]
	}
	return strings.Join(parts, "/")
}

func TestTreeAgreesWithAScan(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var tree Tree[string]
	var filters []string
	matches := 0
	for range 20_000 {
		filter := randomTopic(r, "a", "b", "", "$x", "+", "+", "#")
		if topic.CheckFilter(filter) != nil {
			continue
		}
		if i := slices.Index(filters, filter); i >= 0 {
			tree.Delete(filter)
			filters = slices.Delete(filters, i, i+1)
		} else {
			tree.Delete(filter) // Absent: nothing may change.
			*tree.Ensure(filter) = filter
			filters = append(filters, filter)
		}
		name := randomTopic(r, "a", "b", "", "$x")
		var got, want []string
		for _, v := range tree.Match(name, nil) {
			got = append(got, *v)
		}
		for _, f := range filters {
			if topic.Matches(f, name) {
				want = append(want, f)
			}
		}
		slices.Sort(got)
		slices.Sort(want)
		if !slices.Equal(got, want) || tree.Len() != len(filters) {
			t.Fatalf("%q matched %q, want %q", name, got, want)
		}
		matches += len(got)
	}
	if matches == 0 {
		t.Fatal("nothing ever matched")
	}
	for _, f := range filters {
		tree.Delete(f)
	}
	if tree.Len() != 0 || len(tree.root.named) != 0 || tree.root.plus != nil {
		t.Fatalf("an emptied tree still has nodes: %+v", tree.root)
	}
}
