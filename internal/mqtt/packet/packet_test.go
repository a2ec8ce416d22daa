package packet

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

// fromClient is one of each packet that a client sends, as Paho encodes it.
func fromClient(t testing.TB) (encoded [][]byte) {
	user := []packets.User{{Key: "k", Value: "v"}}
	for _, p := range []packets.Packet{
		&packets.Connect{
			ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: "id", KeepAlive: 60, CleanStart: true,
			UsernameFlag: true, Username: "user", PasswordFlag: true, Password: []byte("secret"),
			WillFlag: true, WillTopic: "will", WillMessage: []byte("gone"), WillQOS: 2, WillRetain: true,
			WillProperties: &packets.Properties{WillDelayInterval: new(uint32(5)), User: user},
			Properties: &packets.Properties{
				SessionExpiryInterval: new(uint32(9)), ReceiveMaximum: new(uint16(3)), MaximumPacketSize: new(uint32(99)),
				RequestProblemInfo: new(byte(0)), User: user,
			},
		},
		&packets.Publish{Topic: "a/b", QoS: 1, PacketID: 7, Payload: []byte("x"), Properties: &packets.Properties{
			MessageExpiry: new(uint32(4)), ResponseTopic: "r", CorrelationData: []byte{1}, TopicAlias: new(uint16(2)), User: user,
		}},
		&packets.Pubrec{PacketID: 7, ReasonCode: 0x80, Properties: &packets.Properties{ReasonString: "no"}},
		&packets.Subscribe{PacketID: 1, Subscriptions: []packets.SubOptions{{Topic: "a/#", QoS: 2, NoLocal: true}}},
		&packets.Unsubscribe{PacketID: 1, Topics: []string{"a", "b"}, Properties: &packets.Properties{}},
		&packets.Pingreq{},
		&packets.Disconnect{ReasonCode: 4, Properties: &packets.Properties{SessionExpiryInterval: new(uint32(1))}},
	} {
		var buf bytes.Buffer
		if _, err := p.WriteTo(&buf); err != nil {
			t.Fatal(err)
		}
		encoded = append(encoded, buf.Bytes())
	}
	return encoded
}

func frameOf(t testing.TB, b []byte) Frame {
	f, size, err := Split(b, MaxSize)
	if err != nil || size != len(b) {
		t.Fatalf("% x: size %d, error %v", b, size, err)
	}
	return f
}

func TestConnectDecodes(t *testing.T) {
	var c Connect
	if err := c.Decode(frameOf(t, fromClient(t)[0])); err != nil {
		t.Fatal(err)
	}
	w := c.Will
	if c.ClientID != "id" || c.User != "user" || string(c.Password) != "secret" || c.KeepAlive != 60 || !c.CleanStart ||
		c.Props.SessionExpiry != 9 || c.Props.ReceiveMaximum != 3 || c.Peer() != (Peer{V5, 99, true}) ||
		w.Topic != "will" || string(w.Payload) != "gone" || w.QoS != 2 || !w.Retain || w.Props.WillDelay != 5 ||
		!bytes.Equal(w.Props.Carried, Carried(nil).WithUser("k", "v")) {
		t.Fatalf("%+v, will %+v", c, w)
	}
}

func TestOnlyCarriedPropertiesAreKept(t *testing.T) {
	var p Publish
	f := frameOf(t, fromClient(t)[1])
	if err := p.Decode(f, V5); err != nil {
		t.Fatal(err)
	}
	c := p.Props.Carried
	if value, _ := c.User("k"); value != "v" || c.ResponseTopic() != "r" || c.CorrelationData()[0] != 1 || c.Check() != nil {
		t.Fatalf("% x", c)
	}
	if changed := c.WithUser("x", "1").WithUser("x", "2").WithoutUser("x"); !bytes.Equal(changed, c) {
		t.Fatalf("% x", changed)
	}
	if Carried([]byte{byte(propTopicAlias), 0, 1}).Check() == nil {
		t.Fatal("an alias passed as a carried property")
	}
	if n := testing.AllocsPerRun(10, func() { _ = p.Decode(f, V5) }); n > 1 { // The Response Topic's check.
		t.Fatalf("decoding a PUBLISH allocates %v times", n)
	}
}

