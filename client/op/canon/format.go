package canon

import (
	"errors"
	"fmt"
	"strconv"
)

// ErrTooNew is the error for a file of a later release.
var ErrTooNew = errors.New("written by a newer Waybill")

// CheckFormat refuses a file, which what names, unless it has the format that this release reads.
func CheckFormat(what string, format, reads int) error {
	switch {
	case format > reads:
		return fmt.Errorf("%s was %w (format %d; this one reads up to %d): upgrade this binary", what, ErrTooNew, format, reads)
	case format < 1:
		return fmt.Errorf("%s has format %d, which no Waybill writes: get the file again from its source", what, format)
	}
	return nil
}

// DecodeFile is Decode for a file with a field "format". A newer one is refused as that, whatever other fields it has.
// notOne starts the error for a file that is something else.
func DecodeFile[T any](file []byte, what string, reads int, notOne string) (T, error) {
	decoded, err := Decode[T](file)
	if err == nil {
		return decoded, nil
	}
	value, _ := Parse(file, maxDecodeDepth)
	if format, _ := strconv.Atoi(value.Field("format").Text); format > reads {
		return decoded, CheckFormat(what, format, reads)
	}
	return decoded, fmt.Errorf("%s: %w", notOne, err)
}
