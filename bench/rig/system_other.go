//go:build !linux

package rig

import (
	"errors"
	"os"
	"syscall"
	"time"
)

var errNeedsLinux = errors.New("the benchmarks pin processes to cores and read /proc: run them on Linux")

func allowedCPUs() (CPUs, error)            { return nil, errNeedsLinux }
func pinThread(CPUs) error                  { return errNeedsLinux }
func raiseFileLimit() error                 { return errNeedsLinux }
func dieWithParent() *syscall.SysProcAttr   { return nil }
func cpuTime(int) (time.Duration, error)    { return 0, errNeedsLinux }
func stolenTime() (time.Duration, error)    { return 0, errNeedsLinux }
func residentBytes(int) (int64, error)      { return 0, errNeedsLinux }
func peakResidentBytes(int) (int64, error)  { return 0, errNeedsLinux }
func cpuModel() string                      { return "unknown processor" }
func allocatedBytes(info os.FileInfo) int64 { return info.Size() }
