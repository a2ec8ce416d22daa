package conn

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// socket is the transport for a TCP connection that a poller reads. Its system calls never block, and so bypass
// the scheduler.
type socket struct {
	conn   *Conn
	poller *poller
	fd     int

	// Guarded by conn.mu. The descriptor is closed once ended is set and no write is under way.
	watched bool // the poller has it
	blocked bool // the poller waits for room to write
	shut    bool // our direction is closed
	ended   bool
}

func (s *socket) run() {
	s.poller.track(s.fd, s)
	s.conn.mu.Lock()
	err := s.poller.control(unix.EPOLL_CTL_ADD, s.fd, s.blocked)
	s.watched = err == nil
	s.conn.mu.Unlock()
	if err != nil {
		s.end()
	}
}

func (s *socket) serve(events uint32) {
	c := s.conn
	if events&unix.EPOLLOUT != 0 {
		c.mu.Lock()
		s.setBlocked(false)
		c.mu.Unlock()
		s.flush()
	}
	if events&^unix.EPOLLOUT == 0 {
		return
	}
	if n, err := c.readInto(s.poller.buf[:], s.read); n <= 0 && !isTemporary(err) {
		s.end()
	}
}

func isTemporary(err error) bool { return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) }

func (s *socket) end() {
	s.poller.track(s.fd, nil)
	c := s.conn
	c.mu.Lock()
	_ = s.poller.control(unix.EPOLL_CTL_DEL, s.fd, false)
	s.watched, s.ended = false, true
	if !c.writing {
		_ = unix.Close(s.fd)
	}
	c.mu.Unlock()
	c.finish()
}

func (s *socket) flush() {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.writing || s.ended {
		return
	}
	var runs [maxRuns][]byte
	for len(c.unsent) > 0 && !s.blocked {
		next := c.nextWrite(runs[:0])
		c.writing = true
		c.mu.Unlock()
		n, err := s.write(next)
		c.mu.Lock()
		c.writing = false
		switch {
		case s.ended:
			_ = unix.Close(s.fd)
			return
		case err == nil:
			c.wrote(n)
		case isTemporary(err):
			s.setBlocked(true)
		default:
			c.discardOutput() // The reader ends the connection, after it has read what the client sent.
		}
	}
	if c.closing && len(c.unsent) == 0 && !s.shut {
		s.shut = true
		c.deadline.Reset(closeTimeout)
		// Closing outright with input unread would reset the connection, and the client could lose our last packet.
		_ = unix.Shutdown(s.fd, unix.SHUT_WR)
	}
}

func (s *socket) setBlocked(blocked bool) {
	s.blocked = blocked
	if s.watched {
		_ = s.poller.control(unix.EPOLL_CTL_MOD, s.fd, blocked) // It fails only for a socket that is not watched.
	}
}

func (s *socket) abort() {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if !s.ended {
		_ = unix.Shutdown(s.fd, unix.SHUT_RDWR)
	}
}

func (s *socket) read(buf []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(s.fd), uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf)), 0, 0, 0)
	return result(n, errno)
}

func (s *socket) write(runs [][]byte) (int, error) {
	if len(runs) == 1 {
		n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(s.fd), uintptr(unsafe.Pointer(&runs[0][0])), uintptr(len(runs[0])), unix.MSG_NOSIGNAL, 0, 0)
		return result(n, errno)
	}
	var vectors [maxRuns]unix.Iovec
	for i, run := range runs {
		vectors[i].Base = &run[0]
		vectors[i].SetLen(len(run))
	}
	message := unix.Msghdr{Iov: &vectors[0]}
	message.SetIovlen(len(runs))
	n, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(s.fd), uintptr(unsafe.Pointer(&message)), unix.MSG_NOSIGNAL)
	return result(n, errno)
}

func result(n uintptr, errno unix.Errno) (int, error) {
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
