package test

// This file checks that the names which users' scripts, configs and dashboards rely on are never removed.

import (
	"flag"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

const (
	releasedDir       = "testdata/released"
	releasedNamesFile = releasedDir + "/names.txt"
)

var releasedBinary = flag.String("released", "", "add the names that this `binary` has to "+releasedNamesFile)

func TestEveryReleasedNameStillExists(t *testing.T) {
	t.Parallel()
	released := readReleasedNames(t)
	if len(released) == 0 {
		t.Fatalf("%s lists no names", releasedNamesFile)
	}
	s := startNameSurvey(t, assert.Must(os.Executable()))
	missing := func(kinds ...string) []string {
		return slices.DeleteFunc(slices.Clone(released), func(name string) bool {
			kind, _, _ := strings.Cut(name, " ")
			return s.found[name] || len(kinds) > 0 && !slices.Contains(kinds, kind)
		})
	}
	defer func() {
		for _, name := range missing() {
			t.Errorf("this was released, and is gone: %s", name)
		}
	}()
	assert.Eventually(t, "the released metrics and $SYS topics", func() bool {
		s.addMetricsAndTopics()
		return len(missing("metric", "topic")) == 0
	})
}

func TestRecordReleasedNames(t *testing.T) {
	if *releasedBinary == "" {
		t.Skip("it runs only with -released")
	}
	s := startNameSurvey(t, *releasedBinary)
	time.Sleep(5 * time.Second) // Nothing announces that a node has published the last of its topics and metrics.
	s.addMetricsAndTopics()
	for _, name := range readReleasedNames(t) {
		s.found[name] = true
	}
	text := strings.Join(slices.Sorted(maps.Keys(s.found)), "\n") + "\n"
	assert.NoError(t, os.WriteFile(releasedNamesFile, []byte(text), 0o644))
}

func readReleasedNames(t *testing.T) []string {
	text, err := os.ReadFile(releasedNamesFile)
	assert.NoError(t, err)
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

// nameSurvey asks a binary for its public names, as a user would. Each starts with its kind: "flag waybill serve --dir".
type nameSurvey struct {
	t      *testing.T
	binary string
	node   *harness.Node
	client *harness.Client // subscribed to $SYS/#
	found  map[string]bool
}

// startNameSurvey finds all names but those of metrics and topics, which appear over time.
func startNameSurvey(t *testing.T, binary string) *nameSurvey {
	s := &nameSurvey{t: t, binary: binary, found: map[string]bool{}}
	s.addCommand(nil)
	s.addConfigKeys()

	// The network has a second node, because some metrics describe peers.
	dir := t.TempDir()
	s.run("testnet", "--dir", dir, "--nodes", "2", "--base-port", strconv.Itoa(harness.Ports(t)))
	s.node = harness.Open(t, filepath.Join(dir, "n1"))
	s.node.Executable = binary
	s.node.Start()
	s.addRoutes()
	s.client = harness.Dial(t, s.node.MQTT, harness.Login{}).Subscribe("$SYS/#", 0)

	// The counters of refused and dropped messages appear with the first of each.
	_, err := s.client.Send(&paho.Publish{Topic: "$SYS/refused", QoS: 1})
	assert.NoError(t, err)
	harness.Dial(t, s.node.MQTT, harness.Login{ID: "away", Persistent: true}).Subscribe("dropped", 0).Close()
	return s
}

func (s *nameSurvey) add(words ...string) { s.found[strings.Join(words, " ")] = true }

func (s *nameSurvey) run(args ...string) string {
	return harness.Finish(s.t, harness.Program(s.t, s.binary, args...)).Expect(s.t, 0).Stdout
}

// addCommand adds a command, its flags and its subcommands from its help.
func (s *nameSurvey) addCommand(path []string) {
	command := strings.Join(append([]string{"waybill"}, path...), " ")
	s.add("command", command)
	_, help, _ := strings.Cut(s.run(append(slices.Clone(path), "--help")...), "Usage:\n")
	for _, match := range regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)`).FindAllStringSubmatch(help, -1) {
		s.add("flag", command, match[2])
		if shorthand := match[1]; shorthand != "" {
			s.add("flag", command, shorthand)
		}
	}
	if !strings.Contains(help, command+" [command]") {
		return
	}
	for _, match := range regexp.MustCompile(`(?m)^  ([a-z][\w-]*) +[A-Z]`).FindAllStringSubmatch(help, -1) {
		s.addCommand(append(slices.Clone(path), match[1]))
	}
}

// addConfigKeys adds the keys that the shell's completion offers, and checks that the nested keys are accepted.
func (s *nameSurvey) addConfigKeys() {
	for _, word := range strings.Fields(s.run("__complete", "serve", "--set", "")) {
		if key, ok := strings.CutSuffix(word, "="); ok {
			s.add("config", key)
		}
	}
	s.run("config", "check", "--dir", releasedDir)
}

// addRoutes reads the OpenAPI document, which TestOpenAPIDescribesEveryRoute compares with the routes that are served.
func (s *nameSurvey) addRoutes() {
	type parameter struct {
		Ref      string `json:"$ref"`
		Name, In string
		Schema   struct{ Properties map[string]any }
	}
	var document struct {
		Paths      map[string]map[string]struct{ Parameters []parameter }
		Components struct{ Parameters map[string]parameter }
	}
	s.node.Get("/openapi.json", &document)
	for path, operations := range document.Paths {
		for method, operation := range operations {
			route := strings.ToUpper(method) + " " + regexp.MustCompile(`\{\w+\}`).ReplaceAllString(path, "{}")
			s.add("route", route)
			for _, p := range operation.Parameters {
				if name, ok := strings.CutPrefix(p.Ref, "#/components/parameters/"); ok {
					p = document.Components.Parameters[name]
				}
				for name := range p.Schema.Properties { // An object stands for one parameter for each of its properties.
					s.add("parameter", route, name)
				}
				if p.In == "query" && len(p.Schema.Properties) == 0 {
					s.add("parameter", route, p.Name)
				}
			}
		}
	}
}

func (s *nameSurvey) addMetricsAndTopics() {
	s.client.Publish("dropped", "", 1)
	var metrics string
	s.node.Get("/metrics", &metrics)
	for _, match := range regexp.MustCompile(`(?m)^# TYPE (waybill_\w+ \w+)$`).FindAllStringSubmatch(metrics, -1) {
		s.add("metric", match[1])
	}
	for len(s.client.Messages) > 0 {
		s.add("topic", s.client.Next().Topic)
	}
}
