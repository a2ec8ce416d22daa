package broker_test

// This file holds clauses of the MQTT standards that are easy to break. Numbers are those of MQTT 5 unless a comment
// names another version.

import (
	"fmt"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/waybill-broker/waybill/internal/assert"
)

const connect31 = "10 0f 0006'MQIsdp'03 02 0000 0001'o'"

func maximumPacketSize(bytes uint32) func(*packets.Connect) {
	return func(c *packets.Connect) { c.Properties.MaximumPacketSize = &bytes }
}

// [MQTT-3.3.4-1], and section 4.8 of MQTT 3.1.1.
func TestAnAcknowledgementOfTheWrongTypeClosesTheConnection(t *testing.T) {
	r := newRig(t)
	pub := r.connect("pub")
	for _, c := range []struct {
		qos                   byte
		before, answer, wrong string
	}{
		{qos: 1, wrong: "50 02 0001"},
		{qos: 1, wrong: "70 02 0001"},
		{qos: 2, wrong: "40 02 0001"},
		{qos: 2, wrong: "70 02 0001"},
		{qos: 2, before: "50 02 0001", answer: "62 02 0001", wrong: "40 02 0001"},
	} {
		sub := r.connect("sub").subscribe("t", 2)
		old := r.dial().exchange(connect311+"82 06 0001 0001't'02", accepted311+"90 03 0001 02")
		pub.publish("t", "x", c.qos)
		sub.hear("t", "x")
		sub.exchange(c.before, c.answer).exchange(c.wrong, "").expectDisconnect(0x82)
		old.exchange("", fmt.Sprintf("%x 06 0001't'0001'x'", 0x30|c.qos<<1))
		old.exchange(c.before, c.answer).exchange(c.wrong, "").expectEnd()
	}
	pub.exchange("40 02 0009 70 02 0009", "").expectNothing() // These answer no delivery, so they may be repeats.
}

// [MQTT-3.4.2-1], [MQTT-3.5.2-1], [MQTT-3.6.2-1], [MQTT-3.7.2-1] and [MQTT-3.14.2-1].
func TestAReasonCodeMustBelongToItsPacket(t *testing.T) {
	r := newRig(t)
	for _, bad := range []string{"40 03 0001 ff", "40 03 0001 92", "50 03 0001 01", "62 03 0001 80", "70 03 0001 10", "e0 01 01", "e0 01 ff"} {
		r.connect("bad").exchange(bad, "").expectDisconnect(0x82)
	}
	p := r.connect("good")
	for _, code := range unhex("80 83 87 90 91 97 99") {
		p.exchange(fmt.Sprintf("40 03 0001 %x 50 03 0001 %[1]x", code), "").expectNothing()
	}
	p.exchange("40 03 0001 10 70 03 0001 92 62 03 0001 92", "70 03 0001 92").exchange("e0 01 98", "").expectEnd()
}

func TestAViolationOfMQTT311ClosesTheConnection(t *testing.T) {
	r := newRig(t)
	for clause, bad := range map[string]string{
		"4.7.3-1, in SUBSCRIBE":   "82 05 0001 0000 00",
		"4.7.3-1, in UNSUBSCRIBE": "a2 04 0001 0000",
		"4.7.1-2":                 "82 0a 0001 0005'a/#/b'00",
		"4.7.1-3":                 "a2 06 0001 0002'a+'",
		"3.3.1-2":                 "38 03 0001't'",
		"3.8.1-1":                 "80 06 0001 0001't'00",
		"3.8.3-3":                 "82 02 0001",
		"3-8.3-4":                 "82 06 0001 0001't'04",
	} {
		t.Log(clause)
		r.dial().exchange(connect311, accepted311).exchange(bad, "").expectEnd()
	}
	r.dial().exchange("12 0d 0004'MQTT'04 02 0000 0001'a'", "").expectEnd()        // 2.2.2-2
	r.dial().exchange("10 0d 0004'MQTT'04 82 0000 0001'a'", "").expectEnd()        // 3.1.2-19
	r.dial().exchange("10 10 0004'MQTT'04 42 0000 0001'a'0001'p'", "").expectEnd() // 3.1.2-22

	// MQTT 5 has a code for it.
	assert.Equal(t, r.connect("five").trySubscribe(packets.SubOptions{Topic: "a/#/b"}, nil), 0x8F)
}

// [MQTT-1.5.5-1], which MQTT 3.1.1 does not have.
func TestOnlyMQTT5NeedsTheShortestLength(t *testing.T) {
	r := newRig(t)
	r.connect("five").exchange("c0 80 00", "").expectDisconnect(0x81)
	p := r.dial().exchange("10 8e00 0004'MQTT'05 02 0000 00 0001'a'", "")
	assert.Equal(t, expect[*packets.Connack](p).ReasonCode, 0x81)
	r.dial().exchange(connect311+"c0 80 00", accepted311+"d0 00")
}

