//go:build interop && linux && amd64

// Package wallclock lets a test set the date of one process, while its monotonic clock and timers go on.
//
// Linux has no namespace for the date, and Go does not read it through the C library. So this package puts a function of
// its own before the kernel's clock_gettime, which the runtime calls through a variable.
package wallclock

import (
	"errors"
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// Supported says whether this architecture has the function.
const Supported = true

//go:linkname vdsoClockGettime runtime.vdsoClockgettimeSym
var vdsoClockGettime uintptr

// These are read by the function, and written once before it is installed.
//
//nolint:unused // The linter does not read assembly.
var (
	kernelClockGettime uintptr
	offsetSeconds      *atomic.Int64
)

func shiftedClockGettime() uintptr

// Follow makes this process's date differ from the machine's by whatever Set writes to a file. Call it once, at the start.
func Follow(path string) error {
	if vdsoClockGettime == 0 {
		return errors.New("this kernel has no vDSO, so a process's date cannot be set")
	}
	memory, err := mapFile(path)
	if err != nil {
		return err
	}
	kernelClockGettime, offsetSeconds = vdsoClockGettime, (*atomic.Int64)(unsafe.Pointer(&memory[0]))
	atomic.StoreUintptr(&vdsoClockGettime, shiftedClockGettime())
	return nil
}

// Set puts the date of the processes that follow a file so far ahead, in whole seconds.
func Set(path string, ahead time.Duration) error {
	memory, err := mapFile(path)
	if err != nil {
		return err
	}
	(*atomic.Int64)(unsafe.Pointer(&memory[0])).Store(int64(ahead / time.Second))
	return syscall.Munmap(memory)
}

// mapFile gives the file its storage at once, so that reading it cannot fault when the disk is full.
func mapFile(path string) ([]byte, error) {
	const size = 8
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := syscall.Fallocate(int(file.Fd()), 0, 0, size); err != nil {
		return nil, err
	}
	return syscall.Mmap(int(file.Fd()), 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
}
