package test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// probeRow has the names that programs read from `waybill probe --json`.
type probeRow struct {
	Name            string  `json:"name"`
	QoS             int     `json:"qos"`
	Size            int     `json:"size"`
	Count           int     `json:"count"`
	MQTTBytes       float64 `json:"mqtt_bytes"`
	Packets         float64 `json:"packets"`
	SocketBytes     float64 `json:"socket_bytes"`
	ConnectBytes    int     `json:"connect_bytes"`
	Segments        float64 `json:"tcp_segments"`
	Retransmissions int     `json:"tcp_retransmissions"`
	Lost            int     `json:"lost"`
	Repeated        int     `json:"repeated"`
}

type probeReport struct {
	Results  []probeRow `json:"results"`
	Remedies []probeRow `json:"remedies"`
	Notes    []string   `json:"notes"`
	Partial  bool       `json:"partial"`
}

func decodeProbe(t *testing.T, output string) (report probeReport) {
	t.Helper()
	assert.NoError(t, json.Unmarshal([]byte(output), &report))
	return report
}

func probeArgs(address string, more ...string) []string {
	return append([]string{"probe", "--broker", "mqtt://" + address, "--json", "--topic", "test_test", "--size", "10",
		"--count", "10", "--rate", "1000", "--timeout", harness.Patience.String()}, more...)
}

func wantPapersExample(t *testing.T, report probeReport) {
	t.Helper()
	if len(report.Results) != 3 {
		t.Fatalf("got %+v", report)
	}
	for qos, row := range report.Results {
		if row.QoS != qos || row.Size != 10 || row.MQTTBytes != []float64{23, 29, 37}[qos] || row.Packets != []float64{1, 2, 4}[qos] || row.Lost+row.Repeated != 0 {
			t.Errorf("got %+v", row)
		}
	}
}

func TestProbeCommand(t *testing.T) {
	t.Parallel()
	n := harness.Start(t)
	page := filepath.Join(t.TempDir(), "qos.html")
	report := decodeProbe(t, harness.MustRun(t, probeArgs(n.MQTT, "--report", page)...))
	wantPapersExample(t, report)
	if len(report.Remedies) != 3 {
		t.Errorf("got the remedies %+v", report.Remedies)
	}
	html, err := os.ReadFile(page)
	assert.NoError(t, err)
	if !bytes.Contains(html, []byte("<path")) || !bytes.Contains(html, []byte("<td>37</td>")) || bytes.Contains(html, []byte("src=")) {
		t.Errorf("the page should have its figures and its plot, and need nothing else:\n%s", html)
	}

	harness.Run(t, probeArgs(n.MQTT, "--link", "pigeon")...).Expect(t, 2, "cellular")
	harness.Run(t, probeArgs(n.MQTT, "--report", filepath.Join(page, "no", "such.html"))...).Expect(t, 1, "no directory")
	n.Stop()
	gone := harness.Run(t, probeArgs(n.MQTT)...).Expect(t, 1, "cannot reach mqtt://"+n.MQTT)
	if gone.Stdout != "" || strings.Count(gone.Stderr, "\n") != 1 {
		t.Errorf("want one line and no table, got %+v", gone)
	}
}

func TestProbePrintsWhatItHasOnCtrlC(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send an interrupt")
	}
	t.Parallel()
	n := harness.Start(t)
	watcher := harness.Dial(t, n.MQTT, harness.Login{}).Subscribe("test_test", 0)
	var output bytes.Buffer
	cmd := harness.Command(t, probeArgs(n.MQTT, "--qos", "1", "--in-flight", "1", "--count", "100000", "--remedies=false")...)
	cmd.Stdout = &output
	assert.NoError(t, cmd.Start())
	for range 20 {
		watcher.Next()
	}
	assert.NoError(t, cmd.Process.Signal(os.Interrupt))
	_ = cmd.Wait()
	report := decodeProbe(t, output.String())
	if cmd.ProcessState.ExitCode() != 1 || !report.Partial || len(report.Results) != 1 || report.Results[0].Lost != 0 {
		t.Errorf("exit status %d with %+v", cmd.ProcessState.ExitCode(), report)
	}
}
