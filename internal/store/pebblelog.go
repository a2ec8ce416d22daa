package store

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
)

// pebbleLog adapts Pebble's logger to ours.
type pebbleLog struct{ log *slog.Logger }

func (l pebbleLog) Infof(format string, args ...any)  { l.log.Debug(fmt.Sprintf(format, args...)) }
func (l pebbleLog) Errorf(format string, args ...any) { l.log.Error(fmt.Sprintf(format, args...)) }

// Fatalf must not return. Where the store made the call, recoverFatal turns the panic into an error.
func (l pebbleLog) Fatalf(format string, args ...any) {
	panic(fatalError{fmt.Errorf(format, args...)})
}

func (l pebbleLog) background(err error) {
	l.log.Error("storage maintenance failed and will be tried again", "error", err)
}

type fatalError struct{ error }

func recoverFatal(err *error) {
	switch r := recover().(type) {
	case nil:
	case fatalError:
		*err = r.error
	default:
		panic(r)
	}
}

// cannotCreate tells a lock file that could not be made from one that someone else holds.
func cannotCreate(err error) bool {
	var pathErr *fs.PathError
	return errors.As(err, &pathErr)
}
