//go:build !linux

package conn

import "net"

// pollers is empty on this system: every connection is a stream.
type pollers struct{}

func (*pollers) stop()                           {}
func (*pollers) adopt(*Conn, net.Conn) transport { return nil }
