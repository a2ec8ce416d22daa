//go:build !linux

package transport

import "net"

// addSegments adds nothing: segments are read on Linux only.
func (*Reading) addSegments(*net.TCPConn) {}
