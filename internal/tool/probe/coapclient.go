package probe

// One CoAP client's message layer (RFC 7252, section 4), as a device keeps it.

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/protocol/coap/dtlsmux"
	"github.com/waybill-broker/waybill/internal/protocol/coap/wire"
	"github.com/waybill-broker/waybill/internal/tool/probe/transport"
)

// coapClient belongs to its trial's goroutine. Another only reads conn.
type coapClient struct {
	conn      net.Conn
	meter     transport.Meter
	carried   func(number, size int) // counts a datagram of a message's exchange
	ready     bool                   // its first request has succeeded
	lastID    uint16
	exchanges []*coapExchange
}

// coapExchange is a confirmable request that has not been acknowledged.
type coapExchange struct {
	number   int
	id       uint16
	datagram []byte
	attempts int
	timeout  time.Duration
	due      time.Time
}

// coapEvent is a datagram that a client has read, or else why it can read no more.
type coapEvent struct {
	from    *coapClient
	at      time.Time
	message *wire.Message
	size    int
	err     error
}

// A request's token is its message's number, in the four bytes that section 5.3.1 asks for.
func tokenOf(number int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(number)) }

func numberOf(token []byte) (number int, ok bool) {
	if len(token) != len(tokenOf(0)) {
		return 0, false
	}
	return int(int32(binary.BigEndian.Uint32(token))), true
}

func (c *coapClient) readAll(ctx context.Context, events chan<- coapEvent) {
	for buffer := make([]byte, dtlsmux.MaxDatagram); ; {
		size, err := c.conn.Read(buffer)
		e := coapEvent{from: c, at: time.Now(), size: size, err: err}
		if err == nil {
			var malformed error
			if e.message, malformed = wire.Decode(slices.Clone(buffer[:size])); malformed != nil {
				continue
			}
		}
		select {
		case events <- e:
		case <-ctx.Done():
			return
		}
		if err != nil {
			return
		}
	}
}

// write sends a datagram. One that fails counts as lost on the way.
func (c *coapClient) write(datagram []byte) { _, _ = c.conn.Write(datagram) }

// send gives a request its id and its token, and sends it.
func (c *coapClient) send(number int, request *wire.Message) {
	c.lastID++
	request.ID, request.Token = c.lastID, tokenOf(number)
	f := &coapExchange{number: number, id: request.ID, datagram: request.Encode(), timeout: wire.AckTimeout + rand.N(wire.AckTimeout/2)}
	c.transmit(f)
	if request.Type == wire.Confirmable {
		c.exchanges = append(c.exchanges, f)
	}
}

func (c *coapClient) transmit(f *coapExchange) {
	f.due = time.Now().Add(f.timeout << f.attempts)
	f.attempts++
	c.write(f.datagram)
	c.carried(f.number, len(f.datagram))
}

// retransmit sends again what is due, and gives up on a request that has had all its attempts.
func (c *coapClient) retransmit(now time.Time) {
	c.exchanges = slices.DeleteFunc(c.exchanges, func(f *coapExchange) bool { return now.After(f.due) && f.attempts > wire.MaxRetransmit })
	for _, f := range c.exchanges {
		if now.After(f.due) {
			c.transmit(f)
		}
	}
}

// finishExchange ends the exchange that an acknowledgement or a reset answers, and returns it or nil.
func (c *coapClient) finishExchange(id uint16) *coapExchange {
	i := slices.IndexFunc(c.exchanges, func(f *coapExchange) bool { return f.id == id })
	if i < 0 {
		return nil
	}
	f := c.exchanges[i]
	c.exchanges = slices.Delete(c.exchanges, i, i+1)
	return f
}
