package store

// This file turns Pebble's fatal errors into a failure of the store.
//
// Pebble expects the process to end when it cannot write its MANIFEST or a write-ahead log. It calls Logger.Fatalf or
// panics, often on a goroutine of its own where nothing can recover. Here the error is recorded instead, and the
// goroutine that met it is blocked for good, so that Pebble does not go on in a state that it did not expect. Whoever
// waits for Pebble must therefore wait for the failure too.

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
)

// failure is the first error after which a database must not be used.
type failure struct {
	dir    string
	ctx    context.Context // its cause is the error
	cancel context.CancelCauseFunc
}

func newFailure(dir string) *failure {
	ctx, cancel := context.WithCancelCause(context.Background())
	return &failure{dir, ctx, cancel}
}

func (f *failure) done() <-chan struct{} { return f.ctx.Done() }
func (f *failure) err() error            { return context.Cause(f.ctx) }

// fatal reports whether there is a failure, and it has left Pebble unusable.
func (f *failure) fatal() bool { return f.err() != nil && !errors.Is(f.err(), ErrNotActive) }

func (f *failure) set(cause error) {
	if errors.Is(cause, ErrNotActive) {
		f.cancel(cause)
		return
	}
	f.cancel(fmt.Errorf("cannot write to %s: %w; nothing acknowledged is lost: free or repair the disk, then start again", f.dir, cause))
}

// blockOn returns only if err is nil.
func (f *failure) blockOn(err error) {
	if err != nil {
		f.set(err)
		select {}
	}
}

// untilFailure returns the result of a call into Pebble, or the failure as soon as there is one.
func untilFailure[T any](f *failure, call func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	returned := make(chan result, 1)
	go func() {
		value, err := call()
		returned <- result{value, err}
	}()
	select {
	case r := <-returned:
		return r.value, r.err
	case <-f.done():
	}
	if f.fatal() {
		var zero T
		return zero, f.err()
	}
	r := <-returned
	return r.value, r.err
}

// runUntilFailure is untilFailure for a call that returns only an error.
func (s *Store) runUntilFailure(call func() error) error {
	_, err := untilFailure(s.failure, func() (struct{}, error) { return struct{}{}, call() })
	return err
}

// pebbleLogger passes Pebble's messages to the log, and its fatal errors to the failure.
type pebbleLogger struct {
	log     *slog.Logger
	failure *failure
	opened  atomic.Bool
}

func (l *pebbleLogger) Infof(format string, args ...any)  { l.log.Debug(fmt.Sprintf(format, args...)) }
func (l *pebbleLogger) Errorf(format string, args ...any) { l.log.Error(fmt.Sprintf(format, args...)) }
func (l *pebbleLogger) Fatalf(format string, args ...any) {
	l.failure.blockOn(fmt.Errorf(format, args...))
}

// backgroundError is fatal while the database opens, because Pebble would retry its first flush without end.
func (l *pebbleLogger) backgroundError(err error) {
	if !l.opened.Load() {
		l.failure.blockOn(err)
	}
	l.log.Error("storage maintenance failed and will be tried again", "error", err)
}
