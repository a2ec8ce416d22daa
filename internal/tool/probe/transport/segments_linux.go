package transport

import (
	"net"

	"golang.org/x/sys/unix"
)

// addSegments adds the kernel's counters for a socket, if it gives them.
func (r *Reading) addSegments(socket *net.TCPConn) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil || info.Segs_out == 0 { // Some sandboxes answer with zeros.
			return
		}
		r.Segments += int64(info.Segs_out) + int64(info.Segs_in)
		r.Retransmissions += int64(info.Total_retrans)
		r.HasSegments = true
		r.Sending = r.Sending || info.Unacked > 0 || info.Notsent_bytes > 0
	})
}
