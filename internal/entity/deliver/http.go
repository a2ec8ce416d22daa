package deliver

// This file sends notifications over HTTP/1.1. Waiting for each answer would limit a subscription to one notification
// for each round trip, and several connections would lose the order. So a backlog is pipelined (RFC 9112, section
// 9.3.2), which net/http's client cannot do.

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// maxPipelineBytes is how much may be sent that has not been answered.
	maxPipelineBytes = 256 << 10
	// maxDirectWriteBytes is how much a socket takes without waiting for the receiver to read.
	maxDirectWriteBytes = 8 << 10
	// maxAnswerBytes is how much of an answer is read. A longer one costs its connection.
	maxAnswerBytes = 1 << 20
)

type httpConnection struct {
	socket     net.Conn
	limited    io.LimitedReader
	answers    *bufio.Reader
	requests   []byte
	persistent bool // the receiver has kept it open after an answer
}

func openHTTP(ctx context.Context, socket net.Conn, m *Message) (connection, error) {
	if m.URL.Scheme == "https" {
		secured := tls.Client(socket, &tls.Config{ServerName: m.URL.Hostname(), MinVersion: tls.VersionTLS12})
		if err := secured.HandshakeContext(ctx); err != nil {
			return nil, err
		}
		socket = secured
	}
	c := &httpConnection{socket: socket, limited: io.LimitedReader{R: socket}}
	c.answers = bufio.NewReader(&c.limited)
	return c, nil
}

func (c *httpConnection) close() { _ = c.socket.Close() }

func (c *httpConnection) send(ctx context.Context, messages []Message) (statuses []int, reusable bool, err error) {
	defer context.AfterFunc(ctx, c.close)()
	requests, count := appendRequest(c.requests[:0], &messages[0]), 1
	for ; c.persistent && count < len(messages) && len(requests) < maxPipelineBytes; count++ {
		requests = appendRequest(requests, &messages[count])
	}
	if cap(requests) <= 2*maxPipelineBytes {
		c.requests = requests
	}
	_ = c.socket.SetDeadline(time.Now().Add(messages[0].timeout())) // If it fails, so does the write.
	if len(requests) > maxDirectWriteBytes {
		finishWriting := c.writeInBackground(requests)
		defer func() { reusable = finishWriting(reusable) }()
	} else if _, err := c.socket.Write(requests); err != nil {
		return nil, false, err
	}
	for i := range messages[:count] {
		if i > 0 {
			_ = c.socket.SetReadDeadline(time.Now().Add(messages[i].timeout()))
		}
		var status int
		if status, c.persistent, err = c.readAnswer(messages[i].Method); err != nil {
			return statuses, false, err
		}
		if statuses = append(statuses, status); !c.persistent {
			break
		}
	}
	return statuses, c.persistent, nil
}

// writeInBackground lets answers be read while requests are written. Otherwise the timeout of the first request would
// have to last for the whole pipeline, and a receiver whose answers fill the socket would stop reading. A write that
// fails shows as a missing answer. finish ends the write, and reports whether the connection can still be used.
func (c *httpConnection) writeInBackground(requests []byte) (finish func(reusable bool) bool) {
	_ = c.socket.SetWriteDeadline(time.Time{})
	written := make(chan error, 1)
	go func() {
		_, err := c.socket.Write(requests)
		written <- err
	}()
	return func(reusable bool) bool {
		if !reusable {
			c.close()
		}
		_ = c.socket.SetWriteDeadline(time.Now().Add(DefaultTimeout)) // A receiver may answer before it has read all.
		return <-written == nil && reusable
	}
}

func (c *httpConnection) readAnswer(method string) (status int, persistent bool, err error) {
	var request *http.Request
	if method == http.MethodHead {
		request = &http.Request{Method: method}
	}
	c.limited.N = maxAnswerBytes
	for status < http.StatusOK {
		answer, err := http.ReadResponse(c.answers, request)
		if err != nil {
			return 0, false, err
		}
		if answer.Close && answer.StatusCode >= http.StatusOK {
			c.close() // There is no need to wait for the body.
		}
		status, persistent = answer.StatusCode, answer.Body.Close() == nil && !answer.Close // Close reads the body.
	}
	return status, persistent, nil
}

func appendRequest(b []byte, m *Message) []byte {
	b = append(append(append(b, m.Method...), ' '), m.URL.RequestURI()...)
	b = appendField(append(b, " HTTP/1.1\r\n"...), "Host", m.URL.Host)
	for _, field := range m.Header {
		b = appendField(b, field.Name, field.Value)
	}
	isLogin := func(field Field) bool { return strings.EqualFold(field.Name, "Authorization") }
	if user := m.URL.User; user != nil && !slices.ContainsFunc(m.Header, isLogin) {
		password, _ := user.Password()
		b = appendField(b, "Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	b = strconv.AppendInt(append(b, "Content-Length: "...), int64(len(m.Body)), 10)
	return append(append(b, "\r\n\r\n"...), m.Body...)
}

func appendField(b []byte, name, value string) []byte {
	return append(append(append(append(b, name...), ": "...), value...), "\r\n"...)
}
