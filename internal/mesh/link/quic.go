package link

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/quic-go/quic-go"
)

func quicConfig() *quic.Config {
	return &quic.Config{
		HandshakeIdleTimeout:  handshakeTimeout,
		MaxIdleTimeout:        time.Minute, // The protocol above notices silence sooner.
		MaxIncomingStreams:    -1,
		MaxIncomingUniStreams: 2,
		// The connection's window always exceeds the data stream's, so data cannot use up what control needs.
		InitialStreamReceiveWindow:     1 << 20,
		MaxStreamReceiveWindow:         8 << 20,
		InitialConnectionReceiveWindow: 12 << 20,
		MaxConnectionReceiveWindow:     12 << 20,
	}
}

// quicConn gives each lane a one-way stream in each direction.
type quicConn struct {
	conn    *quic.Conn
	streams [2]*quic.SendStream
}

func dialQUIC(ctx context.Context, address string, config *tls.Config) (*Conn, error) {
	conn, err := quic.DialAddr(ctx, address, config, quicConfig())
	if err != nil {
		return nil, err
	}
	return openStreams(conn)
}

func openStreams(conn *quic.Conn) (*Conn, error) {
	q := &quicConn{conn: conn}
	for lane := range q.streams {
		stream, err := conn.OpenUniStream()
		if err != nil {
			q.close("a link needs two streams")
			return nil, err
		}
		stream.SetPriority(int8(lane), false)
		q.streams[lane] = stream
	}
	state := conn.ConnectionState().TLS
	return &Conn{
		Key: peerKey(state), Purpose: Purpose(state.NegotiatedProtocol), Transport: QUIC, Remote: conn.RemoteAddr(), transportConn: q,
	}, nil
}

func (q *quicConn) write(lane Lane, fragments []byte) error {
	_, err := q.streams[lane].Write(fragments)
	return asCloseError(err)
}

func (q *quicConn) read(consume func(io.Reader) error) error {
	ctx, stop := context.WithCancelCause(context.Background())
	var readers sync.WaitGroup
	for range q.streams {
		stream, err := q.conn.AcceptUniStream(ctx)
		if err != nil {
			stop(err)
			break
		}
		readers.Go(func() {
			defer context.AfterFunc(ctx, func() { _ = stream.SetReadDeadline(time.Now()) })()
			stop(consume(bufio.NewReader(stream)))
		})
	}
	readers.Wait()
	stop(nil)
	return asCloseError(context.Cause(ctx))
}

func (q *quicConn) close(reason string) { _ = q.conn.CloseWithError(0, reason) }

func asCloseError(err error) error {
	if closed, ok := errors.AsType[*quic.ApplicationError](err); ok && closed.Remote {
		return &CloseError{shorten(closed.ErrorMessage)}
	}
	return err
}
