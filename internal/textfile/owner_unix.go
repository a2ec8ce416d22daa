//go:build unix

package textfile

import (
	"os"
	"syscall"
)

func copyOwner(to *os.File, from os.FileInfo) error {
	stat, ok := from.Sys().(*syscall.Stat_t)
	if !ok {
		return nil
	}
	return to.Chown(int(stat.Uid), int(stat.Gid))
}
