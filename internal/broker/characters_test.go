package broker_test

// This file keeps control characters and non-characters away from subscribers (MQTT 5, sections 1.5.4 and 5.4.9).

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/store"
)

func TestDisallowedCharactersAreRefusedAtThePublisher(t *testing.T) {
	r := newRig(t)
	sub := r.connect("sub").subscribe("#", 1)
	// The ends of each range that libmosquitto rejects.
	for _, character := range "\x01\n\x1f\x7f\u009f\ufdd0\ufdef\ufffe\uffff\U0001fffe\U0010ffff" {
		text := "t/" + string(character)
		for _, props := range []*packets.Properties{
			{ResponseTopic: text}, {ContentType: text}, {User: []packets.User{{Key: text}}}, {User: []packets.User{{Key: "k", Value: text}}},
		} {
			pub := r.connect("pub")
			pub.send(&packets.Publish{Topic: "t", Properties: props})
			pub.expectDisconnect(0x81)
			list, err := props.Pack(packets.PUBLISH) // Paho leaves most properties out of a will.
			assert.NoError(t, err)
			will := r.dial().exchange(fmt.Sprintf("10 %02x 0004'MQTT'05 06 0000 00 0001'w' %02x %x 0001't' 0000", 20+len(list), len(list), list), "")
			assert.Contains(t, expect[*packets.Connack](will).Properties.ReasonString, fmt.Sprintf("%U", character))
		}
		pub := r.connect("pub")
		assert.Equal(t, pub.trySubscribe(packets.SubOptions{Topic: text}, nil), 0x8F)
		pub.send(pub.message(text, "x", 1))
		pub.expectDisconnect(0x81)
		assert.Equal(t, r.tryConnect("will", withWill(text, "x", 0)).connack.ReasonCode, 0x90)
	}
	r.dial().exchange(connect311, accepted311).exchange("32 07 0003't/'01 0001", "").expectEnd()
	r.dial().exchange(connect31, accepted311).exchange("30 05 0003't/'01", "").expectEnd()
	sub.expectNothing()

	// Their neighbours are text. A client id reaches no subscriber, and a payload and Correlation Data are binary.
	const allowed = " ~\u00a0\ufdcf\ufdf0\ufeff\ufffd\U00010000\U0010fffd"
	r.connect("id\r\n").publish(allowed, "\x01", 1, userProperty(allowed, allowed), func(m *packets.Publish) {
		m.Properties.CorrelationData = []byte{1}
	})
	sub.take(allowed, "\x01")
}

func TestDisallowedCharactersFromPeersAndTheLedgerAreRefused(t *testing.T) {
	r := newRig(t)
	sub := r.connect("sub").subscribe("#", 0)
	r.inject(mqtt.Message{Topic: "t/\ufffe", Payload: []byte("x"), Retain: true})
	r.inject(mqtt.Message{Topic: "t", Props: packet.Carried(nil).WithUser("k", "\n")})
	sub.expectNothing()
	assert.Equal(t, r.Stats().Retained, 0)
	r.awaitLog("refused a message", "U+FFFE")
}

func TestAReasonStringDoesNotEchoDisallowedCharacters(t *testing.T) {
	r := newRig(t)
	p := r.connect("id\ufffe\x01")
	p.send(&packets.Subscribe{PacketID: 1, Subscriptions: []packets.SubOptions{{Topic: "$reply/other"}}})
	reason := expect[*packets.Suback](p).Properties.ReasonString
	assert.Contains(t, reason, "$reply/id")
	assert.Equal(t, strings.ContainsAny(reason, "\ufffe\x01"), false)
}

// rewriteStore restarts the broker with one text replaced by another of the same length in all that is stored.
func (r *rig) rewriteStore(from, to string) {
	r.sync()
	stored := map[string][]byte{}
	assert.NoError(r.t, r.store.Scan([]byte{1}, nil, func(key, value []byte) (bool, error) {
		stored[string(key)] = bytes.ReplaceAll(value, []byte(from), []byte(to))
		return true, nil
	}))
	r.store.Update(func(batch *store.Batch) {
		for key, value := range stored {
			batch.Delete([]byte(key))
			batch.Set([]byte(strings.ReplaceAll(key, from, to)), value)
		}
	})
	r.sync()
	r.cutPower()
}

func TestStoredMessagesWithDisallowedCharactersAreDroppedAndCounted(t *testing.T) {
	r := newRig(t)
	r.connect("sub", persistent).subscribe("t/#", 2).subscribe("filter/BAD", 0).disconnect()
	r.connect("worker", persistent).subscribe("$share/g/t/#", 1).disconnect()
	pub := r.connect("pub", withWill("t/will/BAD", "x", 0))
	pub.publish("t/BAD", "x", 1, retained)
	pub.publish("t/property", "x", 2, retained, userProperty("k", "BAD"))
	pub.publish("t/good", "x", 1, retained)
	r.rewriteStore("BAD", "B\x01D")

	for _, p := range []*peer{r.connect("sub", persistent), r.connect("worker", persistent), r.connect("new").subscribe("t/#", 1)} {
		p.take("t/good", "x")
		p.expectNothing()
	}
	assert.Equal(t, r.dropped(mqtt.CauseInvalid), 6) // Two each from the retained messages and the two queues.
	assert.Equal(t, r.Stats().Retained, 1)
	assert.Equal(t, r.connect("sub", persistent).unsubscribe("filter/B\x01D"), 0)
	r.awaitLog("refused a message", "client=pub", "U+0001")
}
