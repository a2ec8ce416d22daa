// Package mqttclient opens a connection to an MQTT broker, and reads its packets. Bridges and commands build on it.
package mqttclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

const (
	// connectTimeout is the time from the first byte to the CONNACK.
	connectTimeout = 15 * time.Second
	// maxDetail is how many characters of a broker's own words a Refusal keeps.
	maxDetail = 300
)

// Dialer says how to reach brokers.
type Dialer struct {
	TLS           *tls.Config // for mqtts and wss; nil trusts the system's authorities
	LocalAddr     net.Addr    // nil is any
	MaxPacketSize int         // of what is read; see Conn.ReadPackets
}

// Refusal is a CONNACK or a DISCONNECT with which a broker has turned the client away.
type Refusal struct {
	Reason reason.Code
	Detail string // the broker's own words, if it gave any
}

func (r *Refusal) Error() string {
	text := map[reason.Code]string{
		reason.UnsupportedProtocolVersion: "it does not speak this version of MQTT",
		reason.ClientIDNotValid:           "it does not accept the client id",
		reason.BadUserNameOrPassword:      "the user name or the password is wrong",
		reason.NotAuthorized:              "not authorized",
		reason.ServerUnavailable:          "it is unavailable",
		reason.ServerBusy:                 "it is busy",
		reason.Banned:                     "the client is banned",
		reason.ServerShuttingDown:         "it is shutting down",
		reason.SessionTakenOver:           "another client has connected with the same client id",
		reason.PacketTooLarge:             "the packet is too large",
		reason.QuotaExceeded:              "a quota is exceeded",
	}[r.Reason]
	text = cmp.Or(text, fmt.Sprintf("reason code 0x%02X", byte(r.Reason)))
	if r.Detail != "" {
		return text + " (" + r.Detail + ")"
	}
	return text
}

// RefusalOf returns what an answer with a failed reason says. If the broker's words quote the password, that is left out.
func (c *Conn) RefusalOf(answer *packet.Answer) *Refusal {
	detail := answer.Detail
	if c.password != "" {
		detail = strings.ReplaceAll(detail, c.password, "***")
	}
	return &Refusal{answer.Reason, fmt.Sprintf("%.*s", maxDetail, detail)}
}

// Connect opens a connection to a URL with the scheme mqtt, mqtts, ws or wss, and logs in. No error quotes the URL's
// path or query. ctx ends only the attempt, and not a connection that was made.
func (d *Dialer) Connect(ctx context.Context, u *url.URL, connect *packet.Connect) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	socket, err := d.dial(ctx, u)
	if err != nil {
		return nil, err
	}
	c := &Conn{
		Conn: socket, Version: connect.Version, password: string(connect.Password),
		maxPacketSize: d.MaxPacketSize, buffer: make([]byte, 0, bufferSize),
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	err = c.login(connect)
	if !stop() {
		err = fmt.Errorf("no CONNACK came (%w): check that this is an MQTT port", ctx.Err())
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return c, nil
}

func (c *Conn) login(connect *packet.Connect) error {
	if _, err := c.Write(connect.Append(nil)); err != nil {
		return err
	}
	first, err := c.readPacket()
	switch {
	case err != nil:
		return err
	case first.Type() != packet.TypeConnack || c.Connack.Decode(first.Frame, c.Version) != nil:
		return errors.New("the answer is not a CONNACK: check the URL's scheme and port")
	case c.Connack.Reason.Failed():
		return c.RefusalOf(&c.Connack)
	}
	return nil
}

func (d *Dialer) dial(ctx context.Context, u *url.URL) (net.Conn, error) {
	dialer := &net.Dialer{LocalAddr: d.LocalAddr}
	switch u.Scheme {
	case "mqtt":
		return dialer.DialContext(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "1883")))
	case "mqtts":
		return (&tls.Dialer{NetDialer: dialer, Config: d.TLS}).DialContext(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "8883")))
	default:
		return d.dialWebSocket(ctx, dialer, *u)
	}
}

func (d *Dialer) dialWebSocket(ctx context.Context, dialer *net.Dialer, u url.URL) (net.Conn, error) {
	u.Path = cmp.Or(u.Path, "/mqtt")
	var underlying net.Conn
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: d.TLS}
	transport.DialContext = func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		underlying, err = dialer.DialContext(ctx, network, address)
		return underlying, err
	}
	defer transport.CloseIdleConnections()
	client := &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	socket, _, err := websocket.Dial(ctx, u.String(), &websocket.DialOptions{HTTPClient: client, Subprotocols: []string{"mqtt"}}) //nolint:bodyclose // The library closes it.
	if withURL := new(url.Error); errors.As(err, &withURL) {
		err = withURL.Err
	}
	if err != nil {
		return nil, err
	}
	return &webSocketConn{websocket.NetConn(context.WithoutCancel(ctx), socket, websocket.MessageBinary), socket, underlying}, nil
}

// webSocketConn closes at once, and has the deadlines of its TCP connection. Those of the library do not report a timeout
// as one, and its Close waits for the other end.
type webSocketConn struct {
	net.Conn
	socket     *websocket.Conn
	underlying net.Conn
}

func (c *webSocketConn) NetConn() net.Conn                  { return c.underlying }
func (c *webSocketConn) Close() error                       { return c.socket.CloseNow() }
func (c *webSocketConn) SetReadDeadline(t time.Time) error  { return c.underlying.SetReadDeadline(t) }
func (c *webSocketConn) SetWriteDeadline(t time.Time) error { return c.underlying.SetWriteDeadline(t) }
