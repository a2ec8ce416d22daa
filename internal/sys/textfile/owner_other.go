//go:build !unix

package textfile

import "os"

// Owner always reports that the owner is unknown. On these systems a file inherits its permissions from its directory.
func Owner(os.FileInfo) (user, group int, known bool) { return 0, 0, false }
