package test

import (
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/protocol/outbound"
	"github.com/waybill-broker/waybill/test/harness"
)

// bridgeConfig is a config with the one bridge "far", which retries quickly.
func bridgeConfig(url, settings string) string {
	return fmt.Sprintf("bridges:\n- {name: far, url: %s, retry_min: 20ms, retry_max: 200ms, %s}\n", url, settings)
}

func startWithConfig(t *testing.T, config string) *harness.Node {
	n := harness.New(t)
	n.WriteFile("waybill.yaml", config)
	return n.Start()
}

// awaitConnector waits until the bridge or the webhook of that name is as wanted.
func awaitConnector(t *testing.T, n *harness.Node, name, what string, wanted func(outbound.Status) bool) (connector outbound.Status) {
	t.Helper()
	assert.Eventually(t, name+" to be "+what, func() bool {
		var status node.Status
		n.Get("/v1/status", &status)
		for _, connector = range append(status.Bridges, status.Webhooks...) {
			if connector.Name == name {
				return wanted(connector)
			}
		}
		return false
	})
	return connector
}

func awaitIdle(t *testing.T, n *harness.Node, name string) outbound.Status {
	t.Helper()
	return awaitConnector(t, n, name, "connected and idle", func(s outbound.Status) bool { return s.Connected && s.Backlog == 0 })
}

func awaitProblem(t *testing.T, n *harness.Node, name, problem string) outbound.Status {
	t.Helper()
	return awaitConnector(t, n, name, "in trouble with "+problem, func(s outbound.Status) bool { return strings.Contains(s.Problem, problem) })
}

// publishNumbers publishes the numbers from first up to end, in order and without waiting for each.
func publishNumbers(t *testing.T, address, topic string, qos byte, first, end int) {
	t.Helper()
	c := harness.Dial(t, address, harness.Login{})
	for i := first; i < end-1; i++ {
		_, err := c.Paho.PublishWithOptions(t.Context(), &paho.Publish{Topic: topic, QoS: qos, Payload: []byte(strconv.Itoa(i))},
			paho.PublishOptions{Method: paho.PublishMethod_AsyncSend})
		assert.NoError(t, err)
	}
	c.Publish(topic, strconv.Itoa(end-1), qos)
	c.Close()
}

// expectNumbers reads until every number below end has come. One may be repeated, but none may come early.
func expectNumbers(t *testing.T, end int, next func() string) (repeats int) {
	t.Helper()
	for want := 0; want < end; {
		switch got := assert.Must(strconv.Atoi(next())); {
		case got > want:
			t.Fatalf("got message %d before %d", got, want)
		case got == want:
			want++
		default:
			repeats++
		}
	}
	return repeats
}

// A slow machine can only make this take longer.
func TestABridgeSendsNoFasterThanItsMaxRate(t *testing.T) {
	t.Parallel()
	far := harness.Start(t)
	near := startWithConfig(t, bridgeConfig("mqtt://"+far.MQTT, `max_rate: 20, topics: [{filter: "n"}]`))
	awaitIdle(t, near, "far")
	there, start := harness.Dial(t, far.MQTT, harness.Login{}).Subscribe("n", 1), time.Now()
	publishNumbers(t, near.MQTT, "n", 1, 0, 22)
	expectNumbers(t, 22, func() string { return string(there.Next().Payload) })
	assert.Equal(t, min(time.Since(start), time.Second), time.Second)
}

