//go:build unix

package textfile

import (
	"os"
	"syscall"
)

// Owner returns the user and the group that own a file.
func Owner(info os.FileInfo) (user, group int, known bool) {
	stat, known := info.Sys().(*syscall.Stat_t)
	if !known {
		return 0, 0, false
	}
	return int(stat.Uid), int(stat.Gid), true
}
