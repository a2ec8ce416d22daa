//go:build !linux

package load

import (
	"errors"
	"net"
	"time"
)

var errNeedsLinux = errors.New("the load generator is built on epoll: run the benchmarks on Linux")

type socket struct{}

func (socket) read([]byte) (int, error)  { return 0, errNeedsLinux }
func (socket) write([]byte) (int, error) { return 0, errNeedsLinux }
func (socket) close()                    {}

type poller struct{}

func newPoller() (*poller, error)                         { return nil, errNeedsLinux }
func (*poller) adopt(*net.TCPConn, int32) (socket, error) { return socket{}, errNeedsLinux }
func (*poller) watchWrites(socket, int32, bool) error     { return errNeedsLinux }
func (*poller) wait(time.Duration) ([]event, error)       { return nil, errNeedsLinux }
func (*poller) close()                                    {}
