package scale

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/eclipse/paho.mqtt.golang/packets"
)

const (
	backlogClient = "backlog"
	backlogTopic  = "scale/backlog"
)

// Queue leaves n acknowledged messages for a persistent session that is away.
func Queue(address string, n int) error {
	return errors.Join(Await(address), Fill(address, n))
}

// Drain takes what Queue left, and fails unless each message comes once and in order. It calls sample now and then.
func Drain(address string, n int, sample func()) error {
	return withClient(address, backlogClient, true, func(c *client) error {
		for i := range n {
			m, err := receive[*packets.PublishPacket](c)
			if err != nil {
				return fmt.Errorf("after %d of %d messages: %w", i, n, err)
			}
			if !bytes.Equal(m.Payload, payload(i)) {
				return fmt.Errorf("message %d of the backlog is %s", i, m.Payload)
			}
			c.send(&packets.PubackPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Puback}, MessageID: m.MessageID})
			if i%(10*batch) == 0 {
				sample()
			}
		}
		c.send(packets.NewControlPacket(packets.Pingreq))
		_, err := receive[*packets.PingrespPacket](c) // And nothing more.
		return err
	})
}
