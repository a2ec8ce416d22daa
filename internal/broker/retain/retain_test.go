package retain

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

func TestScanAgreesWithAWalkOfEveryTopic(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	// These levels sort on both sides of '/' and of '$', and some begin with others.
	levels := []string{"a", "a!", "a0", "ab", "b", "", "!", "$s"}
	join := func(from []string) string {
		parts := make([]string, 1+r.IntN(4))
		for i := range parts {
			parts[i] = from[r.IntN(len(from))]
		}
		return strings.Join(parts, "/")
	}
	set, twin, found := InMemory(1<<30), map[string]bool{}, 0
	for range 4000 {
		if name := join(levels); name != "" {
			m := mqtt.Message{Topic: name, Payload: []byte("x")[:r.IntN(2)], Stamp: r.Uint64N(2)}
			set.Put(nil, &m, 0)
			if twin[name] = true; len(m.Payload) == 0 {
				delete(twin, name)
			}
		}
		filter := join(append([]string{"+", "+", "+", "#"}, levels...))
		if topic.CheckFilter(filter) != nil {
			continue
		}
		var got, want []string
		for name := range maps.Keys(twin) {
			if topic.Matches(filter, name) {
				want = append(want, name)
			}
		}
		slices.Sort(want)
		for from, more := "", true; more; {
			from, more = set.Scan(filter, from, 0, new(ScanItems), func(m *mqtt.Message) bool {
				if r.IntN(5) == 0 {
					return false
				}
				got = append(got, m.Topic)
				return true
			})
		}
		if count, _ := set.Size(); !slices.Equal(got, want) || count != len(twin) {
			t.Fatalf("%q: got %q, want %q", filter, got, want)
		}
		found += len(got)
	}
	if found == 0 {
		t.Fatal("nothing ever matched")
	}
}

func TestScanJumpsOverBranchesThatCannotMatch(t *testing.T) {
	set := InMemory(1 << 30)
	for i := range 10 * ScanItems {
		set.Put(nil, &mqtt.Message{Topic: fmt.Sprintf("site%d/readings/%d", i%3, i), Payload: []byte("x")}, 0)
	}
	set.Put(nil, &mqtt.Message{Topic: "site2/status", Payload: []byte("x")}, 0)
	found := 0
	if _, more := set.Scan("+/status", "", 0, new(ScanItems), func(*mqtt.Message) bool { found++; return true }); more || found != 1 {
		t.Fatalf("found %d, more %v", found, more)
	}
}
