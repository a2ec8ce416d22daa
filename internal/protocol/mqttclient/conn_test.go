package mqttclient

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"testing"
	"testing/iotest"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

type readOnlyConn struct {
	net.Conn
	input io.Reader
}

func (c readOnlyConn) Read(p []byte) (int, error) { return c.input.Read(p) }

func TestAPacketOverTheLimitIsSkippedButCanBeAcknowledged(t *testing.T) {
	const limit = 2 * bufferSize
	var stream []byte
	for i, size := range []int{1, limit - 100, 5 * bufferSize, 2, limit + 1, 3} {
		stream = (&packet.Delivery{Topic: "t", QoS: 1, ID: uint16(i + 1), Payload: make([]byte, size)}).Append(stream, packet.V311)
	}
	for _, input := range []io.Reader{bytes.NewReader(stream), iotest.HalfReader(bytes.NewReader(stream))} {
		c := &Conn{Conn: readOnlyConn{input: input}, maxPacketSize: limit, buffer: make([]byte, 0, bufferSize)}
		var got []string
		for packets, err := c.ReadPackets(); err == nil; packets, err = c.ReadPackets() {
			for _, p := range packets {
				var publish packet.Publish
				assert.NoError(t, publish.DecodeID(p.Frame))
				got = append(got, fmt.Sprint(publish.ID, p.TooLarge))
			}
		}
		assert.DeepEqual(t, got, []string{"1 false", "2 false", "3 true", "4 false", "5 true", "6 false"})
	}
}

func TestARefusalDoesNotQuoteThePassword(t *testing.T) {
	c := &Conn{password: "hunter2"}
	assert.Equal(t, c.RefusalOf(&packet.Answer{Reason: reason.NotAuthorized, Detail: "hunter2 has expired"}).Error(), "not authorized (*** has expired)")
}
