//go:build !linux

package conn

import "net"

// loops is empty on this system: every connection is a stream.
type loops struct{}

func (*loops) stop()                           {}
func (*loops) adopt(*Conn, net.Conn) transport { return nil }