func TestABridgeRemapsBothWaysAndFollowsAReload(t *testing.T) {
	t.Parallel()
	far := harness.Start(t)
	const topics = `client_id: site1, state: both, topics: [{filter: "dock/#", remote_prefix: site1/}, {filter: "#", direction: in, remote_prefix: to/}`
	url := "ws://" + strings.TrimPrefix(far.URL, "http://")
	near := startWithConfig(t, bridgeConfig(url, topics+"]"))
	before := awaitIdle(t, near, "far")
	const state = "$SYS/broker/connection/site1/state"
	here := harness.Dial(t, near.MQTT, harness.Login{}).Subscribe("orders/#", 1).Subscribe("$x", 1).Subscribe(state, 0)
	there := harness.Dial(t, far.MQTT, harness.Login{}).Subscribe("site1/#", 1).Subscribe(state, 0)
	here.Expect(state, "1")
	there.Expect(state, "1")

	here.Publish("yard/1", "stays", 1)
	here.Retain("dock/1", "open")
	there.Expect("site1/dock/1", "open")
	assert.Equal(t, harness.Dial(t, far.MQTT, harness.Login{}).Subscribe("site1/#", 1).Expect("site1/dock/1", "open").Retain, true)
	there.Publish("to/$x", "a wildcard does not reach this", 1)
	there.Publish("to/orders/7", "load", 1)
	here.Expect("orders/7", "load")

	assert.Equal(t, near.Reload(), true)
	assert.Equal(t, awaitIdle(t, near, "far").Since, before.Since)
	near.Run("status").Expect(t, 0, "far connected to "+url+": 1 sent, 1 received, backlog 0")
	var metrics string
	near.Get("/metrics", &metrics)
	assert.Contains(t, metrics, `waybill_bridge_sent_total{name="far"} 1`)
	_, err := harness.TryDial(t, near.MQTT, harness.Login{ID: "$bridge/far"})
	assert.ErrorContains(t, err, "the node's own")

	near.WriteFile("waybill.yaml", bridgeConfig(url, topics+`, {filter: "yard/#", remote_prefix: site1/}]`))
	assert.Equal(t, near.Reload(), true)
	here.Publish("yard/1", "crosses", 1)
	there.Expect(state, "0")
	there.Expect(state, "1")
	there.Expect("site1/yard/1", "crosses")

	awaitIdle(t, near, "far")
	near.WriteFile("waybill.yaml", "")
	assert.Equal(t, near.Reload(), true)
	assert.Equal(t, near.Do(http.MethodDelete, "/v1/clients/$bridge/far", "", nil), http.StatusNotFound)
}

func TestABridgeLosesNothingWhenEitherEndIsKilled(t *testing.T) {
	t.Parallel()
	const count = 600
	for _, qos := range []byte{1, 2} {
		t.Run(fmt.Sprint("QoS ", qos), func(t *testing.T) {
			t.Parallel()
			far := harness.Start(t)
			near := startWithConfig(t, bridgeConfig("mqtt://"+far.MQTT,
				fmt.Sprintf("max_inflight: 4, topics: [{filter: up, qos: %d}, {filter: down, direction: in, qos: %[1]d}]", qos)))
			awaitIdle(t, near, "far")
			collector := harness.Login{ID: "collector", Persistent: true}
			harness.Dial(t, far.MQTT, collector).Subscribe("up", 1).Close()
			harness.Dial(t, near.MQTT, collector).Subscribe("down", 1).Close()
			far.Kill()
			publishNumbers(t, near.MQTT, "up", qos, 0, count)
			near.Kill()
			publishNumbers(t, far.Start().MQTT, "down", qos, 0, count)
			near.Start()

			for _, victim := range []*harness.Node{far, near, far} {
				start := awaitConnector(t, near, "far", "there", func(outbound.Status) bool { return true })
				awaitConnector(t, near, "far", "under way", func(s outbound.Status) bool { return s.Sent > start.Sent || s.Backlog == 0 })
				victim.Kill()
				victim.Start()
			}
			for _, n := range []*harness.Node{far, near} {
				c := harness.Dial(t, n.MQTT, collector)
				if repeats := expectNumbers(t, count, func() string { return string(c.Next().Payload) }); qos == 2 {
					assert.Equal(t, repeats, 0)
				}
			}
		})
	}
}

