package comet

import (
	"bytes"
	"errors"
	"log/slog"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/cometbft/cometbft/p2p"
)

func TestAFailedAcceptDoesNotReachTheSwitch(t *testing.T) {
	errs := []error{errors.New("no such host"), &net.OpError{Op: "accept", Err: syscall.EMFILE}, p2p.ErrTransportClosed{}}
	var log bytes.Buffer
	transport := tolerantTransport[int]{log: slog.New(slog.NewTextHandler(&log, nil)), accept: func(int) (_ p2p.Peer, err error) {
		err, errs = errs[0], errs[1:]
		return nil, err
	}}
	if _, err := transport.Accept(0); !errors.Is(err, p2p.ErrTransportClosed{}) || strings.Count(log.String(), "takes no more connections") != 1 {
		t.Errorf("the switch gets %v, and the log has %q", err, &log)
	}
}
