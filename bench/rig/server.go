package rig

// Starting, stopping and measuring one server process.

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	startTimeout = 60 * time.Second
	stopTimeout  = 20 * time.Second
	startPoll    = 10 * time.Millisecond
	logTail      = 2000 // bytes of a failed server's output that an error quotes
	anyPort      = "127.0.0.1:0"
)

// Server is a running broker.
type Server struct {
	MQTT string // HOST:PORT
	HTTP string // HOST:PORT, for Waybill

	Transport http.RoundTripper // for Call; nil means Go's default

	cmd    *exec.Cmd // nil for a broker that the user started
	exited chan struct{}
	output string // the file that holds its stdout and stderr
}

// start runs a program on cpus, with its output in dir, and waits until ready says that it serves.
func (r *Rig) start(ctx context.Context, cpus CPUs, dir string, ready func(*Server) bool, program string, args ...string) (*Server, error) {
	s := &Server{cmd: exec.CommandContext(ctx, program, args...), exited: make(chan struct{}), output: filepath.Join(dir, "output.log")}
	output, err := os.Create(s.output)
	if err != nil {
		return nil, err
	}
	defer func() { _ = output.Close() }()
	s.cmd.Stdout, s.cmd.Stderr, s.cmd.SysProcAttr = output, output, dieWithParent()
	if err := r.pinned(cpus, s.cmd.Start); err != nil {
		return nil, err
	}
	go func() {
		_ = s.cmd.Wait()
		close(s.exited)
	}()
	for timeout := time.After(startTimeout); !ready(s); {
		select {
		case <-s.exited:
			return nil, fmt.Errorf("%s stopped before it served: %s", program, s.Output())
		case <-timeout:
			s.Stop()
			return nil, fmt.Errorf("%s did not serve within %s: %s", program, startTimeout, s.Output())
		case <-time.After(startPoll):
		}
	}
	return s, nil
}

// Stop ends the server cleanly, or kills it if that takes too long.
func (s *Server) Stop() {
	if s.cmd == nil {
		return
	}
	_ = s.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-s.exited:
	case <-time.After(stopTimeout):
		s.Kill()
	}
}

// Kill ends the server as a crash would.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		<-s.exited
	}
}

// Output is the end of what the server has printed.
func (s *Server) Output() string {
	text, _ := os.ReadFile(s.output)
	return strings.TrimSpace(string(text[max(0, len(text)-logTail):]))
}

// ErrNotOurs says that a broker given by its address has no process that can be measured.
var ErrNotOurs = errors.New("memory is read only from brokers that the benchmark starts")

// Memory is the server's resident set, in bytes.
func (s *Server) Memory() (int64, error) {
	if s.cmd == nil {
		return 0, ErrNotOurs
	}
	return residentBytes(s.cmd.Process.Pid)
}

// PeakMemory is the most that Memory has been since the server started.
func (s *Server) PeakMemory() (int64, error) { return peakResidentBytes(s.cmd.Process.Pid) }

// ResidentBytes is the resident set of any process.
func ResidentBytes(pid int) (int64, error) { return residentBytes(pid) }

// freeAddresses checks that nothing listens on the addresses, and chooses a different port for each that has 0.
func freeAddresses(ctx context.Context, addresses ...string) (free []*net.TCPAddr, err error) {
	for _, address := range addresses {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err != nil {
			return nil, err
		}
		defer func() { _ = listener.Close() }() // Each stays open until all are chosen.
		free = append(free, listener.Addr().(*net.TCPAddr))
	}
	return free, nil
}

// accepting is a readiness test that passes once address takes connections.
func accepting(ctx context.Context, address string) func(*Server) bool {
	return func(s *Server) bool {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return false
		}
		_ = conn.Close()
		s.MQTT = address
		return true
	}
}

// run waits for a command, and quotes its output if it fails.
func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", strings.Join(cmd.Args, " "), err, strings.TrimSpace(string(output)))
	}
	return nil
}

// CPUTime is what the server has used so far.
func (s *Server) CPUTime() (time.Duration, error) { return cpuTime(s.cmd.Process.Pid) }

var voluntarySwitches = regexp.MustCompile(`(?m)^voluntary_ctxt_switches:\s+(\d+)`)

// WakeUps counts the times so far that a thread of the server has gone to sleep.
func (s *Server) WakeUps() (total int, err error) {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", s.cmd.Process.Pid))
	for _, thread := range threads {
		status, _ := os.ReadFile(thread) // It may have ended.
		if match := voluntarySwitches.FindSubmatch(status); match != nil {
			n, _ := strconv.Atoi(string(match[1]))
			total += n
		}
	}
	return total, err
}
