//go:build !linux && !darwin

package link

import "net"

// limitUnsent has no socket option to set here, so control can queue behind what the kernel has buffered.
func limitUnsent(net.Conn) {}
