package test

// This file compares the hand-written reference with the program. internal/cli checks the generated pages.

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/web/call"
	"github.com/waybill-broker/waybill/test/harness"
)

func matchesIn(text, pattern string) [][]string {
	return regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1)
}

func TestTheReferenceListsEveryRoute(t *testing.T) {
	t.Parallel()
	placeholder := regexp.MustCompile(`\{\w+\}|[A-Z_]+`)
	unlisted := map[string]bool{"GET /mqtt": true} // It is a WebSocket, which the OpenAPI document leaves out.
	var document struct {
		Paths map[string]map[string]struct{}
	}
	harness.Start(t).Get("/openapi.json", &document)
	for path, operations := range document.Paths {
		for method := range operations {
			unlisted[strings.ToUpper(method)+" "+placeholder.ReplaceAllString(path, "*")] = true
		}
	}
	for _, match := range matchesIn(prose(t, "../docs/reference.md"), "`([A-Z|]+) (/[^`]*)`") {
		for method := range strings.SplitSeq(match[1], "|") {
			route := method + " " + placeholder.ReplaceAllString(match[2], "*")
			if !unlisted[route] {
				t.Errorf("docs/reference.md lists %s twice, or it is not served", route)
			}
			delete(unlisted, route)
		}
	}
	for route := range unlisted {
		t.Errorf("docs/reference.md lacks %s", route)
	}
}

func TestTheReferenceListsEveryProblemCode(t *testing.T) {
	t.Parallel()
	listed := map[string]bool{}
	for _, line := range matchesIn(prose(t, "../docs/reference.md"), `(?m)^- (\d{3}): (.*)$`) {
		for _, code := range matchesIn(line[2], "`(\\w+)`") {
			listed[code[1]] = true
			if status := strconv.Itoa(call.Refuse(code[1], "").Status); status != line[1] {
				t.Errorf("docs/reference.md lists %s under %s, but its status is %s", code[1], line[1], status)
			}
		}
	}
	_, source, _ := strings.Cut(string(contentOf(t, "..", "internal", "web", "call", "problem.go")), "func statusOf")
	source, _, _ = strings.Cut(source, "\n}\n")
	known := []string{"internal"}
	for _, code := range matchesIn(source, `"(\w+)"`) {
		known = append(known, code[1])
	}
	assert.DeepEqual(t, slices.Sorted(maps.Keys(listed)), slices.Sorted(slices.Values(known)))
}

// textOfFiles joins the files that match the patterns, without the tests.
func textOfFiles(t *testing.T, patterns ...string) string {
	var text strings.Builder
	for _, pattern := range patterns {
		for _, path := range assert.Must(filepath.Glob(pattern)) {
			if !strings.HasSuffix(path, "_test.go") {
				text.Write(contentOf(t, path))
			}
		}
	}
	return text.String()
}

func TestTheReferenceListsOnlyTopicsThatExist(t *testing.T) {
	t.Parallel()
	source := textOfFiles(t, "../internal/*/*.go", "../internal/*/*/*.go")
	for _, root := range matchesIn(prose(t, "../docs/reference.md"), "`(\\$\\w+)/") {
		if !strings.Contains(source, `"`+root[1]+`"`) && !strings.Contains(source, `"`+root[1]+"/") {
			t.Errorf("docs/reference.md lists topics under %s, which the program does not know", root[1])
		}
	}
}

// The names come from the source, because a node serves many metrics only once it has a peer, a link or a bridge.
func TestTheManualNamesOnlyMetricsThatExist(t *testing.T) {
	t.Parallel()
	var known []string
	for _, match := range matchesIn(textOfFiles(t, "../internal/node/*.go"), `(?:(?:gauge|counter)\((kind ?\+ ?)?"|"waybill_)(\w+)"`) {
		if match[1] == "" {
			known = append(known, match[2])
		} else {
			known = append(known, "bridge"+match[2], "webhook"+match[2])
		}
	}
	for _, match := range matchesIn(textOfFiles(t, "../docs/*.md"), `\bwaybill_([a-z][a-z_]*)`) {
		name := strings.TrimSuffix(match[1], "_bucket")
		isFamily := strings.HasSuffix(name, "_") // as in waybill_link_*
		if !slices.ContainsFunc(known, func(metric string) bool { return metric == name || isFamily && strings.HasPrefix(metric, name) }) {
			t.Errorf("the manual names the metric %s, which no node has", match[0])
		}
	}
}
