//go:build interop

package harness

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/waybill-broker/waybill/internal/assert"
)

// syscallInfo is the start of Linux's ptrace_syscall_info.
type syscallInfo struct {
	op     uint8
	_      [23]byte
	number uint64
	args   [6]uint64
}

// CutPoints runs a waybill command, and returns a copy of dir for each state in which a kill could have left it. It
// stops the command's threads at every system call that can change a file. serve is stopped once it is ready.
func CutPoints(t *testing.T, dir string, args ...string) (copies []string) {
	t.Helper()
	runtime.LockOSThread() // Only the thread that started a process may trace it.
	defer runtime.UnlockOSThread()
	output := assert.Must(os.Create(filepath.Join(t.TempDir(), "output")))
	defer output.Close()
	cmd := Command(t, args...)
	cmd.Stdout, cmd.Stderr = output, output
	cmd.SysProcAttr.Ptrace, cmd.SysProcAttr.Setpgid = true, true
	assert.NoError(t, cmd.Start())
	pid, root, last := cmd.Process.Pid, t.TempDir(), ""
	for {
		var status unix.WaitStatus
		thread, err := unix.Wait4(-pid, &status, unix.WALL, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		assert.NoError(t, err)
		if !status.Stopped() {
			if thread != pid {
				continue
			}
			if status.ExitStatus() != 0 {
				t.Fatalf("%v failed: %s", args, assert.Must(os.ReadFile(output.Name())))
			}
			return copies
		}
		signal := status.StopSignal()
		switch signal {
		case unix.SIGTRAP, unix.SIGSTOP: // The process or a thread has begun.
			signal = 0
			_ = unix.PtraceSetOptions(thread, unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_TRACESYSGOOD)
		case unix.SIGTRAP | 0x80:
			signal = 0
			call := syscallOf(thread)
			if call.number == unix.SYS_WRITE && call.args[0] == 1 && args[0] == "serve" {
				_ = unix.Kill(pid, unix.SIGTERM)
			}
			if !call.changesFiles() {
				break
			}
			if now := fingerprint(dir); now != last {
				last = now
				copies = append(copies, filepath.Join(root, fmt.Sprint(len(copies))))
				copyAtRest(t, copies[len(copies)-1], dir)
			}
		}
		_ = unix.PtraceSyscall(thread, int(signal)) // It fails if the process is ending.
	}
}

// copyAtRest copies again if a system call that another thread had already begun has changed the directory meanwhile.
func copyAtRest(t *testing.T, to, from string) {
	for {
		before := fingerprint(from)
		err := os.CopyFS(to, os.DirFS(from))
		if fingerprint(from) == before {
			assert.NoError(t, err)
			return
		}
		assert.NoError(t, os.RemoveAll(to))
	}
}

func syscallOf(thread int) (info syscallInfo) {
	_, _, errno := syscall.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
	if errno != 0 || info.op != unix.PTRACE_SYSCALL_INFO_ENTRY {
		return syscallInfo{number: unix.SYS_GETPID}
	}
	return info
}

func (s syscallInfo) changesFiles() bool {
	return s.number == unix.SYS_OPENAT && s.args[2]&unix.O_CREAT != 0 || slices.Contains([]uint64{
		unix.SYS_WRITE, unix.SYS_PWRITE64, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_UNLINKAT, unix.SYS_MKDIRAT, unix.SYS_FSYNC,
	}, s.number)
}

// fingerprint changes with the name or size of any file in dir.
func fingerprint(dir string) string {
	hash := sha256.New()
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		if info, err := os.Lstat(path); err == nil && entry.Name() != "LOG" {
			fmt.Fprintln(hash, path, info.Size())
		}
		return nil
	})
	return string(hash.Sum(nil))
}
