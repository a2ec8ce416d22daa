//go:build interop

package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/bench/broker"
)

// The figures of so short a run mean nothing; that each row has them shows that the loads work on a real broker.
func TestInteropEveryLoadRunsOnMosquitto(t *testing.T) {
	var out, log strings.Builder
	cmd := command()
	// It takes minutes to connect the clients of these, and other loads show that TLS and WebSocket work.
	loads := slices.DeleteFunc(broker.Suite().Loads, func(name string) bool { return strings.HasPrefix(name, "idle-") || name == "fanin-ws" })
	cmd.SetArgs(strings.Fields("broker --brokers mosquitto --cores 1 --runs 1 --duration 300ms --loads " + strings.Join(loads, ",")))
	cmd.SetOut(&out)
	cmd.SetErr(&log)
	if err := cmd.ExecuteContext(t.Context()); err != nil {
		t.Fatalf("%v\n%s", err, &log)
	}
	figures := regexp.MustCompile(`(?m)^\|[^|]+\| [\d,.]+( µs| ms| KB)? +\|`)
	if len(figures.FindAllString(out.String(), -1)) != len(loads) {
		t.Errorf("want %d figures, got\n%s%s", len(loads), &out, &log)
	}
}
