package conn

// This file reads and writes one socket of an event loop.

import (
	"errors"
	"io"
	"net"
	"unsafe"

	"golang.org/x/sys/unix"
)

// socket is the transport for a connection that belongs to a loop. Its system calls never block, and so bypass the
// scheduler. Only the loop calls its methods, except for those of the interface transport.
type socket struct {
	conn   *Conn
	loop   *loop
	fd     int
	layers net.Conn // the highest, or nil if MQTT is right on the socket

	unsent    []byte // what the layers wrote and the socket had no room for
	readQuota int    // bytes that the layers may still read in this turn

	registered   bool // epoll has it
	backlogged   bool // Conn.unread has whole packets
	blocked      bool // the loop waits for room to write
	listedUnread bool
	listedBulk   bool
	layersClosed bool
	shut         bool // our direction is closed
	ended        bool // the descriptor is closed; written under conn.mu
}

func (s *socket) run()           { s.loop.post(&s.loop.arrived, s) }
func (s *socket) scheduleFlush() { s.loop.post(&s.loop.due, s) }

func (s *socket) abort() {
	if !s.ended {
		_ = unix.Shutdown(s.fd, unix.SHUT_RDWR)
	}
}

func (s *socket) hasInput() bool {
	if s.ended {
		return false
	}
	n, err := unix.IoctlGetInt(s.fd, unix.SIOCINQ)
	return err == nil && n > 0
}

func (s *socket) register() {
	s.loop.sockets[int32(s.fd)] = s
	if s.control(unix.EPOLL_CTL_ADD) != nil {
		s.end()
		return
	}
	s.registered, s.backlogged = true, len(s.conn.unread) > 0
	if s.backlogged || s.layers != nil {
		s.listUnread()
	}
}

// control tells epoll what the socket waits for. It fails only for a socket that is not registered.
func (s *socket) control(op int) error {
	event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(s.fd)}
	if s.conn.paused.Load() {
		event.Events = unix.EPOLLONESHOT // A hang-up is always reported, and must not be in every round.
	}
	if s.blocked {
		event.Events |= unix.EPOLLOUT
	}
	return unix.EpollCtl(s.loop.fd, op, s.fd, &event)
}

func (s *socket) setBlocked(blocked bool) {
	s.blocked = blocked
	if s.registered {
		_ = s.control(unix.EPOLL_CTL_MOD)
	}
}

func (s *socket) serve(events uint32) {
	if events&unix.EPOLLOUT != 0 {
		s.setBlocked(false)
		s.listBulk()
	}
	if events&^unix.EPOLLOUT != 0 && !s.listedUnread {
		s.serveInput()
	}
}

// serveInput gives the receiver what it left last time or, if that was no whole packet, what can be read.
func (s *socket) serveInput() {
	c, l := s.conn, s.loop
	if s.ended || c.paused.Load() {
		return
	}
	var next Next
	if s.backlogged {
		next = c.receive(l.number, c.unread)
		if s.layers != nil {
			s.listUnread()
		}
	} else {
		var err error
		if _, next, err = c.readAndReceive(l.number, l.in[:], s.read); err != nil {
			s.end()
			return
		}
	}
	s.backlogged = next != Read
	switch next {
	case Yield:
		s.listUnread()
	case Pause:
		c.paused.Store(true)
		_ = s.control(unix.EPOLL_CTL_MOD)
		l.pause(s)
	}
}

func (s *socket) resume() {
	s.conn.paused.Store(false)
	_ = s.control(unix.EPOLL_CTL_MOD)
	s.listUnread()
}

func (s *socket) listUnread() {
	if !s.listedUnread {
		s.listedUnread, s.loop.unread = true, append(s.loop.unread, s)
	}
}

func (s *socket) listBulk() {
	if !s.listedBulk {
		s.listedBulk, s.loop.bulk = true, append(s.loop.bulk, s)
	}
}

// read returns 0 and no error if there is nothing to read. It returns an error only in place of bytes.
func (s *socket) read(buf []byte) (n int, err error) {
	if s.layers == nil {
		return s.recv(buf)
	}
	s.readQuota = readBytes
	for n < len(buf) && err == nil {
		var more int
		more, err = s.layers.Read(buf[n:])
		n += more
	}
	s.sendWire() // A layer may answer by itself, as to a WebSocket ping.
	if errors.Is(err, wouldBlock{}) {
		return n, nil
	}
	if n > 0 {
		s.listUnread() // The layers have more, or an error that they will give again.
		return n, nil
	}
	return 0, err
}

func (s *socket) readForLayers(p []byte) (int, error) {
	if s.readQuota <= 0 {
		return 0, wouldBlock{}
	}
	n, err := s.recv(p)
	s.readQuota -= n
	if n < len(p) {
		s.readQuota = 0 // The socket is empty, which another system call would only confirm.
	}
	if n == 0 && err == nil {
		err = wouldBlock{}
	}
	return n, err
}

func (s *socket) writeForLayers(p []byte) { s.loop.wire = append(s.loop.wire, p...) }

