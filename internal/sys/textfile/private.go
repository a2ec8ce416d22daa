package textfile

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
)

// Who besides its owner must have no rights to a secret.
const (
	GroupAndOthers fs.FileMode = 0o077
	Others         fs.FileMode = 0o007 // for a file that root commonly shares with a service through a group
)

// Exposure is a warning, with the remedy, if a file gives rights to those who must have none. Otherwise it is "", as it
// is for a missing file, a pipe, and on Windows, where a mode does not say who may read.
func Exposure(path string, barred fs.FileMode) string {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Mode()&barred == 0 || runtime.GOOS == "windows" {
		return ""
	}
	mode := info.Mode().Perm()
	return fmt.Sprintf("%s holds a secret, and its mode %03o opens it to other users of this machine: run chmod %03o on it",
		path, mode, mode&^barred)
}
