package netns

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

const threadNamespace = "/proc/thread-self/ns/net"

func create() (file *os.File, err error) {
	err = away(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() (err error) {
		file, err = os.Open(threadNamespace)
		return err
	})
	if errors.Is(err, os.ErrPermission) {
		err = fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return file, err
}

func within(namespace *os.File, f func() error) error {
	return away(func() error { return enter(namespace) }, f)
}

func enter(namespace *os.File) error { return unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET) }

// away moves this thread with leave, calls f, and brings the thread home. Letting it end instead would kill the
// processes that f started with a parent-death signal.
func away(leave, f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open(threadNamespace)
	if err != nil {
		return err
	}
	defer home.Close()
	if err := leave(); err != nil {
		return fmt.Errorf("entering a network namespace: %w", err)
	}
	defer func() {
		if err := enter(home); err != nil {
			panic(fmt.Errorf("leaving a network namespace: %w", err)) // Other goroutines would run in it.
		}
	}()
	return f()
}
