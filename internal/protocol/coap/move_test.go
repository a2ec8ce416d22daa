package coap

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	"github.com/pion/dtls/v3"
	"github.com/plgd-dev/go-coap/v3/message/codes"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/protocol/coap/dtlsmux"
	"github.com/waybill-broker/waybill/internal/protocol/coap/wire"
)

// nat is a client's socket that can move to a second port. It counts that port's bytes, with their headers.
type nat struct {
	net.PacketConn
	second         *net.UDPConn
	moved          atomic.Bool
	sent, received atomic.Int64
}

func (n *nat) WriteTo(data []byte, to net.Addr) (int, error) {
	if !n.moved.Load() {
		return n.PacketConn.WriteTo(data, to)
	}
	n.sent.Add(int64(len(data) + wire.UDPHeaders))
	return n.second.WriteTo(data, to)
}

func (n *nat) passOn() {
	for buffer := make([]byte, dtlsmux.MaxDatagram); ; {
		size, err := n.second.Read(buffer)
		if err != nil {
			return
		}
		n.received.Add(int64(size + wire.UDPHeaders))
		_, _ = n.second.WriteTo(buffer[:size], n.LocalAddr())
	}
}

// moveObserver returns an observer of the topic a on DTLS that has just moved, and the ping that its new address got.
func (r *rig) moveObserver() (d *device, n *nat, ping *wire.Message) {
	key, socket := []byte("key"), newSocket()
	r.ServeDTLS(socket, mqtt.ConnInfo{}, func() dtlsmux.Settings { return dtlsmux.Settings{Key: func(string) []byte { return key }} })
	n = &nat{PacketConn: newSocket(), second: newSocket()}
	go n.passOn()
	conn := assert.Must(dtls.ClientWithOptions(n, socket.LocalAddr(), dtls.WithConnectionIDGenerator(dtls.OnlySendCIDGenerator()),
		dtls.WithCipherSuites(dtls.TLS_PSK_WITH_AES_128_CCM_8), dtls.WithPSKIdentityHint([]byte("truck")),
		dtls.WithPSK(func([]byte) ([]byte, error) { return key, nil })))
	r.t.Cleanup(func() {
		_ = conn.Close()
		_ = n.second.Close()
	})
	ctx, cancel := context.WithTimeout(r.t.Context(), assert.Timeout)
	defer cancel()
	assert.NoError(r.t, conn.HandshakeContext(ctx))
	d = &device{t: r.t, conn: conn}
	d.observe("ps/a?qos=0")

	// Pion passes a record on before it notes the address, so only the second is sure to be answered there.
	n.moved.Store(true)
	d.write(wire.Empty(wire.Confirmable, 1000))
	d.write(wire.Empty(wire.Confirmable, 1001))
	for range 3 {
		if m := d.next(); m.Type == wire.Confirmable {
			ping = m
		}
	}
	return d, n, ping
}

func TestTheNewAddressOfAConnectionGetsLittleUntilItAnswersAPing(t *testing.T) {
	r := newRig(t)
	d, n, ping := r.moveObserver()
	large := numbered("a", wire.MaxBlockSize)
	r.publish("b", large, 0, true)
	r.publish("a", large, 0, false)
	get := d.request(codes.GET, "ps/b", "")
	d.write(get.Encode())
	// These are the response to the registration, two resets, the ping, the notification and the answer.
	assert.Eventually(t, "the server has tried to send both", func() bool { return r.Stats().Sent == 6 })
	d.expectSilence()
	if sent, received := n.sent.Load(), n.received.Load(); received > 3*sent {
		t.Errorf("the address got %d bytes for %d", received, sent)
	}

	d.write(wire.Empty(wire.Reset, ping.ID))
	for answered := false; !answered; { // The client sends its request again, as it would after a loss.
		d.write(get.Encode())
		d.write(wire.Empty(wire.Confirmable, 2000))
		for m := d.next(); m.Type != wire.Reset; m = d.next() {
			answered = answered || string(m.Payload) == large
		}
	}
	for range 10 {
		r.publish("a", large, 0, false)
		assert.Equal(t, string(d.notified().Payload), large)
	}
}

func TestGuessesAtThePingEndTheConnection(t *testing.T) {
	r := newRig(t)
	d, _, ping := r.moveObserver()
	for i := range uint16(maxStrayAnswers + 1) {
		d.write(wire.Empty(wire.Reset, ping.ID+1+i))
	}
	assert.Eventually(t, "the connection has ended", func() bool { return r.Stats().Peers == 0 })
}
