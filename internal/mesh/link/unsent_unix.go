//go:build linux || darwin

package link

import (
	"net"

	"golang.org/x/sys/unix"
)

// maxUnsent is how much data the kernel may hold that it has not yet put on the network.
const maxUnsent = 128 << 10

// limitUnsent keeps a backlog out of the socket's buffer, where control would have to queue behind it.
// The link works without this, so errors are dropped.
func limitUnsent(conn net.Conn) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return
	}
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent) })
	}
}
