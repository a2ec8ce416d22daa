package config

import (
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
)

// Size is a number of bytes, written as 4096, 2MiB or 1.5GB.
type Size int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	// The library drops commas, and would read 1,5GiB as 15GiB.
	if err != nil || n > math.MaxInt64/2 || strings.Contains(string(text), ",") {
		return fmt.Errorf("%q is not a size: write it as 4096, 512KiB, 2MiB or 1.5GiB", text)
	}
	*s = Size(n)
	return nil
}

func (s Size) String() string { return humanize.IBytes(uint64(s)) }
