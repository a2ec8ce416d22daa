// Package descriptors keeps clients from taking the file descriptors that the stores and the peers need: a store that
// cannot open a file stops the node.
//
// It counts nothing. POSIX hands out the lowest free number, so the numbers from a ceiling up stay free for others as long
// as no client is allowed to keep one.
package descriptors

import (
	"net"
	"syscall"
)

// maxReserve covers three stores with a thousand open tables each, the consensus files and the peers.
const maxReserve = 4096

// Use says whose connection a descriptor is.
type Use int

// The API may take an eighth of the reserve, so that an operator can still ask a full node for its status.
const (
	MQTT Use = iota
	API
)

// Spares reports whether a connection may keep the descriptor fd.
func (u Use) Spares(fd uintptr) bool {
	limit, limited := processLimit()
	reserve := min(limit/4, maxReserve)
	if u == API {
		reserve -= reserve / 8
	}
	return !limited || uint64(fd) < limit-reserve
}

// ForConsensus is how many connections the consensus port may take, up to most: a quarter of the reserve.
func ForConsensus(most int) int {
	if limit, limited := processLimit(); limited {
		return min(most, int(min(limit/4, maxReserve)/4))
	}
	return most
}

// Guard returns a listener that closes each connection whose descriptor cannot be spared, and then calls refused.
func (u Use) Guard(l net.Listener, refused func()) net.Listener { return &guard{l, u, refused} }

type guard struct {
	net.Listener
	use     Use
	refused func()
}

func (g *guard) Accept() (net.Conn, error) {
	for {
		conn, err := g.Listener.Accept()
		if err != nil || g.spares(conn) {
			return conn, err
		}
		_ = conn.Close()
		g.refused()
	}
}

func (g *guard) spares(conn net.Conn) bool {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return true
	}
	raw, err := socket.SyscallConn()
	spared := false
	return err == nil && raw.Control(func(fd uintptr) { spared = g.use.Spares(fd) }) == nil && spared
}
