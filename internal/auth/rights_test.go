package auth

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

const siteACL = `
topic read public/#

user ada
topic #
topic deny secret/#
TOPIC	READ	$SYS/#

user Bob the Builder
topic write a topic with spaces
topic read home/Bob the Builder/private

pattern home/%u/#
pattern deny home/%u/private
pattern write %c/status
`

func rightsOf(t testing.TB, text, id, user string) *rights {
	t.Helper()
	acl, err := parseACL("acl", text)
	if err != nil {
		t.Fatal(err)
	}
	return acl.rights(&mqtt.Client{ID: id, User: user}, "acme")
}

func TestRights(t *testing.T) {
	for _, c := range []struct{ id, user, topic, want string }{
		{"c", "", "public/a", "r-"},
		{"c", "eve", "public/a", "--"}, // Rules before the first user are for anonymous clients only.
		{"c", "ada", "a/b", "rw"},
		{"c", "ada", "secret/a", "--"},
		{"c", "ada", "$SYS/broker/uptime", "r-"},
		{"c", "ada", "$asset/a/create", "--"},
		{"c", "Bob the Builder", "a topic with spaces", "-w"},
		{"c", "Bob the Builder", "home/Bob the Builder/private", "r-"}, // The user's allows come before pattern denies.
		{"c", "eve", "home/eve/a", "rw"},
		{"c", "eve", "home/eve/private", "--"},
		{"c", "", "home//a", "--"},
		{"c", "+", "home/eve/a", "--"},
		{"c", "eve/a", "home/eve/a/b", "--"},
		{"c", "", "c/status", "-w"},
		{"#", "", "c/status", "--"},
		{"$asset", "", "$asset/status", "--"},
		{"c", "eve", "$inbox/acme/eve", "r-"},
		{"c", "eve", "$inbox/acme/ada", "--"},
		{"c", "", "$inbox/acme/anonymous", "r-"},
		{"c", "eve", "$geo/location", "-w"},
	} {
		r := rightsOf(t, siteACL, c.id, c.user)
		if r.CanRead(c.topic) != (c.want[0] == 'r') || r.CanWrite(c.topic) != (c.want[1] == 'w') {
			t.Errorf("%+v: read %v, write %v", c, r.CanRead(c.topic), r.CanWrite(c.topic))
		}
	}
}

// The expected results are those of Mosquitto 2.0.11.
func TestPlaceholdersAreSubstitutedInsideALevel(t *testing.T) {
	const acl = `
pattern readwrite home/#
pattern deny home/cam-%u/#
pattern readwrite x/%c-%u/y
pattern readwrite p/%%u/y
pattern readwrite q/%x/%
user bob
topic readwrite literal/%u`
	for _, c := range []struct {
		id, user, topic string
		allowed         bool
	}{
		{"c", "bob", "home/cam-bob/x", false},
		{"c", "bob", "home/cam-bob", false},
		{"c", "bob", "home/cam-bobby/x", true},
		{"c", "", "home/cam-/x", true},
		{"c", "bob", "x/c-bob/y", true},
		{"c", "bob", "x/%c-%u/y", false},
		{"c", "", "x/c-/y", false},
		{"%u", "%c", "x/%u-%c/y", true},
		{"c", "bob", "p/%bob/y", true},
		{"c", "bob", "p/%%u/y", false},
		{"c", "bob", "q/%x/%", true},
		{"c", "bob", "literal/%u", true},
		{"c", "bob", "literal/bob", false},
	} {
		r := rightsOf(t, acl, c.id, c.user)
		if r.CanRead(c.topic) != c.allowed || r.CanWrite(c.topic) != c.allowed || r.CanSubscribe(c.topic) != c.allowed {
			t.Errorf("%+v: read %v, write %v, subscribe %v", c, r.CanRead(c.topic), r.CanWrite(c.topic), r.CanSubscribe(c.topic))
		}
	}
}

func TestADollarNameGainsNothingAndEscapesNoDeny(t *testing.T) {
	assert.Equal(t, rightsOf(t, "pattern %cet/#", "$ass", "").CanWrite("$asset/a/create"), false)
	assert.Equal(t, rightsOf(t, "pattern $x/#\npattern deny %u/#", "c", "$x").CanWrite("$x/a"), false)
}

func TestASubscriptionIsRefusedOnlyIfAllOfItIsDenied(t *testing.T) {
	r := rightsOf(t, siteACL, "c", "eve")
	for filter, want := range map[string]bool{
		"#": true, "home/+/a": true, "$inbox/+/+": true,
		"home/+/private": false, "home/ada/#": false, "c/status": false, "$inbox/acme/ada": false,
	} {
		if r.CanSubscribe(filter) != want {
			t.Errorf("%s: want %v", filter, want)
		}
	}
}

