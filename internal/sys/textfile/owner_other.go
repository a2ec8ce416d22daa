//go:build !unix

package textfile

import "os"

// Owner is never known: here a file takes its rights from its directory.
func Owner(os.FileInfo) (user, group int, known bool) { return 0, 0, false }
