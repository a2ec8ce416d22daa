// Package netlayer has what a listener may need beneath its protocol: Unix sockets, the PROXY protocol, and small TLS records.
package netlayer

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"syscall"
)

// ListenUnix binds a Unix socket. It replaces one that a killed process has left, but no live one and no other file.
func ListenUnix(path string) (net.Listener, error) {
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		conn, err := net.Dial("unix", path)
		if err == nil {
			_ = conn.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(path) // Listen reports a socket that stays.
		}
	}
	return net.Listen("unix", path)
}
