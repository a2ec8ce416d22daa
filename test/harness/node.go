package harness

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
)

// Node is a directory and, while it runs, the process of `waybill serve`.
type Node struct {
	Dir  string
	Args []string // for every start
	Port int      // from New: the first of its ports; it uses four, and the test may have the next 95
	MQTT string   // HOST:PORT, once it has started
	URL  string   // http://HOST:PORT, likewise

	User, Password string // for HTTP calls and commands
	Executable     string // the binary that Start runs; "" is this checkout's
	// Prepare, unless it is nil, may change the command before each start.
	Prepare func(*exec.Cmd)

	t      testing.TB
	log    output
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start runs a new node with further arguments for serve.
func Start(t testing.TB, args ...string) *Node {
	t.Helper()
	return New(t, args...).Start()
}

// New prepares a node with an empty directory and ports of its own, which it keeps across restarts.
func New(t testing.TB, args ...string) *Node {
	t.Helper()
	port := Ports(t)
	var listen []string
	for i, key := range []string{"mqtt", "http", "mesh", "consensus"} {
		listen = append(listen, "--set", "listen."+key+"="+Loopback(port+i))
	}
	n := Open(t, t.TempDir(), append(listen, args...)...)
	n.Port = port
	return n
}

// Open prepares a node on a directory whose config names its ports. It is killed when the test ends, and its log is
// shown if the test failed.
func Open(t testing.TB, dir string, args ...string) *Node {
	n := &Node{t: t, Dir: dir, Args: args}
	t.Cleanup(func() {
		n.Kill()
		if log := n.Log(); strings.Contains(log, "WARNING: DATA RACE") || strings.Contains(log, "\npanic: ") {
			t.Errorf("the node in %s raced or panicked:\n%s", dir, log)
		} else if t.Failed() {
			t.Logf("the log of %s ends:\n%s", dir, log[max(0, len(log)-8000):])
		}
	})
	return n
}

// Set adds a --set for each KEY=VALUE, from the next start on.
func (n *Node) Set(assignments ...string) *Node {
	for _, assignment := range assignments {
		n.Args = append(n.Args, "--set", assignment)
	}
	return n
}

// WriteFile writes a file in the node's directory, and returns its path.
func (n *Node) WriteFile(name, text string) string {
	n.t.Helper()
	path := filepath.Join(n.Dir, name)
	assert.NoError(n.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// Serve is the command line with which the node starts.
func (n *Node) Serve(args ...string) []string {
	return slices.Concat([]string{"serve", "--dir", n.Dir}, n.Args, args)
}

// Start runs the node, with further arguments for this run only, and waits for its ready line.
func (n *Node) Start(args ...string) *Node {
	n.t.Helper()
	var stdout output
	cmd, exited := Program(n.t, cmp.Or(n.Executable, executable(n.t)), n.Serve(args...)...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = &stdout, &n.log
	if n.Prepare != nil {
		n.Prepare(cmd)
	}
	assert.NoError(n.t, cmd.Start())
	n.cmd, n.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // Wait and Stop read the status.
	}()
	assert.Eventually(n.t, "the ready line", func() bool { return strings.HasSuffix(stdout.String(), "\n") || !n.Running() })
	if _, err := fmt.Sscanf(stdout.String(), "ready mqtt=%s http=%s\n", &n.MQTT, &n.URL); err != nil {
		n.t.Fatalf("serve printed %q in place of its ready line", stdout.String())
	}
	n.URL = "http://" + n.URL
	return n
}

// Running reports whether the process is there.
func (n *Node) Running() bool {
	select {
	case <-n.exited:
		return false
	default:
		return n.cmd != nil
	}
}

// PID is the id of the latest process.
func (n *Node) PID() int { return n.cmd.Process.Pid }

// Signal sends a signal to the running node.
func (n *Node) Signal(signal os.Signal) {
	n.t.Helper()
	assert.NoError(n.t, n.cmd.Process.Signal(signal))
}

// Wait waits for the process to end, and returns its exit status.
func (n *Node) Wait() int {
	n.t.Helper()
	assert.Eventually(n.t, "the node to exit", func() bool { return !n.Running() })
	return n.cmd.ProcessState.ExitCode()
}

// Kill sends SIGKILL, if the node runs, and waits.
func (n *Node) Kill() {
	if n.cmd != nil {
		_ = n.cmd.Process.Kill() // It may have ended already.
		<-n.exited
	}
}

// Stop sends SIGTERM, and expects a clean exit.
func (n *Node) Stop() {
	n.t.Helper()
	n.Signal(syscall.SIGTERM)
	if status := n.Wait(); status != 0 {
		n.t.Fatalf("after SIGTERM the exit status is %d", status)
	}
}

// Reload sends SIGHUP, waits, and reports whether the node took the new settings.
func (n *Node) Reload() (took bool) {
	n.t.Helper()
	seen := len(n.Log())
	n.Signal(syscall.SIGHUP)
	assert.Eventually(n.t, "the reload", func() bool {
		took = strings.Contains(n.Log()[seen:], "msg=reloaded\n")
		return took || strings.Contains(n.Log()[seen:], "the reload failed")
	})
	return took
}

// Log is the standard error of all its runs.
func (n *Node) Log() string { return n.log.String() }

// WaitLog waits until the log holds a text.
func (n *Node) WaitLog(text string) {
	n.t.Helper()
	assert.Eventually(n.t, "the log to say "+text, func() bool { return strings.Contains(n.Log(), text) })
}

// Run runs a command that talks to this node.
func (n *Node) Run(args ...string) Result {
	n.t.Helper()
	cmd := Command(n.t, slices.Concat(args, []string{"--url", n.URL, "--user", n.User})...)
	cmd.Env = append(os.Environ(), "WAYBILL_PASSWORD="+n.Password)
	return Finish(n.t, cmd)
}

// output collects what a process writes, while a test reads it.
type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}
