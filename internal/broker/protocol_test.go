package broker_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// CONNECT packets of MQTT 3.1.1, for client "a" with a clean session and client "p" with a persistent one.
const (
	connect311    = "10 0d 0004'MQTT'04 02 0000 0001'a'"
	persistent311 = "10 0d 0004'MQTT'04 00 0000 0001'p'"
	accepted311   = "20 02 00 00"
)

func TestEveryQoSToEveryQoS(t *testing.T) {
	for _, piped := range []bool{false, true} {
		r := newRig(t, func(r *rig) { r.piped = piped })
		pub := r.connect("pub")
		for granted := range byte(3) {
			sub := r.connect("sub").subscribe("a/+", granted)
			for qos := range byte(3) {
				for _, payload := range []string{"", "x", strings.Repeat("large", 100_000)} {
					pub.publish("a/b", payload, qos)
					assert.Equal(t, sub.take("a/b", payload).QoS, min(qos, granted))
				}
			}
			sub.expectNothing()
			assert.Equal(t, r.Stats().Queued, 0)
			sub.disconnect()
		}
	}
}

func TestOlderProtocolsByteForByte(t *testing.T) {
	r := newRig(t)
	old := r.dial().exchange("10 0f 0006'MQIsdp'03 02 0000 0001'o'", accepted311)
	old.exchange("8a 06 0001 0001't'02", "90 03 0001 02") // 3.1 may set DUP on a SUBSCRIBE.
	p := r.dial().exchange(connect311, accepted311)
	p.exchange("82 0e 0007 0001't'01 0005'$from'00", "90 04 0007 01 80")
	p.exchange("32 07 0001't'0009'hi'", "32 07 0001't'0001'hi' 40 02 0009")
	old.exchange("", "32 07 0001't'0001'hi'")
	p.exchange("40 02 0001 a2 05 0008 0001't' c0 00", "b0 02 0008 d0 00")
	p.exchange("34 06 0001'u'0003'x'", "50 02 0003").exchange("62 02 0003", "70 02 0003")
	p.exchange("e0 00", "").expectEnd()

	r.dial().exchange(persistent311, accepted311).exchange("e0 00", "").expectEnd()
	r.dial().exchange(persistent311, "20 02 01 00")
	r.dial().exchange("10 0c 0004'MQTT'04 02 0000 0000", accepted311)
	r.dial().exchange("10 0c 0004'MQTT'04 00 0000 0000", "20 02 00 02").expectEnd()
	r.dial().exchange("10 0d 0004'MQTT'06 02 0000 0001'a'", "20 02 00 01").expectEnd()
}

func TestPacketsMayArriveInAnyPieces(t *testing.T) {
	r := newRig(t, func(r *rig) { r.piped = true }) // A pipe keeps the pieces apart.
	stream := unhex(connect311 + "82 06 0001 0001't'00 30 05 0001't''hi' c0 00")
	for size := 1; size <= len(stream); size++ {
		p := r.dial()
		for piece := range slices.Chunk(stream, size) {
			p.exchange(fmt.Sprintf("%x", piece), "")
		}
		p.exchange("", accepted311+"90 03 0001 00 30 05 0001't''hi' d0 00").drop()
	}
}

