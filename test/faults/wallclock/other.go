//go:build interop && linux && !amd64

package wallclock

import (
	"errors"
	"time"
)

// Supported says whether this architecture has the function.
const Supported = false

// Follow leaves the process with the machine's date.
func Follow(string) error { return nil }

// Set fails.
func Set(string, time.Duration) error { return errors.ErrUnsupported }
