package load

// A client for loads in which every packet differs, so that none can be prepared as a Generator's are.

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"
)

const (
	pingreqByte  = 0xc0
	pingrespByte = 0xd0
)

// Raw is one connection that gathers QoS 0 packets, sends them together, and counts the messages that come to it.
type Raw struct {
	conn      net.Conn
	out       []byte
	delivered atomic.Int64
	pongs     chan struct{} // closed when the reader ends, after err is set
	err       error
}

// DialRaw connects with a clean session.
func DialRaw(ctx context.Context, address, clientID string) (*Raw, error) {
	conn, err := dial(ctx, Endpoint{Address: address}, clientID, false, nil, 0)
	if err != nil {
		return nil, err
	}
	r := &Raw{conn: conn, pongs: make(chan struct{}, 1)}
	go func() {
		r.err = r.read()
		close(r.pongs)
	}()
	return r, nil
}

// Subscribe gathers a SUBSCRIBE.
func (r *Raw) Subscribe(filter string) { r.out = append(r.out, subscribePacket(filter, 0)...) }

// Publish gathers a PUBLISH.
func (r *Raw) Publish(topic string, payload []byte) { r.out = appendPublish(r.out, topic, 0, payload) }

// Retain gathers a PUBLISH with the retain flag.
func (r *Raw) Retain(topic string, payload []byte) {
	start := len(r.out)
	r.Publish(topic, payload)
	r.out[start] |= 1
}

// Sync sends what was gathered, and waits until the broker has handled it and all that it owed has arrived.
func (r *Raw) Sync() error {
	_, err := r.conn.Write(append(r.out, pingreqByte, 0))
	if r.out = r.out[:0]; err != nil {
		return err
	}
	if _, open := <-r.pongs; !open {
		return r.err
	}
	return nil
}

// Delivered is how many messages have come.
func (r *Raw) Delivered() int64 { return r.delivered.Load() }

// Close ends the connection and its reader.
func (r *Raw) Close() {
	_ = r.conn.Close()
	for range r.pongs { //nolint:revive // It drains the channel.
	}
}

func (r *Raw) read() error {
	if err := r.conn.SetDeadline(time.Time{}); err != nil {
		return err
	}
	for in := bufio.NewReaderSize(r.conn, 64<<10); ; {
		first, _ := in.ReadByte() // An error shows in the next read.
		length, err := binary.ReadUvarint(in)
		if err != nil {
			return err
		}
		body, err := in.Peek(int(length))
		switch {
		case err != nil:
			return errors.Join(io.ErrUnexpectedEOF, err)
		case first&typeMask == publishByte:
			r.delivered.Add(1)
		case first == pingrespByte:
			r.pongs <- struct{}{}
		case first == subackByte && body[len(body)-1] == subscribeRefused:
			return errors.New("a subscription was refused")
		}
		_, _ = in.Discard(len(body)) // Peek has buffered it.
	}
}