func TestAMalformedPacketClosesOnlyItsConnection(t *testing.T) {
	r := newRig(t)
	bystander := r.connect("bystander").subscribe("#", 0)
	for name, c := range map[string]struct {
		packet string
		reason byte
	}{
		"type 0":                     {"00 00", 0x81},
		"five bytes of length":       {"30 ff ff ff ff 01", 0x81},
		"256 MB declared":            {"30 ff ff ff 7f", 0x95},
		"QoS 3":                      {"36 06 0001't'0001 00", 0x81},
		"packet id 0":                {"32 06 0001't'0000 00", 0x82},
		"wildcard in a name":         {"30 04 0001'#'00", 0x90},
		"not UTF-8":                  {"30 04 0001 ff 00", 0x81},
		"null in a name":             {"30 04 0001 00 00", 0x81},
		"no topic":                   {"30 03 0000 00", 0x82},
		"topic past the end":         {"30 03 00ff 00", 0x81},
		"alias 0":                    {"30 07 0001't'03 23 0000", 0x94},
		"alias over the maximum":     {"30 07 0001't'03 23 0041", 0x94},
		"alias never set":            {"30 06 0000 03 23 0001", 0x82},
		"property twice":             {"30 08 0001't'04 0101 0101", 0x82},
		"unknown property":           {"30 06 0001't'02 7f 00", 0x81},
		"identifier in PUBLISH":      {"30 06 0001't'02 0b 01", 0x82},
		"wildcard in Response Topic": {"30 08 0001't'04 08 0001'#'", 0x82},
		"SUBSCRIBE flags":            {"80 07 0001 00 0001't'00", 0x81},
		"SUBSCRIBE without filters":  {"82 03 0001 00", 0x82},
		"reserved options":           {"82 07 0001 00 0001't'40", 0x81},
		"shared with No Local":       {"82 10 0001 00 000a'$share/g/t'04", 0x82},
		"PUBREL flags":               {"60 02 0001", 0x81},
		"PINGREQ with a body":        {"c0 01 00", 0x81},
		"second CONNECT":             {connect311, 0x82},
		"a server's packet":          {"d0 00", 0x82},
		"AUTH":                       {"f0 00", 0x82},
		"expiry raised from 0":       {"e0 07 00 05 11 00000001", 0x82},
	} {
		t.Log(name)
		r.connect("bad").exchange(c.packet, "").expectDisconnect(c.reason)
	}
	r.dial().exchange(connect311, accepted311).exchange("36 05 0001't'0001", "").expectEnd()
	r.dial().exchange("'GET / HTTP/1.1'", "").expectEnd()
	r.dial().exchange("10 ff ff ff 7f", "").expectEnd()
	r.dial().exchange("10 0d 0004'MQTT'04 03 0000 0001'a'", "").expectEnd()
	bystander.expectNothing()
	r.awaitLog("closed a connection", "client=bad", "protocol_error")
}

func TestConnackStatesTheLimits(t *testing.T) {
	r := newRig(t, func(r *rig) { r.mqtt.Limits.MaxKeepAlive = 30 })
	p := r.connect("").connack.Properties
	if p.AssignedClientID == "" || *p.ServerKeepAlive != 30 || *p.ReceiveMaximum != 1024 || *p.TopicAliasMaximum != 64 || *p.MaximumPacketSize != 2<<20 {
		t.Fatal(p)
	}
	assert.Equal(t, r.connect("short", func(c *packets.Connect) { c.KeepAlive = 30 }).connack.Properties.ServerKeepAlive, nil)
	assert.Equal(t, r.tryConnect("scram", func(c *packets.Connect) { c.Properties.AuthMethod = "SCRAM-SHA-1" }).connack.ReasonCode, 0x8C)
	r.dial().exchange(connect311, "20 02 00 02").expectEnd()
}

func TestPropertiesReachTheSubscriber(t *testing.T) {
	r := newRig(t)
	live := r.connect("live").subscribe("ask", 1)
	r.connect("away", persistent).subscribe("ask", 1).disconnect()
	r.connect("pub").publish("ask", "?", 1, userProperty("k", "2"), userProperty("origin", "forged"), userProperty("k", "1"), func(m *packets.Publish) {
		m.Properties.ResponseTopic, m.Properties.CorrelationData = "answer", []byte{0, 1}
		m.Properties.ContentType, m.Properties.PayloadFormat = "text/plain", new(byte(1))
	})
	for _, sub := range []*peer{live, r.connect("away", persistent)} {
		p := sub.take("ask", "?").Properties
		assert.Equal(t, fmt.Sprintf("%s%v%s%d %v", p.ResponseTopic, p.CorrelationData, p.ContentType, *p.PayloadFormat, p.User), "answer[0 1]text/plain1 [{k 2} {k 1}]")
	}
	r.inject(mqtt.Message{Topic: "ask", Origin: "acme/n2"})
	assert.Equal(t, fmt.Sprint(live.take("ask", "").Properties.User), "[{origin acme/n2}]")
}

