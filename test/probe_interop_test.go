//go:build interop

package test

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// startLogged starts a program, and waits until its output holds ready.
func startLogged(t *testing.T, cmd *exec.Cmd, ready string) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	assert.NoError(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	assert.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	assert.Eventually(t, fmt.Sprint(cmd.Args, " to start"), func() bool {
		output, _ := os.ReadFile(log.Name())
		return strings.Contains(string(output), ready)
	})
}

func TestInteropProbeMeasuresMosquitto(t *testing.T) {
	t.Parallel()
	port, config := harness.Ports(t), filepath.Join(t.TempDir(), "mosquitto.conf")
	text := fmt.Sprintf("allow_anonymous true\nlistener %d 127.0.0.1\nlistener %d 127.0.0.1\nmax_qos 1\n", port, port+1)
	assert.NoError(t, os.WriteFile(config, []byte(text), 0o600))
	startLogged(t, harness.Program(t, "mosquitto", "-c", config), " running")
	address := harness.Loopback(port)

	report := decodeProbe(t, harness.MustRun(t, probeArgs(address)...))
	wantPapersExample(t, report)
	if len(report.Remedies) != 2 || !strings.Contains(strings.Join(report.Notes, " "), "$once is left out") {
		t.Errorf("Mosquitto has aliases but no $once: got %+v", report)
	}
	for _, protocol := range []string{"3.1.1", "5"} {
		rows := decodeProbe(t, harness.MustRun(t, probeArgs(address, "--protocol", protocol, "--remedies=false",
			"--count", "100", "--drop", "5%", "--in-flight", "1", "--reconnect", "5ms")...)).Results
		if rows[0].Lost == 0 || rows[1].Lost != 0 || rows[1].Repeated == 0 || rows[2].Lost+rows[2].Repeated != 0 {
			t.Errorf("MQTT %s with drops: got %+v", protocol, rows)
		}
		harness.Run(t, probeArgs(harness.Loopback(port+1), "--protocol", protocol)...).Expect(t, 1, "caps QoS at 1")
	}
}

// lossyRules drop packets in both directions at the broker's end, so that the probe's end of the
// cable sees exactly the segments that its TCP sent and received.
const lossyRules = `table inet lossy {
	chain in  { type filter hook input priority 0; tcp dport 1883 numgen random mod 100 < 4 drop; }
	chain out { type filter hook output priority 0; tcp sport 1883 numgen random mod 100 < 4 drop; }
}`

// cable joins two new network namespaces, as 192.0.2.1 and 192.0.2.2.
func cable(t *testing.T) (near, far string) {
	near, far = fmt.Sprint("probe-near-", os.Getpid()), fmt.Sprint("probe-far-", os.Getpid())
	ip := func(format string, args ...any) {
		harness.Finish(t, exec.Command("ip", strings.Fields(fmt.Sprintf(format, args...))...)).Expect(t, 0)
	}
	for _, namespace := range []string{near, far} {
		ip("netns add %s", namespace)
		t.Cleanup(func() { ip("netns delete %s", namespace) })
	}
	ip("-n %s link add cable type veth peer name cable netns %s", near, far)
	for i, namespace := range []string{near, far} {
		ip("-n %s address add 192.0.2.%d/24 dev cable", namespace, i+1)
		ip("-n %s link set cable up", namespace)
		ip("-n %s link set lo up", namespace)
	}
	return near, far
}

func TestInteropProbeAgreesWithACapture(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("network namespaces need root")
	}
	t.Parallel()
	near, far := cable(t)
	in := func(namespace string, command ...string) *exec.Cmd {
		return harness.Program(t, "ip", append([]string{"netns", "exec", namespace}, command...)...)
	}
	waybill, dir := filepath.Join(harness.BinDir(t), "waybill"), t.TempDir()
	startLogged(t, in(far, waybill, "serve", "--dir", dir, "--set", `listen.mqtt={address: "192.0.2.2:1883", allow_anonymous: true}`), "ready mqtt=")
	harness.Finish(t, in(far, "nft", lossyRules)).Expect(t, 0)
	pcap := filepath.Join(t.TempDir(), "probe.pcap")
	startLogged(t, in(near, "tcpdump", "-Z", "root", "-i", "cable", "--immediate-mode", "-s", "2000", "-B", "32768", "-U", "-w", pcap, "ip and tcp port 1883"), "listening on")

	const count = 300
	args := probeArgs("192.0.2.2:1883", "--remedies=false", "--count", fmt.Sprint(count), "--rate", "300")
	report := decodeProbe(t, harness.Finish(t, in(near, append([]string{waybill}, args...)...)).Expect(t, 0).Stdout)
	wantPapersExample(t, report) // TCP hides the loss from MQTT, even at QoS 0.

	var captured []capturedRow
	assert.Eventually(t, "the capture of three rows", func() bool {
		captured = readCapturedRows(t, pcap)
		return len(captured) == 3
	})
	retransmitted := 0
	for qos, row := range report.Results {
		seen := captured[qos]
		t.Logf("QoS %d: the probe has %+v, the capture %+v", qos, row, seen)
		total := func(each float64) int { return int(math.Round(each * count)) }
		if total(row.MQTTBytes) != seen.bytes || total(row.SocketBytes) != seen.bytes || total(row.Packets) != seen.packets || row.ConnectBytes != seen.connectBytes {
			t.Errorf("QoS %d: bytes or packets differ: the probe has %+v for each message, the capture %+v in all", qos, row, seen)
		}
		// The probe reads the kernel's counters a moment before it writes, and a segment may pass in between.
		const slack = 3
		if math.Abs(float64(total(row.Segments)-seen.segments)) > slack || math.Abs(float64(row.Retransmissions-seen.retransmissions)) > slack {
			t.Errorf("QoS %d: the probe has %d segments and %d retransmissions, the capture %d and %d",
				qos, total(row.Segments), row.Retransmissions, seen.segments, seen.retransmissions)
		}
		retransmitted += row.Retransmissions
	}
	if retransmitted == 0 {
		t.Error("the link lost nothing")
	}
}
