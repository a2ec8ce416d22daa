//go:build interop && linux

package test

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestInteropSlowSyncsTimeNobodyOut(t *testing.T) {
	t.Parallel()
	const messages = 200 // of 1 MB, twenty a second
	n := harness.Start(t)
	harness.Dial(t, n.MQTT, harness.Login{ID: "archive", Persistent: true}).Subscribe("stored", 1).Close()
	watcher := harness.Dial(t, n.MQTT, harness.Login{ID: "watcher"}).Subscribe("wills", 0).Subscribe("live", 1)
	healthy := harness.Dial(t, n.MQTT, harness.Login{ID: "healthy", KeepAlive: 2, Will: &paho.WillMessage{Topic: "wills", Payload: []byte("healthy")}})

	// The node stops reading from this one for longer than its keep-alive.
	storer := assert.Must(net.Dial("tcp", n.MQTT))
	defer storer.Close()
	connect := packets.Connect{ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: "storer", KeepAlive: 1, CleanStart: true}
	assert.Must(connect.WriteTo(storer))
	assert.Equal(t, assert.Must(packets.ReadPacket(storer)).Type, packets.CONNACK)
	stop := make(chan struct{})
	defer close(stop)
	go func() {
		pace := time.NewTicker(50 * time.Millisecond)
		defer pace.Stop()
		for i := 0; ; i++ {
			// A failed write shows as a missing acknowledgement.
			if i < messages {
				_, _ = (&packets.Publish{Topic: "stored", QoS: 1, PacketID: uint16(i + 1), Payload: make([]byte, 1e6)}).WriteTo(storer)
			} else {
				_, _ = new(packets.Pingreq).WriteTo(storer)
			}
			select {
			case <-pace.C:
			case <-stop:
				return
			}
		}
	}()
	endSlowSyncs := n.SlowSyncs(3 * time.Second)

	stored := make(chan error, 1)
	go func() { stored <- awaitPubacks(storer, messages) }()
	pace := time.Tick(100 * time.Millisecond)
	for range 100 {
		<-pace
		healthy.Publish("live", "here", 1)
		watcher.Expect("live", "here")
	}
	assert.Equal(t, len(stored), 0)
	endSlowSyncs()
	assert.NoError(t, <-stored)
}

func awaitPubacks(conn net.Conn, count int) error {
	for count > 0 {
		_ = conn.SetReadDeadline(time.Now().Add(harness.Patience))
		packet, err := packets.ReadPacket(conn)
		if err != nil {
			return err
		}
		if ack, ok := packet.Content.(*packets.Puback); ok && ack.ReasonCode == packets.PubackSuccess {
			count--
		} else if packet.Type != packets.PINGRESP {
			return fmt.Errorf("got %v, and want a PUBACK of success", packet.Content)
		}
	}
	return nil
}