// flush gives the socket one turn to write. If the round is full, large output waits for a later one.
func (s *socket) flush(roundFull bool) {
	c, l := s.conn, s.loop
	if len(s.unsent) > 0 && !s.blocked {
		s.sendUnsent()
	}
	c.mu.Lock()
	c.flushDue = false
	runs := c.nextWrite(l.runs[:0], turnBytes)
	if s.ended || s.blocked || roundFull && c.buffered > largeBuffer {
		c.mu.Unlock()
		clear(runs)
		if !s.ended && !s.blocked {
			s.listBulk()
		}
		return
	}
	var drained, more bool
	if len(runs) > 0 {
		l.packetsWritten += c.takePacketCount()
		c.mu.Unlock()
		n, err := s.write(runs)
		clear(runs)
		l.bytesWritten += uint64(n)
		c.mu.Lock()
		drained = c.wrote(n)
		if err != nil {
			c.discardOutput() // The reader ends the connection, after it has read what the client sent.
			c.abortAfter(lingerTimeout)
		}
		more = len(c.chunks) > 0 && c.chunks[0].barrier <= c.hub.opt.Synced()
	}
	done := c.doneClosing()
	c.mu.Unlock()

	switch {
	case s.blocked:
	case more:
		s.listBulk()
	case done:
		s.shutDown()
	}
	if drained {
		c.receiver.Drained(l.number)
	}
}

// shutDown closes our direction. Closing outright with input unread would reset the connection, and the client could
// lose our last packet.
func (s *socket) shutDown() {
	if s.layers != nil && !s.layersClosed {
		s.layersClosed = true
		_ = s.layers.Close() // It only writes each layer's last message.
		s.sendWire()
	}
	if s.blocked || s.shut {
		return
	}
	s.shut = true
	_ = unix.Shutdown(s.fd, unix.SHUT_WR)
	s.conn.mu.Lock()
	s.conn.abortAfter(closeTimeout)
	s.conn.mu.Unlock()
}

// write returns how much of the runs was taken, by the socket or by the layers.
func (s *socket) write(runs [][]byte) (int, error) {
	if s.layers == nil {
		return s.send(runs)
	}
	data := runs[0]
	if l := s.loop; len(runs) > 1 { // As one, they need fewer TLS records and WebSocket frames.
		l.joined = l.joined[:0]
		for _, run := range runs {
			l.joined = append(l.joined, run...)
		}
		data = l.joined
	}
	n, err := s.layers.Write(data)
	s.sendWire()
	return n, err
}

// maxUnsentBytes bounds the answers of the layers to a client that reads nothing.
const maxUnsentBytes = 4 * turnBytes

// sendWire sends what the layers have just written, and keeps what the socket has no room for.
func (s *socket) sendWire() {
	wire := s.loop.wire
	s.loop.wire = wire[:0]
	if len(wire) > 0 && len(s.unsent) == 0 {
		wire = s.sendOrDrop(wire)
	}
	s.unsent = append(s.unsent, wire...)
	if len(s.unsent) > maxUnsentBytes {
		s.unsent = nil
		s.abort()
	}
}

func (s *socket) sendUnsent() {
	s.unsent = s.sendOrDrop(s.unsent)
	if len(s.unsent) == 0 {
		s.unsent = nil
	}
}

// sendOrDrop returns what is still to be sent. After an error that is nothing: the reader sees the connection end.
func (s *socket) sendOrDrop(data []byte) (rest []byte) {
	n, err := s.send([][]byte{data})
	if err != nil {
		return nil
	}
	return data[n:]
}

func (s *socket) end() {
	if s.layers != nil && !s.layersClosed && len(s.unsent) == 0 {
		_ = s.layers.Close() // A WebSocket client waits for the answer to its close.
		s.sendWire()
	}
	delete(s.loop.sockets, int32(s.fd))
	s.conn.mu.Lock()
	_ = s.control(unix.EPOLL_CTL_DEL)
	s.registered, s.ended, s.unsent = false, true, nil
	_ = unix.Close(s.fd)
	s.conn.mu.Unlock()
	s.conn.finish()
}

// recv returns 0 and no error if there is nothing to read.
func (s *socket) recv(buf []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(s.fd), uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf)), 0, 0, 0)
	switch {
	case errno == unix.EAGAIN || errno == unix.EINTR:
		return 0, nil
	case errno != 0:
		return 0, errno
	case n == 0:
		return 0, io.EOF
	}
	return int(n), nil
}

// send writes as much as the socket takes. If that is not all, the socket is blocked.
func (s *socket) send(runs [][]byte) (int, error) {
	var n uintptr
	var errno unix.Errno
	size := len(runs[0])
	if len(runs) == 1 {
		n, _, errno = unix.RawSyscall6(unix.SYS_SENDTO, uintptr(s.fd), uintptr(unsafe.Pointer(&runs[0][0])), uintptr(size), unix.MSG_NOSIGNAL, 0, 0)
	} else {
		vectors := s.loop.vectors[:len(runs)]
		size = 0
		for i, run := range runs {
			vectors[i].Base = &run[0]
			vectors[i].SetLen(len(run))
			size += len(run)
		}
		message := unix.Msghdr{Iov: &vectors[0]}
		message.SetIovlen(len(runs))
		n, _, errno = unix.RawSyscall(unix.SYS_SENDMSG, uintptr(s.fd), uintptr(unsafe.Pointer(&message)), unix.MSG_NOSIGNAL)
		clear(vectors)
	}
	switch {
	case errno == unix.EAGAIN || errno == unix.EINTR:
		n = 0
	case errno != 0:
		return 0, errno
	}
	if int(n) < size {
		s.setBlocked(true)
	}
	return int(n), nil
}
