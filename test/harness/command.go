// Package harness runs Waybill's commands and nodes as processes, for tests.
//
// The test binary is the program: started with a variable set, it runs the command line in place of the tests. So
// nothing is built twice, the test cache sees every source file, and under -race the nodes are checked too.
package harness

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
)

// Patience is how long anything may take before a test gives up on it. It allows for a badly overloaded machine.
const Patience = assert.Timeout

const (
	childVariable = "WAYBILL_TEST_CHILD"
	leastParallel = 8
)

// Main is the whole of a TestMain. program is the command line's entry point.
func Main(m *testing.M, program func() int) {
	if os.Getenv(childVariable) != "" {
		os.Exit(program())
	}
	if err := errors.Join(os.Setenv(childVariable, "1"), os.Unsetenv("WAYBILL_PASSWORD")); err != nil {
		panic(err)
	}
	// The tests mostly wait for their nodes, so more can run than there are cores. A -parallel flag overrides this.
	if err := flag.Set("test.parallel", strconv.Itoa(max(leastParallel, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func executable(t testing.TB) string {
	path, err := os.Executable()
	assert.NoError(t, err)
	return path
}

// BinDir returns a directory for a script's PATH, in which the program is called waybill.
func BinDir(t testing.TB) string {
	dir := t.TempDir()
	assert.NoError(t, os.Symlink(executable(t), filepath.Join(dir, "waybill")))
	return dir
}

// Command prepares a waybill command, which is killed when the test ends.
func Command(t testing.TB, args ...string) *exec.Cmd { return Program(t, executable(t), args...) }

// Program prepares any other program likewise.
func Program(t testing.TB, name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, name, args...)
	dieWithParent(cmd)
	return cmd
}

// Result is what a finished command left.
type Result struct {
	Status         int
	Stdout, Stderr string
}

// Finish runs a prepared command to its end.
func Finish(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	assert.NoError(t, cmd.Start())
	timer := time.AfterFunc(Patience, func() { _ = cmd.Process.Kill() })
	if err := cmd.Wait(); !timer.Stop() || err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatalf("%v did not finish: %v\n%s%s", cmd.Args, err, &stdout, &stderr)
	}
	return Result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// Build runs a prepared build or download, which must succeed. It may take longer than Patience.
func Build(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, output)
	}
}

// Run runs a waybill command to its end.
func Run(t testing.TB, args ...string) Result {
	t.Helper()
	return Finish(t, Command(t, args...))
}

// MustRun is Run for a command that must succeed. It returns the standard output.
func MustRun(t testing.TB, args ...string) string {
	t.Helper()
	return Run(t, args...).Expect(t, 0).Stdout
}

// Expect ends the test unless the command had this exit status and printed each of the texts, on either stream.
func (r Result) Expect(t testing.TB, status int, texts ...string) Result {
	t.Helper()
	if r.Status != status {
		t.Fatalf("exit status %d, want %d\n%s%s", r.Status, status, r.Stdout, r.Stderr)
	}
	for _, text := range texts {
		if !strings.Contains(r.Stdout+r.Stderr, text) {
			t.Fatalf("the output lacks %q:\n%s%s", text, r.Stdout, r.Stderr)
		}
	}
	return r
}
