package harness

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

// Blocks lie below the ports that the system gives to outgoing connections, so a port stays free across a restart.
const (
	firstPort = 10000
	blockSize = 100
	blocks    = 220
)

// Ports returns the first of 99 free ports in a row. The test holds the hundredth, which keeps other tests, in this
// process or another, out of the block.
func Ports(t testing.TB) int {
	t.Helper()
	for _, block := range rand.Perm(blocks) {
		base := firstPort + block*blockSize
		claim, err := net.Listen("tcp", Loopback(base+blockSize-1))
		if err != nil {
			continue
		}
		if allFree(base, blockSize-1) {
			t.Cleanup(func() { claim.Close() })
			return base
		}
		claim.Close()
	}
	t.Fatal("no block of ports is free")
	return 0
}

// allFree keeps other tests from forking meanwhile: their child would hold a port for a moment.
func allFree(base, count int) bool {
	defer holdForks()()
	for port := base; port < base+count; port++ {
		l, err := net.Listen("tcp", Loopback(port))
		if err != nil {
			return false
		}
		l.Close()
	}
	return true
}

// Loopback is the address of a port on this machine.
func Loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