func TestOverlappingSubscriptionsShareOneCopy(t *testing.T) {
	r := newRig(t)
	sub := r.connect("sub")
	sub.trySubscribe(packets.SubOptions{Topic: "a/b"}, &packets.Properties{SubscriptionIdentifier: new(7)})
	sub.trySubscribe(packets.SubOptions{Topic: "a/#", QoS: 1}, &packets.Properties{SubscriptionIdentifier: new(300)})
	r.connect("pub").publish("a/b", "x", 2)
	sub.exchange("", "32 0e 0003'a/b'0001 05 0b07 0bac02'x'").expectNothing()
	assert.Equal(t, sub.unsubscribe("a/#"), 0)
	assert.Equal(t, sub.unsubscribe("a/#"), 0x11)
}

func TestSubscriptionOptions(t *testing.T) {
	r := newRig(t)
	pub, sub := r.connect("pub"), r.connect("sub")
	sub.trySubscribe(packets.SubOptions{Topic: "own", NoLocal: true}, nil)
	sub.publish("own", "mine", 0)
	pub.publish("own", "theirs", 0, retained)
	assert.Equal(t, sub.take("own", "theirs").Retain, false)

	sub.trySubscribe(packets.SubOptions{Topic: "own", RetainAsPublished: true, RetainHandling: 1}, nil)
	sub.expectNothing()
	pub.publish("own", "kept", 0, retained)
	assert.Equal(t, sub.take("own", "kept").Retain, true)

	sub.trySubscribe(packets.SubOptions{Topic: "+", RetainHandling: 2}, nil)
	sub.expectNothing()
	sub.trySubscribe(packets.SubOptions{Topic: "#", RetainHandling: 1}, nil)
	assert.Equal(t, sub.take("own", "kept").Retain, true)
	assert.Equal(t, sub.subscribe("#", 0).take("own", "kept").Retain, true)
}

func TestUnusualTopics(t *testing.T) {
	r := newRig(t)
	pub, all := r.connect("pub"), r.connect("all").subscribe("#", 0)
	for _, name := range []string{"/", "/ros//topic/", strings.Repeat("3/", 40), "ü ✓", strings.Repeat("x", 65535)} {
		pub.publish(name, "x", 0)
		all.take(name, "x")
	}
	dollar := r.connect("dollar").subscribe("$aws/#", 0)
	pub.publish("$aws/things", "x", 0)
	dollar.take("$aws/things", "x")
	all.expectNothing()

	assert.Equal(t, pub.tryPublish("$SYS/broker/uptime", "0", 1), 0x87)
	r.SetSystemValue("$SYS/broker/uptime", []byte("9"))
	assert.Equal(t, dollar.subscribe("$SYS/#", 0).take("$SYS/broker/uptime", "9").Retain, true)
	assert.Equal(t, r.Stats().Retained, 0)
}

func TestTopicAliasesBothWays(t *testing.T) {
	r := newRig(t)
	sub := r.connect("sub", func(c *packets.Connect) { c.Properties.TopicAliasMaximum = new(uint16(1)) }).subscribe("#", 0)
	plain := r.connect("plain").subscribe("#", 0)
	pub, alias := r.connect("pub"), func(m *packets.Publish) { m.Properties.TopicAlias = new(uint16(5)) }
	pub.publish("first", "1", 0, alias)
	pub.publish("", "2", 0, alias)
	pub.publish("second", "3", 0, alias)
	pub.publish("", "4", 0, alias)
	assert.Equal(t, *sub.take("first", "1").Properties.TopicAlias, 1)
	assert.Equal(t, *sub.take("", "2").Properties.TopicAlias, 1)
	assert.Equal(t, sub.take("second", "3").Properties.TopicAlias, nil)
	for i, name := range []string{"first", "first", "second", "second"} {
		plain.take(name, fmt.Sprint(i+1))
	}
}

func TestFlowControlBothWays(t *testing.T) {
	r := newRig(t, func(r *rig) { r.mqtt.Limits.ReceiveMaximum = 2 })
	sub, pub := r.connect("sub", receiveMaximum(2)).subscribe("t", 1), r.connect("pub")
	for _, payload := range []string{"1", "2", "3", "4"} {
		pub.publish("t", payload, 1)
	}
	first, second := sub.hear("t", "1"), sub.hear("t", "2")
	sub.expectNothing()
	sub.complete(second) // Out of order.
	sub.hear("t", "3")
	sub.expectNothing()
	sub.complete(first)
	sub.hear("t", "4")

	pub.send(pub.message("u", "", 2), pub.message("u", "", 2), pub.message("u", "", 2))
	expect[*packets.Pubrec](pub)
	expect[*packets.Pubrec](pub)
	pub.expectDisconnect(0x93)
}

