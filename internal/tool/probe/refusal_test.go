package probe

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	mqttserver "github.com/waybill-broker/waybill/internal/protocol/mqtt"
)

// scripted is a broker that answers its clients' packets by their type, and all others with nothing.
func scripted(t *testing.T, answers map[packet.Type]string) string {
	return "mqtt://" + listen(t, func(conn net.Conn) {
		defer conn.Close()
		for frame, _, err := readFrame(conn); err == nil && frame.Type() != packet.TypeDisconnect; frame, _, err = readFrame(conn) {
			if answers[frame.Type()] == hangUp {
				return
			}
			_, _ = io.WriteString(conn, answers[frame.Type()])
		}
	})
}

const (
	hangUp   = "hang up"
	accepted = "\x20\x02\x00\x00"
)

func TestWhatCannotBeMeasuredGivesOneLineAndNoRows(t *testing.T) {
	t.Parallel()
	s := newSite(t, func(o *mqttserver.Options) { o.Auth, o.Limits.MaxPacketSize = rules{}, 1000 })
	type script = map[packet.Type]string
	const connect, subscribe, publish = packet.TypeConnect, packet.TypeSubscribe, packet.TypePublish
	for name, c := range map[string]struct {
		url    string
		adjust func(*Options)
		want   string
	}{
		"wrong password":     {s.urls["mqtt"], func(o *Options) { o.Password = "guess" }, "refused the login"},
		"unreadable topic":   {s.urls["mqtt"], func(o *Options) { o.Topic = "noread" }, `denied the subscription to "noread"`},
		"unwritable topic":   {s.urls["mqtt"], func(o *Options) { o.Topic, o.Protocol = "nowrite", packet.V5 }, `refused a message on "nowrite" (not authorised`},
		"size, told":         {s.urls["mqtt"], func(o *Options) { o.Sizes, o.Protocol = []int{2000}, packet.V5 }, "at most 1000 bytes"},
		"size, not told":     {s.urls["mqtt"], func(o *Options) { o.Sizes = []int{2000} }, "at a message of 2000 bytes"},
		"unknown authority":  {s.urls["mqtts"], func(o *Options) { o.TLS = nil }, "is not trusted"},
		"TLS to plain":       {strings.Replace(s.urls["ws"], "ws", "mqtts", 1), nil, "speaks TLS"},
		"wrong path":         {s.urls["ws"] + "/other", nil, "HTTP 404"},
		"not MQTT":           {scripted(t, script{connect: "HTTP/1.1 400 Bad Request\r\n\r\n"}), nil, "does not answer in MQTT"},
		"closes at once":     {scripted(t, script{connect: hangUp}), nil, "before it answered"},
		"no MQTT 5":          {scripted(t, script{connect: "\x20\x02\x00\x01"}), func(o *Options) { o.Protocol = packet.V5 }, "the other --protocol"},
		"QoS capped":         {scripted(t, script{connect: accepted, subscribe: "\x90\x03\x00\x01\x01"}), nil, "caps QoS at 1: pass --qos 0,1"},
		"QoS capped, MQTT 5": {scripted(t, script{connect: "\x20\x05\x00\x00\x02\x24\x00", subscribe: "\x90\x04\x00\x01\x00\x02"}), func(o *Options) { o.Protocol = packet.V5 }, "caps QoS at 0"},
		"closes on publish":  {scripted(t, script{connect: accepted, subscribe: "\x90\x03\x00\x01\x02", publish: hangUp}), nil, "it may deny that --topic"},
		"silent":             {scripted(t, nil), func(o *Options) { o.Timeout = 50 * time.Millisecond }, "raise --timeout"},
	} {
		o := quick(c.url)
		o.User, o.Password, o.TLS = "me", "secret", s.trust
		if c.adjust != nil {
			c.adjust(&o)
		}
		report, err := Run(t.Context(), o)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "\n") || len(report.Results) > 0 {
			t.Errorf("%s: got %v and %d rows, want %q", name, err, len(report.Results), c.want)
		}
	}
	s.wantNothingLeft(t)
}

// MQTT 3.1.1 acknowledges a denied message like any other, so only the wait can tell.
func TestASilentDenialIsFound(t *testing.T) {
	t.Parallel()
	o := newSite(t, func(o *mqttserver.Options) { o.Auth = rules{} }).options("mqtt")
	o.User, o.Password, o.Topic = "me", "secret", "nowrite"
	for _, qos := range []int{0, 2} {
		o.QoS = []int{qos}
		wantSilentDenial(t, o)
	}
}

func wantSilentDenial(t *testing.T, o Options) {
	t.Helper()
	var err error
	// On a busy machine a short timeout can strike earlier, with another message.
	for o.Timeout = 200 * time.Millisecond; o.Timeout < time.Minute; o.Timeout *= 4 {
		if _, err = Run(t.Context(), o); err == nil || strings.Contains(err.Error(), `took a message on "nowrite" but did not deliver it`) {
			break
		}
	}
	if err == nil || o.Timeout >= time.Minute {
		t.Fatalf("got %v", err)
	}
}

func TestOptionsPastTheirLimits(t *testing.T) {
	for want, adjust := range map[string]func(*Options){
		"--count must":     func(o *Options) { o.Count = maxCount + 1 },
		"--rate must":      func(o *Options) { o.Rate = 0 },
		"--qos takes":      func(o *Options) { o.QoS = []int{3} },
		"--size must":      func(o *Options) { o.Sizes = []int{0} },
		"only 255":         func(o *Options) { o.Sizes, o.Count = []int{1}, 256 },
		"a row may send":   func(o *Options) { o.Sizes, o.Count = []int{maxSize}, 1000 },
		"--topic:":         func(o *Options) { o.Topic = "a/#" },
		"start with $":     func(o *Options) { o.Topic = "$asset/a/create" },
		"--drop must":      func(o *Options) { o.Link.Drop = 50 },
		"--stall needs":    func(o *Options) { o.Link.Stall = 1 },
		"--fleet and":      func(o *Options) { o.Needs.Fleet = 0 },
		`unknown side "x"`: func(o *Options) { o.Side = "x" },
	} {
		o := Defaults()
		adjust(&o)
		if err := o.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzAnswers(f *testing.F) {
	f.Add([]byte(accepted))
	f.Add([]byte("\x20\x09\x00\x87\x06\x1f\x00\x03why"))
	f.Add([]byte("\x90\x04\x00\x01\x00\x02"))
	f.Fuzz(func(t *testing.T, b []byte) {
		frame, size, err := readFrame(strings.NewReader(string(b)))
		if err != nil {
			return
		}
		if size > len(b) {
			t.Fatalf("read %d of %d bytes", size, len(b))
		}
		if w, err := decodeWelcome(frame, packet.V5); err == nil && (w.receiveMaximum == 0 || w.keepAlive == 0) {
			t.Fatalf("%+v would stall a publisher", w)
		}
		_, _ = decodeSuback(frame, packet.V5)
		if text := decodeVerdict(frame.Body).String(); strings.ContainsAny(text, "\n\x1b") {
			t.Fatalf("%q would steer a terminal", text)
		}
	})
}
