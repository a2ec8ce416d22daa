package replica

import (
	"context"
	"fmt"
	"log/slog"
)

// raftLogger passes the library's messages on at the debug level. This package logs what an operator needs to know.
type raftLogger struct{ log *slog.Logger }

func (l raftLogger) Debug(...any)          {}
func (l raftLogger) Debugf(string, ...any) {}

func (l raftLogger) Infof(format string, args ...any) {
	if l.log.Enabled(context.Background(), slog.LevelDebug) {
		l.log.Debug(fmt.Sprintf(format, args...), "module", "raft")
	}
}

func (l raftLogger) Info(args ...any)                    { l.Infof("%s", fmt.Sprint(args...)) }
func (l raftLogger) Warning(args ...any)                 { l.Info(args...) }
func (l raftLogger) Warningf(format string, args ...any) { l.Infof(format, args...) }
func (l raftLogger) Error(args ...any)                   { l.Info(args...) }
func (l raftLogger) Errorf(format string, args ...any)   { l.Infof(format, args...) }
func (l raftLogger) Fatal(args ...any)                   { l.Panic(args...) }
func (l raftLogger) Fatalf(format string, args ...any)   { l.Panicf(format, args...) }
func (l raftLogger) Panic(args ...any)                   { panic(fmt.Sprint(args...)) }
func (l raftLogger) Panicf(format string, args ...any)   { panic(fmt.Sprintf(format, args...)) }
