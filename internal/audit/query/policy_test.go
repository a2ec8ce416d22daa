package query

import (
	"fmt"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/audit/trail"
)

const samplePolicy = `rules:
  - name: ward
    topics: ["patients/#"]
    users: [nurse, doctor]
    members: [clinic]
  - topics: ["patients/+/notes"]
    clients: [desk]
`

func TestEveryCoveringRuleMustAllowARecipient(t *testing.T) {
	p, err := ParsePolicy([]byte("\ufeff" + strings.ReplaceAll(samplePolicy, "\n", " \r\n")))
	if err != nil {
		t.Fatal(err)
	}
	r := trail.Record{
		Recipients: []trail.Recipient{
			{Client: "desk", User: "doctor", Sent: true}, {Client: "cart", User: "nurse", Sent: true},
			{Client: "spy", Sent: true}, {Client: "away", Outcome: trail.Queued},
		},
		Hops: []trail.Hop{{Node: "clinic", Outcome: trail.Forwarded}, {Node: "ads", Outcome: trail.Forwarded}, {Node: "kept", Outcome: trail.Withheld}},
	}
	for name, want := range map[string]string{
		"weather": "", "patients/1/pulse": "spy ads [ward]", "patients/1/notes": "cart spy clinic ads [rule 2 ward]",
	} {
		var got string
		r.Topic = name
		if b := p.judge(&r, func(node string) string { return node }); b != nil {
			for _, to := range b.Recipients {
				got += to.Client + " "
			}
			for _, hop := range b.Hops {
				got += hop.Node + " "
			}
			got += fmt.Sprint(b.Rules)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestBadPoliciesSayWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		"":                                      "no rules",
		samplePolicy + "---\n" + samplePolicy:   "a second document",
		"rules: [{users: [a]}]":                 "no topics",
		"rules: [{topics: [a], user: [a]}]":     `unknown field "user"`,
		"rules: [{topics: ['a/#/b']}]":          "a/#/b",
		"rules: " + strings.Repeat("[", 100000): "nested too deeply",
		strings.Repeat("- ", 100000):            "nested too deeply",
		strings.Repeat("#", MaxPolicy+1):        "at most",
	} {
		if _, err := ParsePolicy([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: %v", text, err)
		}
	}
}

func FuzzPolicy(f *testing.F) {
	f.Add([]byte(samplePolicy))
	f.Fuzz(func(_ *testing.T, text []byte) {
		if p, err := ParsePolicy(text); err == nil {
			p.judge(&trail.Record{Topic: "a/b"}, strings.ToLower)
		}
	})
}
