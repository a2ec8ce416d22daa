package broker_test

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/waybill-broker/waybill/internal/assert"
)

// peer is a client that does only what a test tells it.
type peer struct {
	t       *testing.T
	conn    net.Conn
	in      *bufio.Reader
	connack *packets.Connack
	lastID  uint16
}

// send writes the packets in one piece.
func (p *peer) send(list ...packets.Packet) {
	p.t.Helper()
	if err := p.trySend(list...); err != nil {
		p.t.Fatal(err)
	}
}

func (p *peer) trySend(list ...packets.Packet) error {
	var buf bytes.Buffer
	for _, packet := range list {
		if _, err := packet.WriteTo(&buf); err != nil {
			return err
		}
	}
	_ = p.conn.SetWriteDeadline(time.Now().Add(patience))
	_, err := p.conn.Write(buf.Bytes())
	return err
}

func (p *peer) read(within time.Duration) (packets.Packet, error) {
	_ = p.conn.SetReadDeadline(time.Now().Add(within))
	control, err := packets.ReadPacket(p.in)
	if err != nil {
		return nil, err
	}
	if m, ok := control.Content.(*packets.Publish); ok {
		m.Retain, m.Duplicate = control.Flags&1 != 0, control.Flags&8 != 0
	}
	return control.Content, nil
}

func expect[T packets.Packet](p *peer) T {
	p.t.Helper()
	packet, err := p.read(patience)
	got, ok := packet.(T)
	if !ok {
		p.t.Fatalf("want a %T, got %v, error %v", got, packet, err)
	}
	return got
}

// expectNothing checks that the answer to a ping is the next thing to come.
func (p *peer) expectNothing() {
	p.t.Helper()
	p.send(&packets.Pingreq{})
	expect[*packets.Pingresp](p)
}

// expectSilence is for timed tests, where the wait costs nothing and is exact.
func (p *peer) expectSilence(d time.Duration) {
	p.t.Helper()
	if packet, err := p.read(d); !errors.Is(err, os.ErrDeadlineExceeded) {
		p.t.Fatalf("want silence for %s, got %v, error %v", d, packet, err)
	}
}

func (p *peer) expectDisconnect(reason byte) {
	p.t.Helper()
	if d := expect[*packets.Disconnect](p); d.ReasonCode != reason || d.Properties.ReasonString == "" {
		p.t.Fatalf("want DISCONNECT 0x%02X with a reason string, got %v", reason, d)
	}
	p.expectEnd()
}

func (p *peer) expectEnd() {
	p.t.Helper()
	_ = p.conn.SetReadDeadline(time.Now().Add(patience))
	if rest, err := io.ReadAll(p.in); len(rest) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		p.t.Fatalf("want the connection closed, got % x, error %v", rest, err)
	}
}

func (p *peer) drop() { _ = p.conn.Close() }

func (p *peer) disconnect() {
	p.t.Helper()
	p.send(&packets.Disconnect{Properties: &packets.Properties{}})
	p.expectEnd()
}

func (p *peer) nextID() uint16 {
	p.lastID = p.lastID%65535 + 1
	return p.lastID
}

func (p *peer) trySubscribe(filter packets.SubOptions, props *packets.Properties) byte {
	p.t.Helper()
	p.send(&packets.Subscribe{PacketID: p.nextID(), Subscriptions: []packets.SubOptions{filter}, Properties: props})
	return expect[*packets.Suback](p).Reasons[0]
}

func (p *peer) subscribe(filter string, qos byte) *peer {
	p.t.Helper()
	assert.Equal(p.t, p.trySubscribe(packets.SubOptions{Topic: filter, QoS: qos}, nil), qos)
	return p
}

func (p *peer) unsubscribe(filter string) byte {
	p.t.Helper()
	p.send(&packets.Unsubscribe{PacketID: p.nextID(), Topics: []string{filter}, Properties: &packets.Properties{}})
	return expect[*packets.Unsuback](p).Reasons[0]
}

func (p *peer) message(topic, payload string, qos byte, options ...func(*packets.Publish)) *packets.Publish {
	m := &packets.Publish{Topic: topic, Payload: []byte(payload), QoS: qos, Properties: &packets.Properties{}}
	if qos > 0 {
		m.PacketID = p.nextID()
	}
	for _, option := range options {
		option(m)
	}
	return m
}

func retained(m *packets.Publish) { m.Retain = true }

func userProperty(name, value string) func(*packets.Publish) {
	return func(m *packets.Publish) {
		m.Properties.User = append(m.Properties.User, packets.User{Key: name, Value: value})
	}
}

// tryPublish returns once the broker has dealt with the message, with its reason code.
func (p *peer) tryPublish(topic, payload string, qos byte, options ...func(*packets.Publish)) byte {
	p.t.Helper()
	m := p.message(topic, payload, qos, options...)
	p.send(m)
	switch qos {
	case 1:
		return expect[*packets.Puback](p).ReasonCode
	case 2:
		if reason := expect[*packets.Pubrec](p).ReasonCode; reason != 0 {
			return reason
		}
		p.send(&packets.Pubrel{PacketID: m.PacketID})
		return expect[*packets.Pubcomp](p).ReasonCode
	}
	p.expectNothing()
	return 0
}

func (p *peer) publish(topic, payload string, qos byte, options ...func(*packets.Publish)) {
	p.t.Helper()
	assert.Equal(p.t, p.tryPublish(topic, payload, qos, options...), 0)
}

// hear expects a message, and does not acknowledge it.
func (p *peer) hear(topic, payload string) *packets.Publish {
	p.t.Helper()
	m := expect[*packets.Publish](p)
	if m.Topic != topic || string(m.Payload) != payload {
		p.t.Fatalf("want %.50q on %q, got %.50q on %q", payload, topic, m.Payload, m.Topic)
	}
	return m
}

// take expects a message, and completes its delivery.
func (p *peer) take(topic, payload string) *packets.Publish {
	p.t.Helper()
	return p.complete(p.hear(topic, payload))
}

func (p *peer) complete(m *packets.Publish) *packets.Publish {
	p.t.Helper()
	switch m.QoS {
	case 1:
		p.send(&packets.Puback{PacketID: m.PacketID})
	case 2:
		p.send(&packets.Pubrec{PacketID: m.PacketID})
		assert.Equal(p.t, expect[*packets.Pubrel](p).PacketID, m.PacketID)
		p.send(&packets.Pubcomp{PacketID: m.PacketID})
	}
	return m
}

// unhex reads hexadecimal digits, with text between single quotes.
func unhex(s string) (b []byte) {
	for i, part := range strings.Split(s, "'") {
		if i%2 == 1 {
			b = append(b, part...)
			continue
		}
		digits, err := hex.DecodeString(strings.ReplaceAll(part, " ", ""))
		if err != nil {
			panic(err)
		}
		b = append(b, digits...)
	}
	return b
}

// exchange sends bytes and expects others, both as unhex reads them.
func (p *peer) exchange(send, want string) *peer {
	p.t.Helper()
	_ = p.conn.SetDeadline(time.Now().Add(patience))
	if send != "" {
		if _, err := p.conn.Write(unhex(send)); err != nil {
			p.t.Fatal(err)
		}
	}
	got := make([]byte, len(unhex(want)))
	if n, err := io.ReadFull(p.in, got); err != nil || !bytes.Equal(got, unhex(want)) {
		p.t.Fatalf("want %s, got % x, error %v", want, got[:n], err)
	}
	return p
}
