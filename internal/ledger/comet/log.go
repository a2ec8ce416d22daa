package comet

// This file passes CometBFT's log to the node's.

import (
	"fmt"
	"log/slog"
	"slices"

	"github.com/cometbft/cometbft/libs/log"
)

// consensusFailure is what CometBFT logs when its consensus goroutine has ended. It gives no other sign.
const consensusFailure = "CONSENSUS FAILURE!!!"

// logger passes on CometBFT's warnings and errors at debug level: it reports every lost connection and repeated
// vote as an error. The engine logs what an operator needs to know.
type logger struct {
	engine *Engine
	log    *slog.Logger
}

func (e *Engine) logger() log.Logger { return logger{e, e.Log} }

func (logger) Debug(string, ...any)              {}
func (logger) Info(string, ...any)               {}
func (l logger) Warn(msg string, keyvals ...any) { l.log.Debug(msg, keyvals...) }
func (l logger) With(keyvals ...any) log.Logger  { return logger{l.engine, l.log.With(keyvals...)} }

func (l logger) Error(msg string, keyvals ...any) {
	if msg == consensusFailure {
		l.engine.Fail(fmt.Errorf("consensus failed: %v", keyvals[slices.Index(keyvals, any("err"))+1]))
	}
	l.log.Debug(msg, keyvals...)
}
