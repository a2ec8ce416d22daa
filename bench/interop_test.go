//go:build interop

package main

import (
	"regexp"
	"strings"
	"testing"
)

// The figures of so short a run mean nothing; that each row has them shows that the loads work on a real broker.
func TestInteropEveryLoadRunsOnMosquitto(t *testing.T) {
	var out, log strings.Builder
	cmd := command()
	cmd.SetArgs(strings.Fields("broker --brokers mosquitto --cores 1 --runs 1 --duration 300ms"))
	cmd.SetOut(&out)
	cmd.SetErr(&log)
	if err := cmd.ExecuteContext(t.Context()); err != nil {
		t.Fatalf("%v\n%s", err, &log)
	}
	figures := regexp.MustCompile(`(?m)^\|[^|]+\| [\d,.]+( µs| ms| KB)? +\|`)
	if len(figures.FindAllString(out.String(), -1)) != 18 {
		t.Errorf("want 18 figures, got\n%s%s", &out, &log)
	}
}
