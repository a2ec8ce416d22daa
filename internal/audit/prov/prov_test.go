package prov

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/piprate/json-gold/ld"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/audit/trail"
)

const hostile = "a\"b> .\n<x> <y> \\ \x1b[2J\u202e\r\té"

func render(t *testing.T, format Format, records ...trail.Record) string {
	t.Helper()
	var out bytes.Buffer
	w := NewWriter(&out, format, "net")
	w.Plans()
	for i := range records {
		assert.NoError(t, w.Trace(&records[i]))
	}
	assert.NoError(t, w.Close())
	return out.String()
}

// everything has a record of each action, with every field set.
func everything() (all []trail.Record) {
	for i, action := range trail.Actions() {
		r := trail.Record{
			Seq: uint64(i + 1), Time: time.Unix(1, 0).UTC(), Node: "n1", Action: action, Reason: "forbidden", Detail: hostile,
			Client: hostile, User: hostile, QoS: 1, Listener: "mqtt", Address: "[::1]:5", Count: 2,
		}
		if action.Carries() || action == trail.Delivery {
			r.Topic, r.Message, r.Digest, r.Origin, r.Retain = hostile, "01", "02", "m2/n2", true
			r.Recipients = []trail.Recipient{{Node: "n1", Client: hostile, Sent: true}, {Group: hostile, Reason: "expired"}}
			r.Hops = []trail.Hop{{Node: "n2", Outcome: trail.Forwarded}}
		}
		all = append(all, r)
	}
	return all
}

func statementsOf(dataset *ld.RDFDataset) (all []string) {
	for _, q := range dataset.GetQuads("@default") {
		all = append(all, q.Subject.GetValue()+" "+q.Predicate.GetValue()+" "+q.Object.GetValue())
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func fromJSONLD(t *testing.T, text string) []string {
	t.Helper()
	document, err := ld.DocumentFromReader(strings.NewReader(text))
	assert.NoError(t, err)
	parsed, err := ld.NewJsonLdProcessor().ToRDF(document, ld.NewJsonLdOptions(""))
	assert.NoError(t, err)
	dataset, ok := parsed.(*ld.RDFDataset)
	if !ok {
		t.Fatalf("the parser gave a %T", parsed)
	}
	return statementsOf(dataset)
}

func TestHostileTextStaysText(t *testing.T) {
	for _, format := range []Format{Turtle, JSONLD, NQuads} {
		if text := render(t, format, everything()...); strings.ContainsAny(text, "\x1b\r\t\u202e") || strings.Contains(text, "\n<x>") {
			t.Errorf("%s has the text as it came", format)
		}
	}
	statements := fromJSONLD(t, render(t, JSONLD, everything()...))
	if want := "urn:waybill:trail:net:n1:5:topic http://www.w3.org/ns/prov#value " + hostile; !slices.Contains(statements, want) {
		t.Errorf("the topic was changed")
	}
	quads, err := ld.ParseNQuads(render(t, NQuads, everything()...))
	assert.NoError(t, err)
	if got := statementsOf(quads); len(got) != len(statements) {
		t.Errorf("N-Quads has %d statements, and JSON-LD %d", len(got), len(statements))
	}
}

func TestEveryTermOfOursIsDefined(t *testing.T) {
	plans := render(t, NQuads)
	for _, term := range regexp.MustCompile(`<urn:waybill:(vocab|plan):[^>]+>`).FindAllString(render(t, NQuads, everything()...), -1) {
		if !strings.Contains("\n"+plans, "\n"+term) {
			t.Fatalf("%s is used but not defined", term)
		}
	}
}

// The second figure of "Towards Transparency of IoT Message Brokers".
func TestAReadingFromOneDeviceToAnother(t *testing.T) {
	statements := fromJSONLD(t, render(t, JSONLD, trail.Record{
		Seq: 1, Node: "Broker", Action: trail.Publish, Outcome: trail.Done, Client: "Device1", Topic: "/temp", Message: "01",
		Recipients: []trail.Recipient{{Node: "Broker", Client: "Device2", Outcome: trail.Sent, Sent: true}},
	}))
	short := []string{"the:", "urn:waybill:trail:net:Broker:1", "device:", "urn:waybill:client:net:Broker::"}
	for _, p := range prefixes() {
		short = append(short, p[0]+":", p[1])
	}
	for _, want := range []string{
		"plan:publish rdf:type p-plan:Plan",
		"plan:publish-trigger rdf:type m-plan:PublishCP",
		"plan:publish-trigger m-plan:triggers plan:publish-step",
		"plan:publish-trigger m-plan:packetAtt plan:publish-topic",
		"plan:publish-topic rdf:type m-plan:TopicName",
		"plan:publish-message rdf:type m-plan:Message",
		"plan:publish-step rdf:type m-plan:Publish",
		"plan:publish-step m-plan:hasActionResult plan:publish-result",
		"plan:publish-result m-plan:resultAtt plan:publish-target",
		"plan:publish-target rdf:type m-plan:AffectedAgents",
		"the: p-plan:correspondsToStep plan:publish-step",
		"the: prov:wasAssociatedWith urn:waybill:node:net:Broker",
		"the: prov:used the::topic",
		"the::topic p-plan:correspondsToVariable plan:publish-topic",
		"the::topic prov:value /temp",
		"the::sender prov:value device:Device1",
		"the::target prov:wasGeneratedBy the:",
		"the::target prov:hadMember device:Device2",
		"the::state prov:value completed",
	} {
		if !slices.Contains(statements, strings.NewReplacer(short...).Replace(want)) {
			t.Errorf("missing: %s", want)
		}
	}
}
