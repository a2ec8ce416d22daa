package load

import (
	"bytes"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
)

// repeater is the least that passes for a broker: it copies every PUBLISH to every subscriber.
type repeater struct {
	copies func(stamp) int // how often to forward a message; nil means once
	mute   bool            // send no PUBACK

	mu          sync.Mutex
	subscribers []net.Conn
}

func (r *repeater) start(t testing.TB) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	assert.NoError(t, err)
	var workers sync.WaitGroup
	workers.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			workers.Go(func() { r.serve(conn) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		workers.Wait()
	})
	return listener.Addr().String()
}

func (r *repeater) serve(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	var in, replies, forward []byte
	chunk := make([]byte, 64<<10)
	for n, err := conn.Read(chunk); err == nil; n, err = conn.Read(chunk) {
		in = append(in, chunk[:n]...)
		rest := in
		r.mu.Lock()
		for body, size := split(rest); size > 0; body, size = split(rest) {
			switch rest[0] &^ qosMask {
			case connectByte:
				replies = append(replies, connackByte, 2, 0, 0)
			case subscribeByte &^ qosMask:
				r.subscribers = append(r.subscribers, conn)
				replies = append(replies, subackByte, 3, 0, 1, body[len(body)-1])
			case publishByte:
				replies, forward = r.publish(replies, forward, rest[:size], body)
			}
			rest = rest[size:]
		}
		subscribers := r.subscribers
		r.mu.Unlock()
		if len(replies) > 0 {
			_, _ = conn.Write(replies)
		}
		for i := 0; i < len(subscribers) && len(forward) > 0; i++ {
			_, _ = subscribers[i].Write(forward)
		}
		in, replies, forward = append(in[:0], rest...), replies[:0], forward[:0]
	}
}

func (r *repeater) publish(replies, forward, packet, body []byte) (_, _ []byte) {
	id, payload, _ := splitPublish(packet[0], body)
	if len(id) > 0 && !r.mute {
		replies = append(replies, pubackByte, 2, id[0], id[1])
	}
	if r.copies != nil {
		mark, _ := readStamp(payload)
		packet = bytes.Repeat(packet, r.copies(mark))
	}
	return replies, append(forward, packet...)
}

func open(t testing.TB, spec Spec) *Generator {
	t.Helper()
	g, err := Open(t.Context(), spec)
	assert.NoError(t, err)
	t.Cleanup(g.Close)
	return g
}

// deliver runs g until it has counted n deliveries or failed.
func deliver(t *testing.T, g *Generator, n int64) (total int64, last Result, err error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); total < n && err == nil; total += last.Delivered {
		if time.Now().After(deadline) {
			t.Fatalf("only %d of %d deliveries", total, n)
		}
		last, err = g.Run(t.Context(), 5*time.Millisecond)
	}
	return total, last, err
}

func TestLoadsRunPastTheirWindow(t *testing.T) {
	compose := func(_ int, n uint64, stamp string) (string, string) {
		return fmt.Sprint("t/", n), `{"message":"` + stamp + `"}`
	}
	for name, c := range map[string]struct {
		spec    Spec
		compose func(int, uint64, string) (string, string)
	}{
		"QoS 0":                    {},
		"QoS 1":                    {spec: Spec{QoS: 1, Persistent: true}},
		"composed":                 {spec: Spec{QoS: 1}, compose: compose},
		"beyond a socket's buffer": {spec: Spec{Payload: 40 << 10}},
	} {
		t.Run(name, func(t *testing.T) {
			address := new(repeater).start(t)
			one := Endpoint{Address: address, Topics: []string{"t"}}
			c.spec.Groups = []Group{{Publishers: []Endpoint{one, one}, Subscribers: []Endpoint{one, one}, Compose: c.compose}}
			c.spec.Timed = true
			_, last, err := deliver(t, open(t, c.spec), 6*DefaultWindow)
			if err != nil || last.P50 <= 0 || last.P99 < last.P50 {
				t.Fatalf("got %+v, %v", last, err)
			}
		})
	}
}

// wantExactly fails unless g delivers n messages and then no more.
func wantExactly(t *testing.T, g *Generator, n int64) {
	t.Helper()
	total, _, err := deliver(t, g, n)
	more, _ := g.Run(t.Context(), 20*time.Millisecond)
	if total += more.Delivered; err != nil || total != n {
		t.Fatalf("counted %d, want %d (%v)", total, n, err)
	}
}

func TestOnlyWhatArrivesIsCounted(t *testing.T) {
	const through = 30
	address := (&repeater{copies: func(s stamp) int {
		if s.seq > through {
			return 0
		}
		return 1
	}}).start(t)
	wantExactly(t, open(t, Spec{Groups: Pairs(address, address, 1), QoS: 1}), through)
}

func TestPublishersWaitForAcknowledgements(t *testing.T) {
	address := (&repeater{mute: true}).start(t)
	g := open(t, Spec{Groups: Pairs(address, address, 1), QoS: 1})
	wantExactly(t, g, DefaultWindow-int64(g.publishers[0].written))
}

func TestLossAndRepeatsFailTheRun(t *testing.T) {
	for copies, want := range map[int]string{0: "message 8 after message 6", 2: "message 7 after message 7"} {
		address := (&repeater{copies: func(s stamp) int {
			if s.seq == 7 {
				return copies
			}
			return 1
		}}).start(t)
		_, _, err := deliver(t, open(t, Spec{Groups: Pairs(address, address, 1)}), DefaultWindow)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%d copies: got %v, want %q", copies, err, want)
		}
	}
}

func TestAMessageForAnotherGroupFailsTheRun(t *testing.T) {
	address := new(repeater).start(t)
	_, err := Open(t.Context(), Spec{Groups: Pairs(address, address, 2)})
	if err == nil || !strings.Contains(err.Error(), errStray.Error()) {
		t.Fatalf("got %v", err)
	}
}

func TestCheckLoopback(t *testing.T) {
	for address, want := range map[string]bool{
		"127.0.0.1:1883": true, "[::1]:1883": true, "localhost:1883": true,
		"192.0.2.1:1883": false, "0.0.0.0:1883": false, ":1883": false, "broker.invalid:1883": false, "127.0.0.1": false,
	} {
		if err := CheckLoopback(address); (err == nil) != want {
			t.Errorf("%s: %v", address, err)
		}
	}
}

// BenchmarkCeiling shows that the generator outruns real brokers: its rate includes the repeater's work.
func BenchmarkCeiling(b *testing.B) {
	for _, subscribers := range []int{1, 100} {
		for qos := range byte(2) {
			b.Run(fmt.Sprintf("subscribers=%d/qos=%d", subscribers, qos), func(b *testing.B) {
				address := new(repeater).start(b)
				group := Pair(address, address, "bench/all")
				group.Subscribers = slices.Repeat(group.Subscribers, subscribers)
				g := open(b, Spec{Groups: []Group{group}, QoS: qos})
				var delivered int64
				for b.Loop() {
					result, err := g.Run(b.Context(), 100*time.Millisecond)
					assert.NoError(b, err)
					delivered += result.Delivered
				}
				b.ReportMetric(float64(delivered)/b.Elapsed().Seconds(), "deliveries/s")
			})
		}
	}
}
