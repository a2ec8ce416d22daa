package test

import (
	"context"
	"crypto/tls"
	"encoding/hex"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	piondtls "github.com/pion/dtls/v3"
	coapdtls "github.com/plgd-dev/go-coap/v3/dtls"
	"github.com/plgd-dev/go-coap/v3/message"
	"github.com/plgd-dev/go-coap/v3/message/codes"
	"github.com/plgd-dev/go-coap/v3/message/pool"
	"github.com/plgd-dev/go-coap/v3/options"
	"github.com/plgd-dev/go-coap/v3/udp"
	coapclient "github.com/plgd-dev/go-coap/v3/udp/client"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/test/harness"
)

// coapDevice is go-coap's client. That does not know the Echo option, so do and observe return it themselves.
type coapDevice struct {
	*coapclient.Conn
	t *testing.T
}

type coapAnswer struct {
	Code codes.Code
	Body string
}

func newCoAPDevice(t *testing.T, conn *coapclient.Conn) *coapDevice {
	t.Cleanup(func() { _ = conn.Close() })
	return &coapDevice{conn, t}
}

func dialCoAP(t *testing.T, address string) *coapDevice {
	return newCoAPDevice(t, assert.Must(udp.Dial(address, options.WithErrors(func(error) {}))))
}

func dialCoAPS(t *testing.T, address string, settings ...piondtls.ClientOption) (*coapDevice, error) {
	socket := assert.Must(net.ListenPacket("udp", "127.0.0.1:0"))
	conn := assert.Must(piondtls.ClientWithOptions(socket, assert.Must(net.ResolveUDPAddr("udp", address)), settings...))
	t.Cleanup(func() { _ = conn.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, err
	}
	return newCoAPDevice(t, coapdtls.Client(conn, options.WithErrors(func(error) {}))), nil
}

func withKey(identity, key string) []piondtls.ClientOption {
	return []piondtls.ClientOption{
		piondtls.WithCipherSuites(piondtls.TLS_PSK_WITH_AES_128_CCM_8), piondtls.WithPSKIdentityHint([]byte(identity)),
		piondtls.WithPSK(func([]byte) ([]byte, error) { return []byte(key), nil }),
	}
}

func keyLine(identity, key string) string {
	return identity + ":" + hex.EncodeToString([]byte(key)) + "\n"
}

func splitCoAPTarget(target string) (path string, query []message.Option) {
	path, rest, _ := strings.Cut(target, "?")
	for parameter := range strings.FieldsFuncSeq(rest, func(r rune) bool { return r == '&' }) {
		query = append(query, message.Option{ID: message.URIQuery, Value: []byte(parameter)})
	}
	return path, query
}

func coapAnswerOf(m *pool.Message) coapAnswer {
	return coapAnswer{m.Code(), string(assert.Must(m.ReadBody()))}
}

func (d *coapDevice) do(method codes.Code, target, payload string) coapAnswer {
	d.t.Helper()
	ctx, cancel := context.WithTimeout(d.t.Context(), harness.Patience)
	defer cancel()
	path, query := splitCoAPTarget(target)
	send := func() (response *pool.Message) {
		var err error
		if method == codes.GET {
			response, err = d.Get(ctx, path, query...)
		} else {
			response, err = d.Put(ctx, path, message.AppJSON, strings.NewReader(payload), query...)
		}
		assert.NoError(d.t, err)
		return response
	}
	response := send()
	if echo, err := response.GetOptionBytes(message.Echo); err == nil {
		query = append(query, message.Option{ID: message.Echo, Value: echo})
		response = send()
	}
	return coapAnswerOf(response)
}

func (d *coapDevice) publish(target, payload string) {
	d.t.Helper()
	assert.Equal(d.t, d.do(codes.PUT, target, payload), coapAnswer{Code: codes.Changed})
}

// observe returns a function that waits for the next notification.
func (d *coapDevice) observe(target string) (next func() coapAnswer) {
	d.t.Helper()
	d.do(codes.GET, "/ps/$geo/location", "") // Any request for this topic has the address verified.
	path, query := splitCoAPTarget(target)
	notifications := make(chan coapAnswer, 100)
	_, err := d.Observe(d.t.Context(), path, func(m *pool.Message) { notifications <- coapAnswerOf(m) }, query...)
	assert.NoError(d.t, err)
	return func() coapAnswer {
		d.t.Helper()
		select {
		case answer := <-notifications:
			return answer
		case <-time.After(harness.Patience):
			d.t.Fatal("no notification came")
			return coapAnswer{}
		}
	}
}

// newCoAPNode returns a node and the addresses of its two listeners, which have the ports of its MQTT and HTTP ones.
func newCoAPNode(t *testing.T) (n *harness.Node, plain, secure string) {
	n = harness.New(t)
	plain, secure = harness.Loopback(n.Port), harness.Loopback(n.Port+1)
	n.WriteFile("keys", keyLine("lamp", "key of the lamp")+keyLine("pump", "key of the pump"))
	return n.Set("listen.coap="+plain, "listen.coaps="+secure, "auth.psk_file=keys"), plain, secure
}

func TestCoAPMeetsMQTT(t *testing.T) {
	t.Parallel()
	n, plain, _ := newCoAPNode(t)
	n.Start()
	app, device := harness.Dial(t, n.MQTT, harness.Login{}).Subscribe("up", 1), dialCoAP(t, plain)
	device.publish("/ps/up", "{}")
	assert.Equal(t, app.Expect("up", "{}").Properties.ContentType, "application/json")

	large := fmt.Sprint(make([]int, 3000))
	next := device.observe("/ps/down?clientid=lamp")
	assert.Equal(t, next(), coapAnswer{Code: codes.Content})
	device.publish("/ps/up?retain=true", large)
	app.Expect("up", large)
	assert.Equal(t, device.do(codes.GET, "/ps/up", ""), coapAnswer{codes.Content, large})
	for _, payload := range []string{"on", large + "1", large + "2", "off"} {
		app.Publish("down", payload, 1)
		assert.Equal(t, next(), coapAnswer{codes.Content, payload})
	}

	var clients struct{ Items []node.Client }
	n.Get("/v1/clients?prefix=lamp", &clients)
	assert.DeepEqual(t, clients.Items[0].Subscriptions, []node.Subscription{{Filter: "down", QoS: 1}})
	assert.Equal(t, clients.Items[0].Listener+" "+clients.Items[0].Protocol, "coap CoAP")
	n.Run("status").Expect(t, 0, "coap", "coaps")
	var metrics string
	n.Get("/metrics", &metrics)
	assert.Equal(t, metricValue(t, metrics, "waybill_coap_observations"), 1)
	n.Stop()
	assert.Equal(t, next(), coapAnswer{codes.ServiceUnavailable, "the node is stopping"})
}

func TestWhatCoAPHasAcknowledgedSurvivesAKill(t *testing.T) {
	t.Parallel()
	n, plain, _ := newCoAPNode(t)
	n.Start()
	away := harness.Login{ID: "away", Persistent: true}
	harness.Dial(t, n.MQTT, away).Subscribe("meter", 1).Close()
	device := dialCoAP(t, plain)
	const count = 20
	target := func(i int) string { return fmt.Sprintf("/ps/$once/%d/meter?clientid=m&retain=true", i) }
	for i := range count {
		device.publish(target(i), fmt.Sprint(i))
	}
	n.Kill()
	n.Start()
	device.publish(target(count-1), "as if its acknowledgement had been lost")
	assert.Equal(t, device.do(codes.GET, "/ps/meter", ""), coapAnswer{codes.Content, fmt.Sprint(count - 1)})
	device.publish(target(count), fmt.Sprint(count))
	back := harness.Dial(t, n.MQTT, away)
	for i := range count + 1 {
		back.Expect("meter", fmt.Sprint(i))
	}
}

func TestCoAPLogins(t *testing.T) {
	t.Parallel()
	n, plain, secure := newCoAPNode(t)
	authority := harness.NewAuthority(t, "site")
	n.WriteFile("acl", "pattern readwrite %u/#\nuser root\ntopic readwrite #\n")
	n.WriteFile("passwords", "")
	n.UseTLS(authority).Set("tls.client_ca=ca.pem", "auth.acl_file=acl", "auth.password_file=passwords", "auth.admins=[root]")
	setPassword(t, n, "root", "secret")
	n.User, n.Password = "root", "secret"
	n.Start()

	valve := authority.Issue("valve")
	withCertificate := func(shown *harness.Certificate) []piondtls.ClientOption {
		pair := assert.Must(tls.X509KeyPair([]byte(shown.CertPEM), []byte(shown.KeyPEM)))
		return []piondtls.ClientOption{piondtls.WithRootCAs(authority.Trusted(nil).RootCAs), piondtls.WithCertificates(pair)}
	}
	devices, notifications := map[string]*coapDevice{}, map[string]func() coapAnswer{}
	for user, settings := range map[string][]piondtls.ClientOption{
		"lamp": withKey("lamp", "key of the lamp"), "pump": withKey("pump", "key of the pump"), "valve": withCertificate(valve),
	} {
		d := assert.Must(dialCoAPS(t, secure, settings...))
		d.publish("/ps/"+user+"/state?retain=true", user)
		assert.Equal(t, d.do(codes.PUT, "/ps/other/state?username=root", "x").Code, codes.Forbidden)
		assert.Equal(t, d.do(codes.GET, "/.well-known/core?href=/ps/*", "").Body, "</ps/"+user+"/state>;obs")
		devices[user], notifications[user] = d, d.observe("/ps/"+user+"/state")
		assert.Equal(t, notifications[user](), coapAnswer{codes.Content, user})
	}
	_, err := dialCoAPS(t, secure, withKey("stranger", "x")...)
	assert.ErrorContains(t, err, "alert")
	n.WaitLog("no key for the identity")

	d := dialCoAP(t, plain)
	assert.Equal(t, d.do(codes.GET, "/ps/lamp/state?username=root&password=secret", ""), coapAnswer{codes.Content, "lamp"})
	assert.Contains(t, d.do(codes.GET, "/ps/lamp/state", "").Body, "anonymous clients are not allowed")

	// A reload changes one key and adds another. A bad file changes nothing.
	n.WriteFile("keys", "lamp:not hexadecimal")
	assert.Equal(t, n.Reload(), false)
	n.WriteFile("keys", "\ufeff"+keyLine("lamp", "new")+keyLine("pump", "key of the pump")+keyLine("fan", "key of the fan"))
	assert.Equal(t, n.Reload(), true)
	assert.Equal(t, notifications["lamp"]().Code, codes.Unauthorized)
	devices["pump"].publish("/ps/pump/state", "still here")
	assert.Equal(t, notifications["pump"]().Body, "still here")
	assert.Must(dialCoAPS(t, secure, withKey("fan", "key of the fan")...)).publish("/ps/fan/state", "new")

	n.Run("ban", "add", "user", "valve").Expect(t, 0)
	assert.Equal(t, notifications["valve"]().Code, codes.Unauthorized)
	banned := assert.Must(dialCoAPS(t, secure, withCertificate(valve)...))
	assert.Equal(t, banned.do(codes.PUT, "/ps/valve/state", "x").Code, codes.Forbidden)
}

func TestCoAPSharesTheConnectionLimit(t *testing.T) {
	t.Parallel()
	n, plain, _ := newCoAPNode(t)
	n.Set("limits.connections=2").Start()
	harness.Dial(t, n.MQTT, harness.Login{})
	dialCoAP(t, plain).observe("/ps/a")
	answer := dialCoAP(t, plain).do(codes.PUT, "/ps/$geo/location", "50,8")
	assert.Equal(t, answer.Code, codes.ServiceUnavailable)
	assert.Contains(t, answer.Body, "limits.connections")
	_, err := harness.TryDial(t, n.MQTT, harness.Login{})
	assert.ErrorContains(t, err, "limits.connections")
}

func TestCoAPFollowsTheActiveReplica(t *testing.T) {
	t.Parallel()
	group := harness.StartGroups(t, 1, 3, "--set", "listen.coap=127.0.0.1:0")[0]
	addressOf := func(n *harness.Node) string {
		var status node.Status
		n.Get("/v1/status", &status)
		return status.Listeners[len(status.Listeners)-1].Address
	}
	first := group.Active()
	dialCoAP(t, addressOf(first)).publish("/ps/door?retain=true", "open")
	first.Kill()
	second := group.Without(first).Active()
	assert.Equal(t, dialCoAP(t, addressOf(second)).do(codes.GET, "/ps/door", ""), coapAnswer{codes.Content, "open"})
}

func TestConfigCheckCoversCoAP(t *testing.T) {
	t.Parallel()
	n := harness.New(t)
	check := func(yaml string) harness.Result {
		n.WriteFile(config.FileName, yaml)
		return harness.Run(t, "config", "check", "--dir", n.Dir)
	}
	assert.NoError(t, os.Chmod(n.WriteFile("keys", "lamp:0a1b\r\n"), 0o644))
	n.WriteFile("bad", "lamp:0a1b\npump:secret\n")
	check("listen: {coaps: 0.0.0.0:5684}\nauth: {psk_file: keys}").Expect(t, 0, "0.0.0.0:5684, login needed", "pre-shared keys", "chmod")
	check("listen: {coaps: 127.0.0.1:5684}\nauth: {psk_file: bad}").Expect(t, 1, "bad:2", "hexadecimal")
	check("listen: {coaps: 127.0.0.1:5684}").Expect(t, 1, "tls.cert and tls.key, or auth.psk_file")
	check("listen: {coap: 0.0.0.0:5683}\nauth: {psk_file: keys}").Expect(t, 1, "no authentication is configured")
	check("listen: {coap: 127.0.0.1:5683, coaps: 127.0.0.1:5683}\nauth: {psk_file: keys}").Expect(t, 1, "its own port")
	check("listen: {coap: {address: 127.0.0.1:5683, proxy_protocol: [10.0.0.1], mount_point: a/}}").Expect(t, 1, "only for TCP", "mount_point")
	check("listen: {coaps: 127.0.0.1:5684}\nauth: {psk_file: keys}\ntls: {min_version: '1.3'}").Expect(t, 1, "DTLS 1.2")
}
