package netlayer

// This file reads the PROXY protocol header that a load balancer sends.

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/pires/go-proxyproto"
)

// readAhead is no larger than the first read of MQTT, TLS or HTTP. That read therefore takes all that came with the
// header, and nothing stays hidden from an event loop that watches the socket.
const readAhead = 256

// BehindProxies returns a listener on which each connection from a proxy must start with a PROXY header, of version 1
// or 2, and has the address that this gives. Connections from elsewhere are left as they are. onBadHeader is told of
// a proxy that sends something else, but not of one that only connects to check the port.
func BehindProxies(l net.Listener, proxies []netip.Prefix, timeout time.Duration, onBadHeader func(proxy net.Addr, err error)) net.Listener {
	return &proxyListener{l, proxies, timeout, onBadHeader}
}

type proxyListener struct {
	net.Listener
	proxies     []netip.Prefix
	timeout     time.Duration
	onBadHeader func(proxy net.Addr, err error)
}

func (l *proxyListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	remote, isTCP := conn.RemoteAddr().(*net.TCPAddr)
	if !isTCP {
		return conn, nil
	}
	source := remote.AddrPort().Addr().Unmap().WithZone("")
	if !slices.ContainsFunc(l.proxies, func(proxy netip.Prefix) bool { return proxy.Contains(source) }) {
		return conn, nil
	}
	return &proxiedConn{Conn: conn, remote: remote, listener: l}, nil
}

// proxiedConn reads the header at its first use, so that a slow proxy does not hold up Accept.
type proxiedConn struct {
	net.Conn
	listener *proxyListener

	header sync.Once
	remote net.Addr
	rest   []byte // what was read beyond the header
	err    error
}

func (c *proxiedConn) readHeader() {
	_ = c.SetReadDeadline(time.Now().Add(c.listener.timeout))
	defer func() { _ = c.SetReadDeadline(time.Time{}) }()
	reader := bufio.NewReaderSize(c.Conn, readAhead)
	if _, c.err = reader.Peek(1); c.err != nil {
		return
	}
	header, err := proxyproto.Read(reader)
	if err != nil {
		c.listener.onBadHeader(c.remote, err)
		c.err = fmt.Errorf("the proxy sent no valid PROXY header: %w", err)
		return
	}
	if source, isTCP := header.SourceAddr.(*net.TCPAddr); isTCP && header.Command.IsProxy() { // A health check has none.
		c.remote = source
	}
	rest, _ := reader.Peek(reader.Buffered())
	c.rest = bytes.Clone(rest)
}

func (c *proxiedConn) Read(p []byte) (int, error) {
	c.header.Do(c.readHeader)
	switch {
	case c.err != nil:
		return 0, c.err
	case len(c.rest) > 0:
		n := copy(p, c.rest)
		c.rest = c.rest[n:]
		return n, nil
	default:
		return c.Conn.Read(p)
	}
}

func (c *proxiedConn) RemoteAddr() net.Addr {
	c.header.Do(c.readHeader)
	return c.remote
}

func (c *proxiedConn) NetConn() net.Conn { return c.Conn }
