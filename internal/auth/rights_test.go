package auth

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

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
		"topic read a/#/b": "last level", "topic read a # mine": "comment",
	} {
		if _, err := parseACL("acl", "# rules\n"+line); err == nil || !strings.HasPrefix(err.Error(), "acl:2: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestRightsAgreeWithANaiveTwin(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	path := func(levels ...string) string {
		parts := []string{pick("a", "b", "$x", levels[0])}
		for range random.IntN(3) {
			parts = append(parts, pick(levels...))
		}
		return strings.Join(parts, "/")
	}
	for range 200 {
		text := "user a\n"
		for range random.IntN(60) {
			text += fmt.Sprintln(pick("topic", "topic", "pattern"), pick("read", "read", "read", "readwrite", "write", "deny"),
				path("+", "a", "b", "c", "")+pick("", "", "", "/#"))
		}
		acl, _ := parseACL("acl", text)
		r := rightsOf(t, text, "c", "a")
		for range 50 {
			name := path("a", "b", "c", "")
			read := naivelyAllows(acl.Rules, name, Read)
			if r.CanRead(name) != read || r.CanWrite(name) != naivelyAllows(acl.Rules, name, Write) ||
				r.CanSubscribe(name) != read || read && !r.CanSubscribe(name+"/#") {
				t.Fatalf("they disagree on %s under\n%s", name, text)
			}
		}
	}
}

func naivelyAllows(rules []Rule, name string, access Access) bool {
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

func TestCanReadAllocatesNothing(t *testing.T) {
	r := rightsOf(t, siteACL, "c", "Bob the Builder")
	if n := testing.AllocsPerRun(100, func() { r.CanRead("home/Bob the Builder/a/b") }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
