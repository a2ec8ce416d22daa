package load

import (
	"errors"
	"fmt"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

const eventsPerWait = 256

var errClosed = errors.New("the broker closed the connection")

// socket is a non-blocking descriptor that Go's own poller does not watch.
type socket int

// read returns 0 bytes when there is nothing to read.
func (s socket) read(b []byte) (int, error) {
	n, err := unix.Read(int(s), b)
	if n == 0 && err == nil {
		return 0, errClosed
	}
	return progress(n, err)
}

// write returns 0 bytes when there is no room.
func (s socket) write(b []byte) (int, error) { return progress(unix.Write(int(s), b)) }

func (s socket) close() { _ = unix.Close(int(s)) }

func progress(n int, err error) (int, error) {
	if err != nil && (errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR)) {
		return 0, nil
	}
	return n, err
}

type poller struct {
	fd     int
	events [eventsPerWait]unix.EpollEvent
	ready  []event
}

func newPoller() (*poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("epoll: %w", err)
	}
	return &poller{fd: fd}, nil
}

// adopt closes conn and returns its socket, whose events will carry token.
func (p *poller) adopt(conn *net.TCPConn, token int32) (socket, error) {
	defer func() { _ = conn.Close() }()
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var fd int
	var dupErr error
	err = raw.Control(func(original uintptr) { fd, dupErr = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
	if err = errors.Join(err, dupErr); err != nil {
		return 0, err
	}
	if err := unix.EpollCtl(p.fd, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: token}); err != nil {
		socket(fd).close()
		return 0, fmt.Errorf("epoll: %w", err)
	}
	return socket(fd), nil
}

func (p *poller) watchWrites(s socket, token int32, on bool) error {
	watched := unix.EpollEvent{Events: unix.EPOLLIN, Fd: token}
	if on {
		watched.Events |= unix.EPOLLOUT
	}
	return unix.EpollCtl(p.fd, unix.EPOLL_CTL_MOD, int(s), &watched)
}

// wait returns events that are valid until the next call.
func (p *poller) wait(timeout time.Duration) ([]event, error) {
	n, err := progress(unix.EpollWait(p.fd, p.events[:], int(timeout.Milliseconds())))
	if err != nil {
		return nil, fmt.Errorf("epoll: %w", err)
	}
	p.ready = p.ready[:0]
	for _, e := range p.events[:n] {
		p.ready = append(p.ready, event{token: e.Fd, readable: e.Events&^unix.EPOLLOUT != 0, writable: e.Events&unix.EPOLLOUT != 0})
	}
	return p.ready, nil
}

func (p *poller) close() { _ = unix.Close(p.fd) }
