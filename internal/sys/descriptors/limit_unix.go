//go:build unix

package descriptors

import "syscall"

// processLimit asks each time, so that a limit raised with prlimit counts at once.
func processLimit() (limit uint64, limited bool) {
	var files syscall.Rlimit
	err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files)
	return uint64(files.Cur), err == nil //nolint:unconvert // It is signed on FreeBSD.
}