func TestBadACLs(t *testing.T) {
	for line, want := range map[string]string{
		"user": "user NAME", "topics a": "user NAME", "topic": "empty", "topic raed a": `"raed"`,
		"topic read a/#/b": "last level", "topic read a # mine": "comment", "user Jos\xe9": "UTF-8",
	} {
		if _, err := parseACL("acl", "# rules\n"+line); err == nil || !strings.HasPrefix(err.Error(), "acl:2: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestRightsAgreeWithANaiveTwin(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	literals := []string{"a", "b", "$x", "", "a-c", "xa", "%u", "d", "e", "f", "g", "h"}
	path := func(levels []string) string {
		parts := []string{pick(levels...)}
		for range random.IntN(3) {
			parts = append(parts, pick(levels...))
		}
		return cmp.Or(strings.Join(parts, "/"), "a")
	}
	filter := func(levels []string) string {
		if random.IntN(30) == 0 {
			return "#"
		}
		return path(slices.Concat(levels, []string{"+", "+"})) + pick("", "", "/#")
	}
	for range 400 {
		levels := literals[:3+random.IntN(len(literals)-2)] // Few levels give many matches, and many give wide nodes.
		client := mqtt.Client{ID: pick("c", "b", "$x", "", "a/b"), User: pick("a", "a", "$x", "")}
		text := ""
		if client.User != "" {
			text = "user " + client.User + "\n"
		}
		for range random.IntN(80) {
			text += fmt.Sprintln(pick("topic", "pattern"), pick("read", "read", "readwrite", "write", "deny"),
				filter(slices.Concat(levels, []string{"%u", "%c", "%u-%c", "x%u"})))
		}
		acl := assert.Must(parseACL("acl", text))
		r, twin := acl.rights(&client, "acme"), newNaiveRights(acl.Rules, &client)
		for range 50 {
			name, subscription := path(levels), filter(levels)
			got := [...]bool{r.CanRead(name), r.CanWrite(name), r.CanSubscribe(name), r.CanSubscribe(subscription)}
			want := [...]bool{twin.allows(name, Read), twin.allows(name, Write), twin.allows(name, Read), twin.canSubscribe(subscription)}
			if got != want {
				t.Fatalf("%+v with %q and %q: got %v, want %v, under\n%s", client, name, subscription, got, want, text)
			}
		}
	}
}

// naiveRights holds one client's rules, with the patterns expanded, and scans them for every check.
type naiveRights []Rule

func newNaiveRights(rules []Rule, client *mqtt.Client) (twin naiveRights) {
	for _, rule := range rules {
		if rule.Pattern {
			pattern := rule.Filter
			rule.Filter = strings.NewReplacer("%c", client.ID, "%u", client.User).Replace(pattern)
			if strings.ContainsAny(client.ID+client.User, "+#/") ||
				client.ID == "" && strings.Contains(pattern, "%c") || client.User == "" && strings.Contains(pattern, "%u") ||
				rule.Access != Deny && topic.Reserved(rule.Filter) && !topic.Reserved(pattern) {
				continue
			}
		}
		twin = append(twin, rule)
	}
	return twin
}

func (rules naiveRights) allows(name string, access Access) bool {
	for _, pattern := range []bool{false, true} {
		for _, wanted := range []Access{Deny, access, ReadWrite} {
			for _, rule := range rules {
				if rule.Pattern == pattern && rule.Access == wanted && topic.Matches(rule.Filter, name) {
					return wanted != Deny
				}
			}
		}
	}
	return false
}

func (rules naiveRights) canSubscribe(filter string) bool {
	return slices.ContainsFunc(rules, func(allow Rule) bool {
		overlap, ok := topic.Intersect(allow.Filter, filter)
		return ok && (allow.Access == Read || allow.Access == ReadWrite) && !slices.ContainsFunc(rules, func(deny Rule) bool {
			return deny.Access == Deny && (allow.Pattern || !deny.Pattern) && topic.Covers(deny.Filter, overlap)
		})
	})
}

func BenchmarkACLCheck(b *testing.B) {
	for _, kind := range []struct{ name, rule string }{
		{"exact", "topic site/%05d/ada/temperature"},
		{"wildcards", "topic +/%05d/+/#"},
		{"patterns", "pattern site/%05d/%%u/#"},
	} {
		for _, count := range []int{2, 200, 20_000} {
			b.Run(fmt.Sprintf("%s/rules=%d", kind.name, count), func(b *testing.B) {
				lines := []string{"user ada"}
				names := make([]string, 100)
				for i := range count {
					lines = append(lines, fmt.Sprintf(kind.rule, i))
				}
				for i := range names {
					names[i] = fmt.Sprintf("site/%05d/ada/temperature", i*count/len(names))
				}
				r := rightsOf(b, strings.Join(lines, "\n"), "c", "ada")
				for i := 0; b.Loop(); i++ {
					if !r.CanWrite(names[i%len(names)]) {
						b.Fatal("refused", names[i%len(names)])
					}
				}
			})
		}
	}
}

func TestCanReadAllocatesNothing(t *testing.T) {
	r := rightsOf(t, siteACL, "c", "Bob the Builder")
	if n := testing.AllocsPerRun(100, func() { r.CanRead("home/Bob the Builder/a/b") }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