func TestAMessageOverTheSubscribersSizeIsSkipped(t *testing.T) {
	r := newRig(t)
	sub := r.connect("sub", receiveMaximum(1), func(c *packets.Connect) { c.Properties.MaximumPacketSize = new(uint32(32)) }).subscribe("t", 1)
	pub := r.connect("pub")
	pub.publish("t", strings.Repeat("x", 27), 0)
	pub.publish("t", strings.Repeat("x", 25), 1)
	pub.publish("t", strings.Repeat("x", 24), 1)
	sub.take("t", strings.Repeat("x", 24))
	assert.Equal(t, r.dropped(mqtt.CauseTooLarge), 2)
	assert.Equal(t, sub.tryPublish("$SYS/x", "", 1), 0x87) // Its reason string does not fit either.
}

func TestMessageExpiry(t *testing.T) {
	timed(t, func(t *testing.T, r *rig) {
		r.connect("sub", persistent).subscribe("q/#", 1).disconnect()
		pub := r.connect("pub")
		pub.publish("q/short", "x", 1, retained, func(m *packets.Publish) { m.Properties.MessageExpiry = new(uint32(10)) })
		pub.publish("$ttl/10/q/prefixed", "x", 1, retained)
		pub.publish("$ttl/100/q/long", "x", 1, retained)
		pub.disconnect()
		time.Sleep(30 * time.Second)
		r.cutPower()
		for _, sub := range []*peer{r.connect("sub", persistent), r.connect("late").subscribe("q/#", 1)} {
			assert.Equal(t, *sub.take("q/long", "x").Properties.MessageExpiry, 70)
			sub.expectNothing()
		}
		assert.Equal(t, r.dropped(mqtt.CauseExpired), 2)
		r.await("the sweep", func() bool { return r.Stats().Retained == 1 })
	})
}

func TestKeepAliveAndTheTimeToConnect(t *testing.T) {
	timed(t, func(t *testing.T, r *rig) {
		watcher := r.connect("watcher").subscribe("state", 0)
		p := r.connect("p", withWill("state", "gone", 0), func(c *packets.Connect) { c.KeepAlive = 10 })
		for range 3 {
			p.expectSilence(14 * time.Second)
			p.expectNothing()
		}
		start := time.Now()
		p.expectDisconnect(0x8D)
		assert.Equal(t, time.Since(start), 15*time.Second)
		watcher.take("state", "gone")

		start = time.Now()
		r.dial().exchange("10 0d", "").expectEnd()
		assert.Equal(t, time.Since(start), 10*time.Second)
	})
}

func TestRetainedMessages(t *testing.T) {
	r := newRig(t)
	pub := r.connect("pub")
	pub.publish("a", "old", 1, retained)
	pub.publish("a", "new", 2, retained)
	pub.publish("b", "x", 1, retained)
	pub.publish("b", "", 1, retained)
	r.cutPower()
	sub := r.connect("sub").subscribe("#", 1)
	m := sub.take("a", "new")
	assert.Equal(t, m.Retain && m.QoS == 1, true)
	sub.subscribe("$share/g/#", 1).expectNothing()

	r.inject(mqtt.Message{Topic: "$c", Retain: true, Stamp: 5}) // A deletion on another node.
	r.inject(mqtt.Message{Topic: "$c", Retain: true, Stamp: 4, Payload: []byte("stale")})
	sub.subscribe("$c", 0).expectNothing()
}

func TestAWildcardGetsEveryRetainedMessage(t *testing.T) {
	const topics = 20_000
	r := newRig(t)
	for i := range topics {
		r.inject(mqtt.Message{Topic: fmt.Sprintf("t/%05d/v", i), Payload: make([]byte, 200), QoS: 1, Retain: true})
	}
	for qos := range byte(2) {
		sub := r.connect("sub").subscribe("t/+/v", qos)
		for i := range topics {
			assert.Equal(t, sub.complete(expect[*packets.Publish](sub)).Topic, fmt.Sprintf("t/%05d/v", i))
		}
		sub.expectNothing()
	}
}
