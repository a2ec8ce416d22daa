//go:build !unix

package textfile

import "os"

// copyOwner does nothing: here a file takes its rights from its directory.
func copyOwner(*os.File, os.FileInfo) error { return nil }
