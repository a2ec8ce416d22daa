// Package transport connects to a broker by URL, and meters what the connection costs.
package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/coder/websocket"
)

// Target is where a broker listens.
type Target struct {
	url       url.URL // with a port, and without credentials
	secure    bool
	websocket bool
	coap      bool
}

// Parse reads an mqtt, mqtts, ws, wss, coap or coaps URL; HOST:PORT alone means mqtt. login is nil unless the URL holds a user.
func Parse(text string) (target Target, login *url.Userinfo, err error) {
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = "mqtt://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" {
		// The text is not quoted: it may hold a password.
		return Target{}, nil, errors.New("--broker must be a URL such as mqtt://127.0.0.1:1883")
	}
	var port string
	switch u.Scheme {
	case "mqtt", "tcp":
		port = "1883"
	case "mqtts", "ssl", "tls":
		port, target.secure = "8883", true
	case "ws":
		port, target.websocket = "80", true
	case "wss":
		port, target.websocket, target.secure = "443", true, true
	case "coap":
		port, target.coap = "5683", true
	case "coaps":
		port, target.coap, target.secure = "5684", true, true
	default:
		return Target{}, nil, fmt.Errorf("--broker cannot start with %s://: use mqtt, mqtts, ws, wss, coap or coaps", u.Scheme)
	}
	port = cmp.Or(u.Port(), port)
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return Target{}, nil, fmt.Errorf("--broker has port %s: a port is from 1 to 65535", port)
	}
	if target.websocket {
		u.Path = cmp.Or(u.Path, "/mqtt")
	}
	login, u.User, u.Host = u.User, nil, net.JoinHostPort(u.Hostname(), port)
	target.url = *u
	return target, login, nil
}

// IsCoAP reports whether the broker is reached by CoAP, and so with DialDatagrams.
func (t Target) IsCoAP() bool { return t.coap }

// String leaves out the query, where some services take a token.
func (t Target) String() string { return t.url.Scheme + "://" + t.url.Host + t.url.EscapedPath() }

// Dialer makes connections to one broker.
type Dialer struct {
	Target Target
	TLS    *tls.Config // nil trusts the system's authorities
	Meter  *Meter

	// Through, if set, is put between the socket and TLS. It owns the socket.
	Through func(net.Conn) net.Conn
}

// Conn is a stream of MQTT bytes.
type Conn struct {
	io.ReadWriter
	base net.Conn // below TLS and WebSocket
	ws   *websocket.Conn
}

// SetWriteDeadline bounds writes. One that fails ends the stream.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.base.SetWriteDeadline(t) }

// Close ends the connection at once, without waiting for the broker. It may be called again, from any goroutine.
func (c *Conn) Close() {
	_ = c.base.Close()
	if c.ws != nil {
		_ = c.ws.CloseNow()
	}
}

// Dial connects. ctx bounds the handshakes only.
func (d Dialer) Dial(ctx context.Context) (*Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", d.Target.url.Host)
	if err != nil {
		return nil, Unreachable(d.Target, err)
	}
	base := d.Meter.watch(socket.(*net.TCPConn))
	if d.Through != nil {
		base = d.Through(base)
	}
	base = d.Meter.count(base)
	c, stream := &Conn{base: base}, base
	if d.Target.secure {
		stream, err = d.secure(ctx, base)
	}
	if err == nil && d.Target.websocket {
		if c.ws, err = d.upgrade(ctx, stream); err == nil {
			stream = websocket.NetConn(context.WithoutCancel(ctx), c.ws, websocket.MessageBinary)
		}
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	c.ReadWriter = stream
	return c, nil
}

func (d Dialer) secure(ctx context.Context, base net.Conn) (net.Conn, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if d.TLS != nil {
		config = d.TLS.Clone()
	}
	config.ServerName = d.Target.url.Hostname()
	stream := tls.Client(base, config)
	err := stream.HandshakeContext(ctx)
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return nil, fmt.Errorf("the certificate of %s is not trusted (%w): pass its authority with --cacert, and use a host name that it holds",
			d.Target, untrusted.Err)
	}
	if err != nil {
		return nil, fmt.Errorf("TLS with %s failed (%w): check that this port speaks TLS, and whether it wants --cert and --cert-key", d.Target, err)
	}
	return stream, nil
}

// upgrade speaks HTTP on stream and nowhere else: it takes no proxy and follows no redirect.
func (d Dialer) upgrade(ctx context.Context, stream net.Conn) (*websocket.Conn, error) {
	dial := func(context.Context, string, string) (net.Conn, error) { return stream, nil }
	client := &http.Client{
		Transport:     &http.Transport{DialContext: dial, DialTLSContext: dial},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	options := &websocket.DialOptions{HTTPClient: client, Subprotocols: []string{"mqtt"}}
	ws, response, err := websocket.Dial(ctx, d.Target.url.String(), options) //nolint:bodyclose // The library closes it.
	switch {
	case err == nil:
		return ws, nil
	case response != nil:
		return nil, fmt.Errorf("%s answered HTTP %d and opened no WebSocket: check the URL's port and path", d.Target, response.StatusCode)
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	return nil, fmt.Errorf("%s opened no WebSocket (%w): check the URL's scheme and port", d.Target, err)
}

// Unreachable explains an error of a socket that has found nobody.
func Unreachable(target Target, err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	return fmt.Errorf("cannot reach %s (%w): check the address, and that the broker is running", target, err)
}
