package conn

import (
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/waybill-broker/waybill/internal/sys/descriptors"
)

const (
	maxPollers = 8
	readSize   = 64 << 10
	roundSize  = 256 // connections read between two calls of afterReads
)

// pollers share the plain TCP connections out between them.
type pollers struct {
	started sync.Once
	all     []*poller
	turn    atomic.Uint32
	running sync.WaitGroup
}

// start makes as many pollers as it can. With none, connections are served as streams.
func (ps *pollers) start(hub *Hub) {
	for range min(runtime.GOMAXPROCS(0), maxPollers) {
		p, waiter, err := newPoller(hub)
		if err != nil {
			return
		}
		ps.all = append(ps.all, p)
		// The epoll instance is itself watched by Go's poller, so waiting for it ties up no thread.
		// Read returns when the file is closed.
		ps.running.Go(func() { _ = waiter.Read(p.serveReady) })
	}
}

func (ps *pollers) stop() {
	for _, p := range ps.all {
		_ = p.file.Close()
	}
	ps.running.Wait()
}

// adopt takes a TCP connection's socket away from Go's poller. It returns nil if it cannot.
func (ps *pollers) adopt(c *Conn, nc net.Conn) transport {
	tcp, ok := nc.(*net.TCPConn)
	if !ok {
		return nil
	}
	ps.started.Do(func() { ps.start(c.hub) })
	raw, err := tcp.SyscallConn()
	if err != nil || len(ps.all) == 0 {
		return nil
	}
	fd := -1
	if raw.Control(func(original uintptr) { fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) }) != nil || err != nil {
		return nil
	}
	if !descriptors.MQTT.Spares(uintptr(fd)) {
		_ = unix.Close(fd)
		return nil
	}
	_ = tcp.Close()
	return &socket{conn: c, poller: ps.all[ps.turn.Add(1)%uint32(len(ps.all))], fd: fd}
}

// poller reads its sockets on one goroutine. Its epoll instance is level-triggered, so one read for each ready
// socket in a round is both fair and enough.
type poller struct {
	hub    *Hub
	fd     int
	file   *os.File
	buf    [readSize]byte
	events [roundSize]unix.EpollEvent

	mu      sync.Mutex
	sockets map[int32]*socket
}

func newPoller(hub *Hub) (*poller, syscall.RawConn, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, nil, err
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		_ = unix.Close(fd)
		return nil, nil, err
	}
	p := &poller{hub: hub, fd: fd, file: os.NewFile(uintptr(fd), "epoll"), sockets: map[int32]*socket{}}
	waiter, err := p.file.SyscallConn()
	return p, waiter, err
}

// serveReady serves sockets until none is ready, and returns false to wait for more.
func (p *poller) serveReady(uintptr) bool {
	for {
		n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.fd), uintptr(unsafe.Pointer(&p.events)), roundSize, 0, 0, 0)
		if errno == unix.EINTR {
			continue
		}
		if errno != 0 || n == 0 {
			return false
		}
		for _, event := range p.events[:n] {
			p.mu.Lock()
			s := p.sockets[event.Fd]
			p.mu.Unlock()
			s.serve(event.Events)
		}
		p.hub.afterReads()
		runtime.Gosched() // On a single core, the commit that these reads asked for runs now.
	}
}

func (p *poller) track(fd int, s *socket) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s == nil {
		delete(p.sockets, int32(fd))
	} else {
		p.sockets[int32(fd)] = s
	}
}

func (p *poller) control(op, fd int, writable bool) error {
	event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}
	if writable {
		event.Events |= unix.EPOLLOUT
	}
	return unix.EpollCtl(p.fd, op, fd, &event)
}