func TestNodesThatBridgeToEachOtherDoNotLoop(t *testing.T) {
	t.Parallel()
	a, b := harness.Start(t), harness.Start(t)
	b.WriteFile("acl", "topic readwrite #\n") // It hides the version of b.
	for round, c := range []struct {
		a, b   string
		copies int
	}{{"both", "", 1}, {"out", "out", 1}, {"in", "in", 1}, {"both", "both", 2}} {
		filter := fmt.Sprint("round", round)
		config := func(to *harness.Node, direction string) string {
			if direction == "" {
				return ""
			}
			return bridgeConfig("mqtt://"+to.MQTT, fmt.Sprintf("topics: {filter: %s, direction: %s}", filter, direction))
		}
		a.WriteFile("waybill.yaml", config(b, c.a))
		b.WriteFile("waybill.yaml", config(a, c.b)+"auth: {acl_file: acl}\n")
		assert.Equal(t, a.Reload() && b.Reload(), true)
		if awaitIdle(t, a, "far"); c.b != "" {
			awaitIdle(t, b, "far")
		}
		onA, onB := harness.Dial(t, a.MQTT, harness.Login{}).Subscribe(filter, 1), harness.Dial(t, b.MQTT, harness.Login{}).Subscribe(filter, 1)
		for i := range 6 { // A copy that went round would come ahead of a later message.
			from, to := onA, onB
			if i%2 == 1 {
				from, to = onB, onA
			}
			from.Publish(filter, strconv.Itoa(i), 1)
			from.Expect(filter, strconv.Itoa(i))
			for range c.copies { // Two bridges that both carry a topic in one direction each bring a copy.
				to.Expect(filter, strconv.Itoa(i))
			}
		}
	}
}

func TestABridgeSaysWhyItCannotLogIn(t *testing.T) {
	t.Parallel()
	authority, stranger := harness.NewAuthority(t, "authority"), harness.NewAuthority(t, "stranger")
	far := harness.New(t).UseTLS(authority)
	address := harness.Loopback(far.Port + 4)
	setPassword(t, far, "site", "right-secret")
	far.Set("listen.mqtts="+address, "tls.client_ca=ca.pem", "auth.password_file=passwords").Start()
	near := harness.Start(t)
	known, unknown := authority.Issue("site"), stranger.Issue("site")
	for name, text := range map[string]string{
		"ca.pem": authority.CertPEM, "other.pem": stranger.CertPEM, "right": "\ufeffright-secret\r\n", "wrong": "wrong-secret",
		"known.pem": known.CertPEM + known.KeyPEM, "unknown.pem": unknown.CertPEM + unknown.KeyPEM,
	} {
		near.WriteFile(name, text)
	}
	for settings, problem := range map[string]string{
		"tls: {ca: ca.pem}, user: site, password_file: wrong":                                      "check user, password_file",
		"tls: {ca: other.pem}":                                                                     "check tls.ca",
		"tls: {ca: other.pem, skip_name_check: true}":                                              "unknown authority",
		"tls: {ca: ca.pem, server_name: other}":                                                    "not other",
		"tls: {ca: ca.pem, cert: unknown.pem, key: unknown.pem}":                                   "check the client certificate",
		"tls: {ca: ca.pem}, user: site, password_file: right":                                      "",
		"tls: {ca: ., server_name: other, skip_name_check: true, cert: known.pem, key: known.pem}": "",
	} {
		near.WriteFile("waybill.yaml", bridgeConfig("mqtts://"+address, "topics: {filter: a}, "+settings))
		assert.Equal(t, near.Reload(), true)
		if problem == "" {
			assert.Equal(t, awaitIdle(t, near, "far").Problem, "")
			continue
		}
		connector := awaitProblem(t, near, "far", problem)
		assert.Equal(t, connector.Connected, false)
		assert.NotContains(t, connector.Problem, "-secret")
	}
	assert.NotContains(t, near.Log(), "-secret")
}

func TestABridgeFailsOverAndBackWithinItsUsersRights(t *testing.T) {
	t.Parallel()
	first, second := harness.New(t), harness.Start(t)
	near := harness.New(t)
	near.WriteFile("acl", "topic readwrite #\nuser partner\ntopic read dock/open/#\n")
	primary := "mqtt://" + harness.Loopback(first.Port)
	near.WriteFile("waybill.yaml", "auth: {acl_file: acl}\n"+
		bridgeConfig(fmt.Sprintf("['%s', 'mqtt://%s']", primary, second.MQTT), `local_user: partner, topics: {filter: "dock/#", direction: both}`))
	assert.Equal(t, awaitIdle(t, near.Start(), "far").URL, "mqtt://"+second.MQTT)

	here, there := harness.Dial(t, near.MQTT, harness.Login{}), harness.Dial(t, second.MQTT, harness.Login{}).Subscribe("dock/#", 1)
	here.Publish("dock/secret", "no", 1)
	here.Publish("dock/open/1", "yes", 1)
	there.Expect("dock/open/1", "yes")
	there.Publish("dock/open/1", "forged", 1)
	assert.Contains(t, awaitConnector(t, near, "far", "dropping", func(s outbound.Status) bool { return s.Dropped == 1 }).LastDrop, "no write access")

	first.Start()
	awaitConnector(t, near, "far", "back", func(s outbound.Status) bool { return s.Connected && s.URL == primary })
}

