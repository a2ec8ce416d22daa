package dtlsmux

import (
	"context"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pion/dtls/v3"
	"github.com/pion/dtls/v3/pkg/protocol/handshake"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

func newSocket(t *testing.T) *net.UDPConn {
	socket := assert.Must(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	t.Cleanup(func() { _ = socket.Close() })
	return socket
}

// echoServer answers each record with its client's identity and the record.
type echoServer struct {
	*mux
	connections atomic.Int64
}

func startEchoServer(t *testing.T) *echoServer {
	s := new(echoServer)
	s.mux = newMux(newSocket(t), Options{
		Settings: func() Settings {
			return Settings{Key: func(identity string) []byte { return []byte("key of " + identity) }}
		},
		Timeout: time.Hour, Refused: func(netip.AddrPort, error) {},
		Handle: func(conn *Conn, info mqtt.ConnInfo) {
			s.connections.Add(1)
			defer s.connections.Add(-1)
			buffer := make([]byte, MaxDatagram)
			for {
				size, err := conn.Read(buffer)
				if HasEnded(err) {
					return
				} else if err == nil {
					_, _ = io.WriteString(conn, info.PreSharedKey.Identity+": "+string(buffer[:size]))
				}
			}
		},
	})
	var serving sync.WaitGroup
	serving.Go(s.run)
	t.Cleanup(func() {
		_ = s.socket.Close()
		serving.Wait()
		assert.Equal(t, len(s.handshakes)+len(s.established)+len(s.byID)+s.unverified.Len(), 0)
	})
	return s
}

func (s *echoServer) dial(t *testing.T, socket net.PacketConn, identity string, more ...dtls.ClientOption) *dtls.Conn {
	conn := assert.Must(dtls.ClientWithOptions(socket, s.socket.LocalAddr(), append(more,
		dtls.WithCipherSuites(dtls.TLS_PSK_WITH_AES_128_CCM_8), dtls.WithPSKIdentityHint([]byte(identity)),
		dtls.WithPSK(func([]byte) ([]byte, error) { return []byte("key of " + identity), nil }))...))
	t.Cleanup(func() { _ = conn.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), assert.Timeout)
	defer cancel()
	assert.NoError(t, conn.HandshakeContext(ctx))
	return conn
}

func say(t *testing.T, conn net.Conn, text string) (answer string) {
	t.Helper()
	assert.NoError(t, conn.SetDeadline(time.Now().Add(assert.Timeout)))
	_, err := io.WriteString(conn, text)
	assert.NoError(t, err)
	buffer := make([]byte, 100)
	size, err := conn.Read(buffer)
	assert.NoError(t, err)
	return string(buffer[:size])
}

// movingSocket is a client's socket whose address a test can change, as a NAT does.
type movingSocket struct {
	net.PacketConn
	sendFrom atomic.Pointer[net.UDPConn]
	muted    atomic.Bool
}

func (m *movingSocket) WriteTo(data []byte, to net.Addr) (int, error) {
	if m.muted.Load() {
		return len(data), nil
	}
	if other := m.sendFrom.Load(); other != nil {
		return other.WriteTo(data, to)
	}
	return m.PacketConn.WriteTo(data, to)
}

// Close leaves the port open for its next user.
func (m *movingSocket) Close() error { return nil }

func TestADeviceThatHasRestartedConnectsFromTheSamePort(t *testing.T) {
	s, port := startEchoServer(t), newSocket(t)
	socket := &movingSocket{PacketConn: port}
	before := s.dial(t, socket, "before")
	assert.Equal(t, say(t, before, "hello"), "before: hello")
	socket.muted.Store(true)
	assert.NoError(t, before.Close())

	assert.Equal(t, say(t, s.dial(t, &movingSocket{PacketConn: port}, "after"), "hello"), "after: hello")
	assert.Eventually(t, "the old connection has ended", func() bool { return s.connections.Load() == 1 })
}

func TestAConnectionIDOutlastsAChangeOfAddress(t *testing.T) {
	s, moved := startEchoServer(t), newSocket(t)
	socket := &movingSocket{PacketConn: newSocket(t)}
	conn := s.dial(t, socket, "truck", dtls.WithConnectionIDGenerator(dtls.OnlySendCIDGenerator()))
	assert.Equal(t, say(t, conn, "here"), "truck: here")
	socket.sendFrom.Store(moved)
	go func() { // The answer comes to the new address, and is passed on.
		buffer := make([]byte, MaxDatagram)
		if size, err := moved.Read(buffer); err == nil {
			_, _ = moved.WriteTo(buffer[:size], socket.LocalAddr())
		}
	}()
	assert.Equal(t, say(t, conn, "there"), "truck: there")
}

// clientHello is about the shortest that gets an answer.
func clientHello() []byte {
	body := "\xfe\xfd" + string(make([]byte, 32)) + "\x00\x00" + "\x00\x02\xc0\xa8" + "\x01\x00" + "\x00\x00"
	size := string([]byte{0, 0, byte(len(body))})
	message := "\x01" + size + "\x00\x00" + "\x00\x00\x00" + size + body
	return []byte("\x16\xfe\xfd" + string(make([]byte, 8)) + string([]byte{0, byte(len(message))}) + message)
}

func TestStrayRecordsLeaveAConnectionAlone(t *testing.T) {
	s, socket := startEchoServer(t), newSocket(t)
	conn := s.dial(t, socket, "lamp")
	const header = "\xfe\xfd\x00\x00\x00\x00\x00\x00\x00\x09"
	for _, stray := range []string{
		"\x15" + header + "\x00\x02\x02\x28", "\x17" + header + "\x00\x02hi", "\x63" + header + "\x00\x02hi",
		"\x14" + header + "\x00\x01\x01" + "\x15" + header + "\x00\x02\x02\x28", string(clientHello()),
	} {
		_, err := socket.WriteTo([]byte(stray), s.socket.LocalAddr())
		assert.NoError(t, err)
		assert.Equal(t, say(t, conn, "still"), "lamp: still")
	}
}

func TestHandshakesWithoutACookieAreBoundedAndGetOnlyTheCookie(t *testing.T) {
	s, socket := startEchoServer(t), newSocket(t)
	hello, answer := clientHello(), make([]byte, MaxDatagram)
	_, err := socket.WriteTo(hello, s.socket.LocalAddr())
	assert.NoError(t, err)
	assert.NoError(t, socket.SetReadDeadline(time.Now().Add(assert.Timeout)))
	size := assert.Must(socket.Read(answer))
	if !startsWith(answer[:size], handshake.TypeHelloVerifyRequest) || size > len(hello) {
		t.Errorf("got %q for the %d bytes of a hello, want a cookie in no more", answer[:size], len(hello))
	}

	// These hellos are cut short, so that nothing is sent to their addresses.
	for port := range uint16(maxUnverified + 100) {
		s.route(netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), port), hello[:20])
	}
	assert.Eventually(t, "the oldest have ended", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return len(s.byID) <= maxUnverified
	})
	assert.Equal(t, say(t, s.dial(t, newSocket(t), "real"), "in"), "real: in")
}
