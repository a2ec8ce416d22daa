package transport

import (
	"net"
	"sync"
	"sync/atomic"
)

// Reading is what one client's connections have carried, in both directions.
type Reading struct {
	Bytes           int64 // handed to and taken from the socket: with TLS and WebSocket, without TCP and IP headers
	Segments        int64 // with bare acknowledgements and retransmissions
	Retransmissions int64 // ours only: TCP does not tell of the broker's
	HasSegments     bool  // false where the system does not report them
	Sending         bool  // TCP holds bytes that the other end has not acknowledged
}

// Since returns what was added after an earlier reading.
func (r Reading) Since(earlier Reading) Reading {
	r.Bytes -= earlier.Bytes
	r.Segments -= earlier.Segments
	r.Retransmissions -= earlier.Retransmissions
	return r
}

// Meter adds up the connections of one client. Its zero value is ready.
type Meter struct {
	bytes atomic.Int64

	mu     sync.Mutex
	open   map[*net.TCPConn]struct{}
	closed Reading
}

// Read returns the totals so far.
func (m *Meter) Read() Reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	total := m.closed
	for socket := range m.open {
		total.addSegments(socket)
	}
	total.Bytes = m.bytes.Load()
	return total
}

// watch includes a socket's segments in the readings.
func (m *Meter) watch(socket *net.TCPConn) net.Conn {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.open == nil {
		m.open = map[*net.TCPConn]struct{}{}
	}
	m.open[socket] = struct{}{}
	return watched{socket, m}
}

type watched struct {
	*net.TCPConn
	meter *Meter
}

// Close keeps the socket's counters, which go with it.
func (w watched) Close() error {
	w.meter.mu.Lock()
	defer w.meter.mu.Unlock()
	if _, open := w.meter.open[w.TCPConn]; open {
		delete(w.meter.open, w.TCPConn)
		w.meter.closed.addSegments(w.TCPConn)
		w.meter.closed.Sending = false
	}
	return w.TCPConn.Close()
}

// count includes a stream's bytes in the readings.
func (m *Meter) count(stream net.Conn) net.Conn { return counted{stream, &m.bytes} }

type counted struct {
	net.Conn
	bytes *atomic.Int64
}

func (c counted) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.bytes.Add(int64(n))
	return n, err
}

// Write counts first, so that a reading taken once the answer is in cannot miss the request.
func (c counted) Write(b []byte) (int, error) {
	c.bytes.Add(int64(len(b)))
	n, err := c.Conn.Write(b)
	c.bytes.Add(int64(n - len(b)))
	return n, err
}