// startStrictBroker acts as the cloud brokers do. It speaks only plain MQTT 3.1.1, returns to a client what that has
// published, and closes the connection on QoS 2, a retained message, a $ topic or the payload "poison".
func startStrictBroker(t *testing.T) (address string, taken <-chan string) {
	listener := assert.Must(net.Listen("tcp", "127.0.0.1:0"))
	payloads := make(chan string, 1000)
	var serving sync.WaitGroup
	var current atomic.Pointer[net.Conn]
	t.Cleanup(func() {
		listener.Close()
		if conn := current.Load(); conn != nil {
			(*conn).Close()
		}
		serving.Wait()
	})
	answer := func(frame packet.Frame) []byte {
		peer := packet.Peer{Version: packet.V311, MaxSize: packet.MaxSize}
		connect, subscribe, publish := new(packet.Connect), new(packet.Subscribe), new(packet.Publish)
		switch kind := frame.Type(); {
		case kind == packet.TypeConnect && connect.Decode(frame) == nil && connect.Version == packet.V311 && !connect.Bridge:
			return new(packet.Connack).Append(nil, peer)
		case kind == packet.TypePingreq:
			return packet.AppendPingresp(nil)
		case kind == packet.TypeSubscribe && subscribe.Decode(frame, packet.V311) == nil && subscribe.Filters[0].Text[0] != '$':
			return []byte{0x90, 3, byte(subscribe.ID >> 8), byte(subscribe.ID), 0}
		case kind == packet.TypePublish && publish.Decode(frame, packet.V311) == nil && publish.QoS == 1 && !publish.Retain && string(publish.Payload) != "poison":
			payloads <- string(publish.Payload)
			echo := packet.Delivery{Topic: publish.Topic, Payload: publish.Payload}
			return packet.Ack{Type: packet.TypePuback, ID: publish.ID}.Append(echo.Append(nil, packet.V311), peer)
		}
		return nil
	}
	serve := func(conn net.Conn) {
		defer conn.Close()
		for input, chunk := []byte{}, make([]byte, 4096); ; {
			frame, size, _ := packet.Split(input, packet.MaxSize)
			if size > len(input) {
				n, err := conn.Read(chunk)
				if input = append(input, chunk[:n]...); err != nil {
					return
				}
				continue
			}
			output := answer(frame)
			if _, err := conn.Write(output); output == nil || err != nil {
				return
			}
			input = input[size:]
		}
	}
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			current.Store(new(conn))
			serve(conn)
		}
	})
	return listener.Addr().String(), payloads
}

func TestWhatAStrictBrokerNeverTakesDoesNotBlockTheRest(t *testing.T) {
	t.Parallel()
	address, taken := startStrictBroker(t)
	near := startWithConfig(t, bridgeConfig("mqtt://"+address,
		"protocol: 5, retain: false, max_packet_size: 100, max_rate: 500, topics: {filter: t, direction: both, qos: 2}"))
	awaitIdle(t, near, "far")
	here := harness.Dial(t, near.MQTT, harness.Login{}).Subscribe("t", 1)
	payloads := []string{"0", "poison", strings.Repeat("x", 100), "1", "2", "3"}
	for i, payload := range payloads {
		_, err := here.Send(&paho.Publish{Topic: "t", Payload: []byte(payload), QoS: byte(1 + i/4%2), Retain: i == 0})
		assert.NoError(t, err)
		here.Expect("t", payload)
	}
	connector := awaitIdle(t, near, "far")
	expectNumbers(t, 4, func() string { return <-taken })
	assert.Equal(t, connector.Dropped, 2)
	assert.Equal(t, connector.Received, 0) // Every echo was known for one.
}
