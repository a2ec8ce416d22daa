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
	err = switchThread(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() (err error) {
		file, err = os.Open(threadNamespace)
		return err
	})
	if errors.Is(err, os.ErrPermission) {
		err = fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return file, err
}

func within(namespace *os.File, f func() error) error {
	return switchThread(func() error { return enter(namespace) }, f)
}

func enter(namespace *os.File) error { return unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET) }

// switchThread moves this thread with leave, calls f, and moves the thread back. Letting it end instead would kill the
// processes that f started with a parent-death signal.
func switchThread(leave, f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	original, err := os.Open(threadNamespace)
	if err != nil {
		return err
	}
	defer original.Close()
	if err := leave(); err != nil {
		return fmt.Errorf("entering a network namespace: %w", err)
	}
	defer func() {
		if err := enter(original); err != nil {
			panic(fmt.Errorf("leaving a network namespace: %w", err)) // Other goroutines would run in it.
		}
	}()
	return f()
}