// [MQTT-3.1.2-24].
func TestNoPacketIsOverTheClientsMaximumSize(t *testing.T) {
	r := newRig(t, func(r *rig) { r.mqtt.Limits.ReceiveMaximum = 1 })
	connect := func(id string, size uint32) *peer {
		p := r.dial()
		p.send(connectPacket(id, maximumPacketSize(size)))
		return p
	}
	connect("a", 16).exchange("", "20 0e 00 00 0b 21 0001 22 0040 27 00200000")
	connect("b", 15).exchange("", "20 0b 00 00 08 21 0001 27 00200000")
	connect("c", 12).exchange("", "20 08 00 00 05 27 00200000")
	connect("", 20).exchange("", "20 03 00 83 00").expectEnd() // It must be told its id [MQTT-3.2.2-16].
	connect("d", 4).expectEnd()

	p := connect("e", 5).exchange("", "20 03 00 00 00")
	p.exchange("34 06 0001't'0001 00 34 06 0001't'0002 00", "50 02 0001 50 02 0002") // It was told no Receive Maximum.
	p.exchange("32 0b 0006'$SYS/x'0003 00", "40 03 0003 87")
	p.exchange("82 07 0001 00 0001't'00", "e0 02 95 00").expectEnd()
}

func TestTheAnnouncedMaximumPacketSizeIsOneThatClientsAccept(t *testing.T) {
	r := newRig(t, func(r *rig) { r.mqtt.Limits.MaxPacketSize = 256 << 20 })
	assert.Equal(t, *r.connect("p").connack.Properties.MaximumPacketSize, 268_435_455)
}

// [MQTT-3.3.4-10].
func TestReceiveMaximumDoesNotDelayAResentPubrel(t *testing.T) {
	r := newRig(t)
	sub, pub := r.connect("sub", persistent).subscribe("t", 2), r.connect("pub")
	for range 3 {
		pub.publish("t", "x", 2)
		sub.send(&packets.Pubrec{PacketID: sub.hear("t", "x").PacketID})
		expect[*packets.Pubrel](sub)
	}
	r.connect("sub", persistent, receiveMaximum(1)).exchange("", "62 02 0001 62 02 0002 62 02 0003")
}

// [MQTT-3.3.2-6].
func TestAMessageExpiryOfZeroIsNotRaised(t *testing.T) {
	r := newRig(t)
	sub := r.connect("sub").subscribe("t", 0)
	r.connect("pub").exchange("30 09 0001't'05 02 00000000", "")
	sub.exchange("", "30 09 0001't'05 02 00000000")
}

// MQTT 3.1 calls bits "not used" where its successors reserve them. Its section 3.1 lets a CONNECT end before a user
// name or a password whose flag is set.
func TestMQTT31MaySetWhatItDoesNotUse(t *testing.T) {
	r := newRig(t)
	for _, connect := range []string{
		"1f 0f 0006'MQIsdp'03 02 0000 0001'o'",
		"10 0f 0006'MQIsdp'03 03 0000 0001'o'",
		"10 0f 0006'MQIsdp'03 3a 0000 0001'o'",
		"10 0f 0006'MQIsdp'03 c2 0000 0001'o'",
		"10 12 0006'MQIsdp'03 c2 0000 0001'o'0001'u'",
		"10 2c 0006'MQIsdp'03 02 0000 001e'" + strings.Repeat("o", 30) + "'",
	} {
		r.dial().exchange(connect, accepted311).exchange("e0 00", "").expectEnd()
	}
	r.dial().exchange("10 12 0006'MQIsdp'03 42 0000 0001'o'0001'p'", "").expectEnd() // A password needs a user name.

	p := r.dial().exchange(connect31, accepted311)
	p.exchange("80 06 0001 0001't'fe", "90 03 0001 02") // These bits are not No Local or Retain Handling.
	p.exchange("38 04 0001't''x'", "30 04 0001't''x'")
	p.exchange("32 06 0001't'0005'x'", "32 06 0001't'0001'x' 40 02 0005").exchange("42 02 0001", "")
	p.exchange("34 06 0001't'0006'x'", "34 06 0001't'0002'x' 50 02 0006").exchange("60 02 0006", "70 02 0006")
	p.exchange("5f 02 0002", "62 02 0002").exchange("7f 02 0002 cf 00", "d0 00")
	p.exchange("a0 05 0002 0001't'", "b0 02 0002").exchange("82 02 0003 a2 02 0004", "90 02 0003 b0 02 0004")
	assert.Equal(t, r.Stats().Queued, 0)
	p.exchange("ef 00", "").expectEnd()
	assert.Equal(t, r.logs.has([]string{"closed a connection"}), false)
}
