package coap

import (
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/plgd-dev/go-coap/v3/message/codes"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/protocol/coap/wire"
	"github.com/waybill-broker/waybill/internal/store"
)

// rig is a server on a real broker and a store in memory.
type rig struct {
	*Server
	t           testing.TB
	address     string
	connections atomic.Int64
	diskGate    atomic.Pointer[chan struct{}] // while it is set, a sync waits for it to be closed
}

// logins takes anonymous clients, and any user with the password "secret". Only users may use topics under staff/.
type logins struct{}

func (logins) Login(_ context.Context, login mqtt.Login) (mqtt.Grant, *mqtt.Refusal) {
	if login.Conn.PreSharedKey != nil {
		return mqtt.Grant{User: login.Conn.PreSharedKey.Identity}, nil
	}
	if login.User != "" && string(login.Password) != "secret" {
		return mqtt.Grant{}, mqtt.Refuse(reason.BadUserNameOrPassword, mqtt.CauseUnauthenticated, "the password is wrong")
	}
	return mqtt.Grant{User: login.User}, nil
}

func (logins) SessionPrincipal(_ string, grant mqtt.Grant, _ mqtt.ConnInfo) *auth.Principal {
	if grant.User == "" {
		return &auth.Principal{Rights: outsider{}}
	}
	return &auth.Principal{User: grant.User}
}

type outsider struct{}

func (outsider) CanRead(name string) bool        { return !strings.HasPrefix(name, "staff/") }
func (o outsider) CanWrite(name string) bool     { return o.CanRead(name) }
func (o outsider) CanSubscribe(name string) bool { return o.CanRead(name) }

// patientTiming lets no timer of the server's fire during a test.
func patientTiming() Timing {
	return Timing{Ack: time.Hour, Idle: time.Hour, SecureIdle: time.Hour, Transfer: time.Hour}
}

func newRig(t testing.TB, change ...func(*Options)) *rig {
	r := &rig{t: t}
	disk := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		isSync := op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData
		if gate := r.diskGate.Load(); gate != nil && isSync {
			<-*gate
		}
		return nil
	}))
	s := assert.Must(store.Open("broker", store.Options{FS: disk}))
	b := assert.Must(broker.Open(broker.Options{Store: s, Limits: broker.DefaultLimits()})).Start(broker.Hooks{})
	opt := Options{
		Broker: b, Auth: logins{}, MaxMessageSize: 64 << 10, ConnectTimeout: time.Hour, Timing: patientTiming(),
		Admit: func(mqtt.ConnInfo) (func(), *mqtt.Refusal) {
			r.connections.Add(1)
			return func() { r.connections.Add(-1) }, nil
		},
	}
	for _, f := range change {
		f(&opt)
	}
	r.Server = NewServer(opt)
	socket := newSocket()
	r.address = socket.LocalAddr().String()
	r.ServeUDP(socket, mqtt.ConnInfo{Listener: "coap"})
	t.Cleanup(func() {
		r.Close()
		stats := r.Stats()
		held := []int64{
			stats.Peers, stats.Observations, stats.UnverifiedBytes, r.verified.used.Load(), r.uploads.used.Load(),
			r.connections.Load(), int64(b.Stats().Sessions),
		}
		assert.DeepEqual(t, held, make([]int64, len(held)))
		b.Close()
		assert.NoError(t, s.Close())
	})
	return r
}

func newSocket() *net.UDPConn {
	return assert.Must(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
}

// publish sends a message as a client of another protocol would.
func (r *rig) publish(name, payload string, qos byte, retain bool) {
	r.t.Helper()
	result := r.Broker.Publish(&auth.Principal{}, &mqtt.Message{Topic: name, Payload: []byte(payload), QoS: qos, Retain: retain})
	assert.NoError(r.t, r.Broker.Wait(context.Background(), result))
}

func (r *rig) published() int { return int(r.Broker.Stats().MessagesReceived) }

// device is a client that sends only the datagrams that its test tells it to.
type device struct {
	t      testing.TB
	conn   net.Conn
	lastID uint16
}

func (r *rig) dial() *device {
	d := &device{t: r.t, conn: assert.Must(net.Dial("udp", r.address))}
	r.t.Cleanup(func() { d.conn.Close() })
	return d
}

// request makes a confirmable request for a target such as ps/a?qos=1.
func (d *device) request(code codes.Code, target, payload string) *wire.Message {
	d.lastID++
	path, query, hasQuery := strings.Cut(target, "?")
	m := &wire.Message{Code: code, ID: d.lastID, Token: []byte{byte(d.lastID)}, Path: strings.Split(path, "/"), Payload: []byte(payload)}
	if hasQuery {
		m.Query = strings.Split(query, "&")
	}
	return m
}

func (d *device) write(datagram []byte) {
	d.t.Helper()
	_, err := d.conn.Write(datagram)
	assert.NoError(d.t, err)
}

func (d *device) next() *wire.Message {
	d.t.Helper()
	buffer := make([]byte, 2048)
	assert.NoError(d.t, d.conn.SetReadDeadline(time.Now().Add(assert.Timeout)))
	size, err := d.conn.Read(buffer)
	assert.NoError(d.t, err)
	return assert.Must(wire.Decode(buffer[:size]))
}

// exchange sends a request once, and returns the next message.
func (d *device) exchange(m *wire.Message) *wire.Message {
	d.t.Helper()
	d.write(m.Encode())
	return d.next()
}

// do is exchange for a client that returns Echo values.
func (d *device) do(m *wire.Message) *wire.Message {
	d.t.Helper()
	response := d.exchange(m)
	if response.Echo == nil {
		return response
	}
	d.lastID++
	m.ID, m.Echo = d.lastID, response.Echo
	return d.exchange(m)
}

// expect checks the code of a request's response, and returns its payload.
func (d *device) expect(want codes.Code, code codes.Code, target, payload string) string {
	d.t.Helper()
	response := d.do(d.request(code, target, payload))
	if response.Code != want {
		d.t.Fatalf("%v %s: got %v %q, want %v", code, target, response.Code, response.Payload, want)
	}
	return string(response.Payload)
}

func (d *device) observe(target string) (first *wire.Message) {
	d.t.Helper()
	m := d.request(codes.GET, target, "")
	m.Observe = new(uint32(wire.Register))
	if first = d.do(m); first.Code != codes.Content || first.Observe == nil {
		d.t.Fatalf("observe %s: got %v %q, want a notification", target, first.Code, first.Payload)
	}
	return first
}

// notified returns the next notification, which it acknowledges if that is asked.
func (d *device) notified() *wire.Message {
	d.t.Helper()
	m := d.next()
	if m.Type == wire.Confirmable {
		d.write(wire.Empty(wire.Acknowledgement, m.ID))
	}
	return m
}

// expectSilence checks that the answer to a ping is the next message.
func (d *device) expectSilence() {
	d.t.Helper()
	d.lastID++
	d.write(wire.Empty(wire.Confirmable, d.lastID))
	assert.DeepEqual(d.t, d.next().Encode(), wire.Empty(wire.Reset, d.lastID))
}

// fetchRest returns the whole body that a response begins.
func (d *device) fetchRest(target string, first *wire.Message) string {
	d.t.Helper()
	body := string(first.Payload)
	for last := first; hasMoreBlocks(last); body += string(last.Payload) {
		m := d.request(codes.GET, target, "")
		m.Block2 = &wire.Block{Number: last.Block2.Number + 1, Size: last.Block2.Size}
		last = d.do(m)
		assert.DeepEqual(d.t, last.ETag, first.ETag)
	}
	return body
}
