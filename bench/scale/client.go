package scale

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/waybill-broker/waybill/bench/load"
)

const (
	batch       = 1000 // packets sent before their answers are read
	waitTimeout = 2 * time.Minute
)

// client is an MQTT 3.1.1 client for bulk work. It writes only when it is about to wait.
type client struct {
	conn net.Conn
	in   *bufio.Reader
	out  *bufio.Writer
}

// withClient connects, calls use and disconnects.
func withClient(address, id string, persistent bool, use func(*client) error) error {
	c, err := connect(address, id, persistent)
	if err != nil {
		return err
	}
	err = use(c)
	c.send(packets.NewControlPacket(packets.Disconnect))
	return errors.Join(err, c.out.Flush(), c.conn.Close())
}

func connect(address, id string, persistent bool) (*client, error) {
	if err := load.CheckLoopback(address); err != nil {
		return nil, err
	}
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	c := &client{conn, bufio.NewReaderSize(conn, 64<<10), bufio.NewWriterSize(conn, 64<<10)}
	c.send(&packets.ConnectPacket{
		FixedHeader:  packets.FixedHeader{MessageType: packets.Connect},
		ProtocolName: "MQTT", ProtocolVersion: 4, ClientIdentifier: id, CleanSession: !persistent,
	})
	if _, err := receive[*packets.ConnackPacket](c); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return c, nil
}

// send buffers a packet. An error shows at the next flush.
func (c *client) send(p packets.ControlPacket) { _ = p.Write(c.out) }

func receive[T packets.ControlPacket](c *client) (want T, err error) {
	if c.in.Buffered() == 0 {
		if err := errors.Join(c.conn.SetDeadline(time.Now().Add(waitTimeout)), c.out.Flush()); err != nil {
			return want, err
		}
	}
	p, err := packets.ReadPacket(c.in)
	if err != nil {
		return want, err
	}
	got, ok := p.(T)
	if !ok {
		return want, fmt.Errorf("expected a %T, but got %v", want, p)
	}
	return got, nil
}

// subscribe subscribes to n filters at QoS 1.
func (c *client) subscribe(n int, filter func(int) string) error {
	for from := 0; from < n; from += batch {
		p := &packets.SubscribePacket{FixedHeader: packets.FixedHeader{MessageType: packets.Subscribe, Qos: 1}, MessageID: 1}
		for i := from; i < min(n, from+batch); i++ {
			p.Topics, p.Qoss = append(p.Topics, filter(i)), append(p.Qoss, 1)
		}
		c.send(p)
		ack, err := receive[*packets.SubackPacket](c)
		if err != nil {
			return err
		}
		if last := len(p.Topics) - 1; ack.ReturnCodes[last] != 1 {
			return fmt.Errorf("the subscription to %s was refused", p.Topics[last])
		}
	}
	return nil
}

// payload is the i-th message.
func payload(i int) []byte { return fmt.Appendf(nil, "%0*d", load.DefaultPayload, i) }

// publish sends n numbered messages at QoS 1, and waits for their acknowledgements.
func (c *client) publish(n int, retain bool, topic func(int) string) error {
	for from := 0; from < n; from += batch {
		count := min(n-from, batch)
		for i := range count {
			c.send(&packets.PublishPacket{
				FixedHeader: packets.FixedHeader{MessageType: packets.Publish, Qos: 1, Retain: retain},
				TopicName:   topic(from + i), MessageID: uint16(i + 1), Payload: payload(from + i),
			})
		}
		for range count {
			if _, err := receive[*packets.PubackPacket](c); err != nil {
				return err
			}
		}
	}
	return nil
}
