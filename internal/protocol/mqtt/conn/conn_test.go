package conn

import (
	"bytes"
	"crypto/tls"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	client "github.com/coder/websocket"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/protocol/mqtt/websocket"
)

// echo sends back each line that it gets, and then does what the line says.
type echo struct {
	conn  *Conn
	ready chan struct{}
	ended chan struct{}
	loop  atomic.Int64
}

func (e *echo) Receive(loop int, data []byte) (used int, next Next) {
	e.loop.Store(int64(loop))
	e.conn.Lock()
	defer e.conn.Unlock()
	for next == Read {
		size := bytes.IndexByte(data[used:], '\n') + 1
		if size == 0 {
			break
		}
		line := data[used : used+size]
		used += size
		if string(line) == "urgent\n" {
			e.conn.AppendUrgent([]byte("urgent\n"))
			continue
		}
		copy(e.conn.Extend(size)[:size], line)
		switch string(line) {
		case "barrier\n":
			e.conn.AddBarrier(1)
		case "yield\n":
			next = Yield
		case "pause\n":
			next = Pause
		case "close\n":
			e.conn.CloseAfterOutput()
		}
	}
	return used, next
}

func (*echo) Drained(int)        {}
func (e *echo) ConnectionEnded() { close(e.ended) }

// link is a client's connection to an echo.
type link struct {
	net.Conn
	t        *testing.T
	hub      *Hub
	echo     *echo
	synced   atomic.Uint64
	throttle chan struct{}
}

func (l *link) serve(nc net.Conn) {
	l.echo.conn = l.hub.New(nc, nil, l.echo)
	close(l.echo.ready)
	l.echo.conn.Run()
}

func (l *link) send(text string) {
	_, err := io.WriteString(l, text)
	assert.NoError(l.t, err)
}

func (l *link) expect(want string) {
	l.t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(l, got)
	assert.NoError(l.t, err)
	assert.Equal(l.t, string(got), want)
}

// dialSocket connects through TLS if there are configs, and without any HTTP.
func (l *link) dialSocket(server, client *tls.Config) net.Conn {
	listener := WrapListener(assert.Must(net.Listen("tcp", "127.0.0.1:0")))
	defer listener.Close()
	ours := assert.Must(net.Dial("tcp", listener.Addr().String()))
	theirs := assert.Must(listener.Accept())
	if server == nil {
		go l.serve(theirs)
		return ours
	}
	go func() {
		if secure := tls.Server(theirs, server); secure.Handshake() == nil {
			l.serve(secure)
		}
	}()
	return tls.Client(ours, client)
}

func (l *link) dial(kind string) net.Conn {
	var acceptor websocket.Acceptor
	web := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if nc, err := acceptor.Accept(w, r); err == nil {
			l.serve(nc)
		}
	}))
	web.Listener = WrapListener(web.Listener)
	l.t.Cleanup(web.Close)
	if kind == "ws" {
		web.Start()
	} else {
		web.StartTLS()
	}
	switch kind {
	case "pipe":
		ours, theirs := net.Pipe()
		go l.serve(theirs)
		return ours
	case "tcp":
		return l.dialSocket(nil, nil)
	case "tls":
		trusting := web.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
		trusting.ServerName = "127.0.0.1"
		return l.dialSocket(web.TLS, trusting)
	}
	socket, _, err := client.Dial(l.t.Context(), web.URL, &client.DialOptions{HTTPClient: web.Client()}) //nolint:bodyclose // Dial has no body to close.
	assert.NoError(l.t, err)
	return client.NetConn(l.t.Context(), socket, client.MessageBinary)
}

func overEachTransport(t *testing.T, test func(*testing.T, *link)) {
	for _, kind := range []string{"pipe", "tcp", "tls", "ws", "wss"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			l := &link{t: t, echo: &echo{ready: make(chan struct{}), ended: make(chan struct{})}, throttle: make(chan struct{})}
			l.hub = NewHub(Options{Loops: 2, Synced: l.synced.Load, Throttle: func() { <-l.throttle }})
			l.Conn = l.dial(kind)
			assert.NoError(t, l.SetDeadline(time.Now().Add(time.Minute)))
			l.send("hello\n")
			l.expect("hello\n")
			<-l.echo.ready
			assert.Equal(t, l.echo.loop.Load() != NoLoop, kind != "pipe" && runtime.GOOS == "linux")
			test(t, l)
			_ = l.Close()
			<-l.echo.ended
			l.hub.Close()
			assert.Equal(t, l.hub.backlog.Load(), 0)
		})
	}
}

func TestPacketsOfAnySizeArriveWholeAndInOrder(t *testing.T) {
	overEachTransport(t, func(t *testing.T, l *link) {
		random := rand.New(rand.NewPCG(1, 2))
		var all []byte
		for i := range 60 {
			all = append(append(all, bytes.Repeat([]byte{'A' + byte(i%26)}, random.IntN(1<<random.IntN(22)))...), "\nyield\n"...)
		}
		for rest := all; len(rest) > 0; { // Nothing is read meanwhile, so the server must hold its output.
			n := min(len(rest), 1+random.IntN(1<<random.IntN(20)))
			l.send(string(rest[:n]))
			rest = rest[n:]
		}
		got := make([]byte, len(all))
		_, err := io.ReadFull(l, got)
		assert.NoError(t, err)
		assert.Equal(t, bytes.Equal(got, all), true)
	})
}

func TestOutputWaitsForItsCommitAndOnlyAnUrgentPacketOvertakesIt(t *testing.T) {
	overEachTransport(t, func(_ *testing.T, l *link) {
		l.send("barrier\nstored\nurgent\nlast\n")
		l.expect("barrier\nurgent\n")
		l.synced.Store(1)
		l.hub.PassBarriers()
		l.expect("stored\nlast\n")
	})
}

func TestAFailedDiskEndsThoseWhoWaitForIt(t *testing.T) {
	overEachTransport(t, func(t *testing.T, l *link) {
		l.send("barrier\nstored\n")
		l.expect("barrier\n")
		l.hub.AbortWaiting()
		rest, _ := io.ReadAll(l)
		assert.Equal(t, string(rest), "")
	})
}

func TestAPausedConnectionGoesOnWhenTheThrottleReturns(t *testing.T) {
	overEachTransport(t, func(t *testing.T, l *link) {
		l.send("pause\nlater\n")
		l.expect("pause\n")
		assert.Eventually(t, "the pause", l.echo.conn.HasInput)
		l.echo.conn.Lock()
		l.echo.conn.AppendShared([]byte("from another\n"), 1)
		l.echo.conn.Unlock()
		l.expect("from another\n")
		close(l.throttle)
		l.expect("later\n")
	})
}

func TestClosingSendsAllOutputFirst(t *testing.T) {
	overEachTransport(t, func(t *testing.T, l *link) {
		l.send("barrier\nclose\n")
		l.expect("barrier\n")
		l.synced.Store(1)
		l.hub.PassBarriers()
		rest, err := io.ReadAll(l)
		assert.NoError(t, err)
		assert.Equal(t, string(rest), "close\n")
	})
}