func TestSplitWaitsForAWholePacketButNotForOneTooLarge(t *testing.T) {
	d := Delivery{Topic: "t", Payload: make([]byte, 20_000)}
	whole := d.Append(nil, V311)
	for n := range len(whole) {
		if _, size, err := Split(whole[:n], len(whole)); err != nil || size <= n {
			t.Fatalf("%d bytes: size %d, error %v", n, size, err)
		}
	}
	_, _, err := Split(whole[:4], len(whole)-1)
	if bad, ok := errors.AsType[*Error](err); !ok || bad.Reason != reason.PacketTooLarge {
		t.Fatal(err)
	}
}

func TestAReasonStringIsSafeAndOptional(t *testing.T) {
	ack := Ack{Type: TypePuback, ID: 1, Reason: reason.NotAuthorized, Detail: "a\x00\n" + strings.Repeat("é", 5000)}
	for peer, want := range map[Peer]string{
		{V5, MaxSize, false}: "a  " + strings.Repeat("é", 510) + "?", {V5, MaxSize, true}: "", {V5, 100, false}: "",
	} {
		p, err := packets.ReadPacket(bytes.NewReader(ack.Append(nil, peer)))
		if err != nil {
			t.Fatal(err)
		}
		if got := p.Content.(*packets.Puback); got.ReasonCode != 0x87 || got.Properties.ReasonString != want {
			t.Errorf("%v: %v", peer, got)
		}
	}
}

// FuzzDecode feeds every decoder. None may panic, and a PUBLISH that one accepts must be one that Paho can read
// once it is encoded again.
func FuzzDecode(f *testing.F) {
	for _, seed := range fromClient(f) {
		f.Add(seed)
	}
	f.Add([]byte("\x10\x0f\x00\x06MQIsdp\x03\x02\x00\x00\x00\x01o"))
	f.Fuzz(func(t *testing.T, b []byte) {
		frame, size, err := Split(b, 1<<16)
		if err != nil || size > len(b) {
			return
		}
		for _, v := range []Version{V31, V311, V5} {
			var p Publish
			errs := []error{
				new(Connect).Decode(frame), new(Ack).Decode(frame, v), new(Subscribe).Decode(frame, v),
				new(Disconnect).Decode(frame, v), DecodePingreq(frame, v), Carried(b).Check(), p.Decode(frame, v),
			}
			for _, err := range errs {
				if bad, ok := errors.AsType[*Error](err); err != nil && (!ok || !bad.Reason.Failed()) {
					t.Fatalf("%v has no failure code", err)
				}
			}
			if errs[len(errs)-1] == nil {
				checkForwarded(t, &p)
			}
		}
	})
}

func checkForwarded(t *testing.T, p *Publish) {
	d := Delivery{
		Topic: p.Topic, Payload: p.Payload, ID: p.ID, QoS: p.QoS, Carried: p.Props.Carried, Origin: "m/n",
		TopicAlias: p.Props.TopicAlias, MessageExpiry: p.Props.MessageExpiry, SubscriptionIDs: []uint32{200},
	}
	for _, v := range []Version{V311, V5} {
		if got := len(d.Append(nil, v)); got != d.Size(v) {
			t.Fatalf("Size is %d, but Append wrote %d", d.Size(v), got)
		}
	}
	control, err := packets.ReadPacket(bytes.NewReader(d.Append(nil, V5)))
	if err != nil || d.Carried.Check() != nil {
		t.Fatalf("%+v: %v, %v", d, err, d.Carried.Check())
	}
	got := control.Content.(*packets.Publish)
	if got.Topic != p.Topic || !bytes.Equal(got.Payload, p.Payload) || got.PacketID != p.ID || got.Properties.ResponseTopic != d.Carried.ResponseTopic() {
		t.Fatalf("%+v was read as %v", d, got)
	}
}
