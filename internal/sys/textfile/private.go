package textfile

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
)

// These are the permission bits that a file with a secret must not have.
const (
	GroupAndOthers fs.FileMode = 0o077
	Others         fs.FileMode = 0o007 // for a file that root commonly shares with a service through a group
)

// Exposure returns a warning, with the remedy, if a file's mode has any of the forbidden bits. Otherwise it returns "".
// It also does so for a missing file, for a pipe, and on Windows, where the mode does not say who may read a file.
func Exposure(path string, forbidden fs.FileMode) string {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Mode()&forbidden == 0 || runtime.GOOS == "windows" {
		return ""
	}
	mode := info.Mode().Perm()
	return fmt.Sprintf("%s holds a secret, and its mode %03o opens it to other users of this machine: run chmod %03o on it",
		path, mode, mode&^forbidden)
}
