//go:build interop

package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestInteropPromtoolAcceptsTheAlertsTheDashboardAndTheMetrics(t *testing.T) {
	t.Parallel()
	harness.Finish(t, harness.Program(t, "promtool", "check", "rules", alertsFile)).Expect(t, 0, "SUCCESS")
	harness.Finish(t, harness.Program(t, "promtool", "test", "rules", "testdata/alerts.yaml")).Expect(t, 0, "SUCCESS")

	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, query := range dashboardQueries(t) {
		rules += fmt.Sprintf("  - {record: panel%d, expr: %q}\n", i, strings.ReplaceAll(query, "$__rate_interval", "1m"))
	}
	path := filepath.Join(t.TempDir(), "dashboard.yaml")
	assert.NoError(t, os.WriteFile(path, []byte(rules), 0o600))
	harness.Finish(t, harness.Program(t, "promtool", "check", "rules", path)).Expect(t, 0, "SUCCESS")

	for _, page := range []string{busyNodesMetrics(t), connectedNodesMetrics(t)} {
		var own strings.Builder
		for line := range strings.Lines(page) {
			if strings.Contains(line, "waybill_") {
				own.WriteString(line)
			}
		}
		lint := harness.Program(t, "promtool", "check", "metrics")
		lint.Stdin = strings.NewReader(own.String())
		harness.Finish(t, lint).Expect(t, 0)
	}
}
