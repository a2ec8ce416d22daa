//go:build interop

package test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/test/harness"
)

// askRDFLib prints the rows of each query as JSON, once it has found the three formats to hold the same graph.
const askRDFLib = `
import json, sys, rdflib
turtle, jsonld, nquads, *queries = sys.argv[1:]
def load(path, format):
    graph = rdflib.ConjunctiveGraph()
    graph.parse(path, format=format)
    return graph
graph = load(turtle, "turtle")
for other in load(jsonld, "json-ld"), load(nquads, "nquads"):
    assert set(other.triples((None, None, None))) == set(graph.triples((None, None, None)))
print(json.dumps([sorted(" ".join(map(str, row)) for row in graph.query(q)) for q in queries]))
`

func TestInteropSPARQLAgreesWithTheAuditCommands(t *testing.T) {
	t.Parallel()
	n := wardDay(t)
	args := []string{"-c", askRDFLib}
	for _, format := range []string{"turtle", "jsonld", "nquads"} {
		path := n.WriteFile("trail."+format, n.Run("audit", "export", "--format", format).Expect(t, 0).Stdout)
		if args = append(args, path); format != "jsonld" {
			harness.Finish(t, harness.Program(t, "rapper", "--count", "--input", format, path)).Expect(t, 0, "Parsing returned")
		}
	}
	manual, err := os.ReadFile("../docs/provenance.md")
	assert.NoError(t, err)
	blocks := regexp.MustCompile("(?s)```sparql\n(.*?)```").FindAllStringSubmatch(string(manual), -1)
	for _, block := range blocks[1:] { // The first holds the prefixes.
		args = append(args, blocks[0][1]+block[1])
	}
	got := fromJSON[[][]string](t, []byte(harness.Finish(t, harness.Program(t, "/usr/bin/python3", args...)).Expect(t, 0).Stdout))

	var who, breaches, undelivered, denied, dropouts []string
	for _, row := range askAudit[query.Tally](t, n, "who", "patients/#") {
		who = append(who, fmt.Sprintf("%s %s %d", row.Client, row.User, row.Count))
	}
	for _, b := range askAudit[query.Breach](t, n, "check", "--policy", n.WriteFile("policy.yaml", wardPolicy)) {
		for _, to := range b.Recipients {
			breaches = append(breaches, b.Message+" "+to.Client)
		}
	}
	for _, r := range askAudit[trail.Record](t, n, "undelivered") {
		undelivered = append(undelivered, r.Message+" "+r.Topic)
	}
	for _, row := range askAudit[query.Tally](t, n, "denied") {
		denied = append(denied, fmt.Sprintf("%s %s %s %d", row.Client, row.Action, row.Reason, row.Count))
	}
	for _, row := range askAudit[query.Tally](t, n, "dropouts") {
		dropouts = append(dropouts, fmt.Sprintf("%s %d", row.Client, row.Count))
	}
	for i, want := range [][]string{who, breaches, undelivered, denied, dropouts} {
		if slices.Sort(want); len(want) == 0 || !slices.Equal(got[i], want) {
			t.Errorf("query %d:\n%s\nthe command:\n%s", i+1, strings.Join(got[i], "\n"), strings.Join(want, "\n"))
		}
	}
}
