package conn

// This file runs the event loops. In each round, a loop reads the sockets that are ready, and then writes their output.

import (
	"errors"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/waybill-broker/waybill/internal/sys/descriptors"
)

const (
	readBytes    = 256 << 10 // of one connection in a round
	roundSockets = 256       // that are read in a round
	// A round writes at most turnBytes to a connection. Once it has written roundBytes, those with more than a large
	// buffer to write take turns in later rounds. So a short answer never waits for a large message to all others.
	turnBytes  = 256 << 10
	roundBytes = 2 << 20
)

// loops share the connections out between them.
type loops struct {
	started sync.Once
	all     []*loop
	turn    atomic.Uint32
	running sync.WaitGroup
}

// start makes as many loops as it can. With none, connections are served as streams.
func (ls *loops) start(hub *Hub) {
	for number := range hub.opt.Loops {
		l, waiter, err := newLoop(hub, number)
		if err != nil {
			return
		}
		ls.all = append(ls.all, l)
		ls.running.Go(func() { l.run(waiter) })
	}
}

func (ls *loops) stop() {
	for _, l := range ls.all {
		_ = l.file.Close()
	}
	ls.running.Wait()
}

// adopt takes a connection's socket away from Go's poller. It returns nil if it cannot.
func (ls *loops) adopt(c *Conn, nc net.Conn) transport {
	raw, lowest := nc, findBottom(nc)
	if lowest != nil {
		raw = lowest.Conn
	}
	system, ok := raw.(syscall.Conn)
	if !ok {
		return nil
	}
	ls.started.Do(func() { ls.start(c.hub) })
	if len(ls.all) == 0 {
		return nil
	}
	fd, ok := duplicateDescriptor(system)
	if !ok {
		return nil
	}
	_ = raw.Close()
	s := &socket{conn: c, loop: ls.all[ls.turn.Add(1)%uint32(len(ls.all))], fd: fd}
	if lowest != nil && nc != net.Conn(lowest) {
		s.layers, lowest.loop = nc, s
	}
	return s
}

// duplicateDescriptor returns another descriptor of a socket.
func duplicateDescriptor(socket syscall.Conn) (fd int, ok bool) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, false
	}
	if raw.Control(func(original uintptr) { fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) }) != nil || err != nil {
		return 0, false
	}
	if !descriptors.MQTT.Spares(uintptr(fd)) {
		_ = unix.Close(fd)
		return 0, false
	}
	return fd, true
}

// loop serves its sockets on one goroutine. Its epoll instance is level-triggered, so one read for each ready socket
// in a round is both fair and enough.
type loop struct {
	hub    *Hub
	number int
	fd     int
	file   *os.File

	mu       sync.Mutex
	arrived  []*socket // are new
	due      []*socket // have new output
	sleeping bool

	// The rest belongs to the loop's goroutine.

	sockets  map[int32]*socket
	unread   []*socket // have input that epoll does not know of
	bulk     []*socket // have more to write than their last turn allowed
	paused   []*socket
	resuming atomic.Bool // a goroutine waits to resume those that are paused
	spare    [3][]*socket

	bytesWritten, packetsWritten uint64 // in this round
	events                       [roundSockets]unix.EpollEvent
	runs                         [maxRuns][]byte
	vectors                      [maxRuns]unix.Iovec
	in                           [readBytes]byte
	joined, wire                 []byte // what goes into the layers of a socket, and what they make of it
}

func newLoop(hub *Hub, number int) (*loop, syscall.RawConn, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, nil, err
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		_ = unix.Close(fd)
		return nil, nil, err
	}
	l := &loop{hub: hub, number: number, fd: fd, file: os.NewFile(uintptr(fd), "epoll"), sockets: map[int32]*socket{}}
	waiter, err := l.file.SyscallConn()
	return l, waiter, err
}

// run returns when the loop's file is closed. The epoll instance is itself watched by Go's poller, so waiting for it
// ties up no thread, and a deadline in the past wakes the loop without a system call.
func (l *loop) run(waiter syscall.RawConn) {
	serve := l.serveUntilIdle
	for errors.Is(waiter.Read(serve), os.ErrDeadlineExceeded) {
		_ = l.file.SetReadDeadline(time.Time{})
	}
}

// post adds a socket to one of the lists that l.mu guards, and wakes the loop.
func (l *loop) post(list *[]*socket, s *socket) {
	l.mu.Lock()
	*list = append(*list, s)
	wake := l.sleeping
	l.sleeping = false
	l.mu.Unlock()
	if wake {
		_ = l.file.SetReadDeadline(time.Unix(1, 0))
	}
}

// serveUntilIdle makes rounds until there is nothing to do, and returns false to wait for more.
func (l *loop) serveUntilIdle(uintptr) bool {
	l.mu.Lock()
	l.sleeping = false
	l.mu.Unlock()
	for {
		ready := l.readRound()
		l.writeRound()
		if ready == 0 && l.fallAsleep() {
			return false
		}
		runtime.Gosched() // On a single core, the commit that these reads asked for runs now.
	}
}

func (l *loop) fallAsleep() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sleeping = len(l.arrived)+len(l.due)+len(l.unread)+len(l.bulk) == 0 && (len(l.paused) == 0 || l.resuming.Load())
	return l.sleeping
}

// swap empties a list, and returns what it held. That stays valid until the next swap with the same spare.
func swap(list, spare *[]*socket) []*socket {
	clear(*spare)
	*list, *spare = (*spare)[:0], *list
	return *spare
}

// readRound gives each socket that has input one turn, and returns how many epoll knew of.
func (l *loop) readRound() (ready int) {
	l.mu.Lock()
	arrived := swap(&l.arrived, &l.spare[0])
	l.mu.Unlock()
	for _, s := range arrived {
		if s != nil {
			s.register()
		}
	}
	if len(l.paused) > 0 && !l.resuming.Load() {
		for _, s := range swap(&l.paused, &l.spare[0]) {
			s.resume()
		}
	}
	for _, s := range swap(&l.unread, &l.spare[1]) {
		s.listedUnread = false
		s.serveInput()
	}

	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(l.fd), uintptr(unsafe.Pointer(&l.events)), roundSockets, 0, 0, 0)
	if errno != 0 {
		return 1 // It was interrupted.
	}
	for _, event := range l.events[:n] {
		l.sockets[event.Fd].serve(event.Events)
	}
	return int(n)
}

// writeRound writes the new output, and then what is left of large output.
func (l *loop) writeRound() {
	l.mu.Lock()
	due := swap(&l.due, &l.spare[2])
	l.mu.Unlock()
	for _, s := range due {
		s.flush(l.bytesWritten >= roundBytes)
	}
	for start, turns := l.bytesWritten, len(l.bulk); turns > 0 && l.bytesWritten-start < roundBytes; turns-- {
		s := l.bulk[0]
		l.bulk[0], l.bulk, s.listedBulk = nil, l.bulk[1:], false
		s.flush(false)
	}
	if l.bytesWritten > 0 || l.packetsWritten > 0 {
		l.hub.bytesWritten.Add(l.bytesWritten)
		l.hub.packetsWritten.Add(l.packetsWritten)
		l.bytesWritten, l.packetsWritten = 0, 0
	}
}

// pause lists a socket to be resumed once the hub's Throttle has returned.
func (l *loop) pause(s *socket) {
	l.paused = append(l.paused, s)
	if len(l.paused) > 1 {
		return
	}
	l.resuming.Store(true)
	l.hub.open.Go(func() {
		l.hub.opt.Throttle()
		l.resuming.Store(false)
		l.post(&l.arrived, nil) // It only wakes the loop.
	})
}
