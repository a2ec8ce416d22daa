package test

// This file tests the settings that a listener can have for itself, and those for old devices.

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"
	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// startListeners starts a node whose listen.KIND is a list. $A and $B in it are two free addresses.
func startListeners(n *harness.Node, kind, list string) (a, b string) {
	a, b = harness.Loopback(n.Port+4), harness.Loopback(n.Port+5)
	n.Set("listen." + kind + "=" + strings.NewReplacer("$A", a, "$B", b).Replace(list)).Start()
	return a, b
}

// connectPacket311 is a CONNECT with a clean session.
func connectPacket311(t *testing.T, id string) []byte {
	connect := packets.NewControlPacket(packets.Connect).(*packets.ConnectPacket)
	connect.ProtocolName, connect.ProtocolVersion, connect.ClientIdentifier, connect.CleanSession = "MQTT", 4, id, true
	var encoded bytes.Buffer
	assert.NoError(t, connect.Write(&encoded))
	return encoded.Bytes()
}

const subscribeToT = "\x82\x06\x00\x01\x00\x01t\x01"

// subscribeRaw logs in and subscribes to "t" at QoS 1, in one write that starts with a preamble.
func subscribeRaw(t *testing.T, conn net.Conn, preamble, id string) {
	t.Helper()
	t.Cleanup(func() { conn.Close() })
	assert.NoError(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
	_, err := conn.Write([]byte(preamble + string(connectPacket311(t, id)) + subscribeToT))
	assert.NoError(t, err)
	assert.Equal(t, nextPacket311[*packets.ConnackPacket](t, conn).ReturnCode, 0)
	nextPacket311[*packets.SubackPacket](t, conn)
}

func nextPacket311[P packets.ControlPacket](t *testing.T, conn net.Conn) P {
	t.Helper()
	packet, err := packets.ReadPacket(conn)
	assert.NoError(t, err)
	typed, ok := packet.(P)
	if !ok {
		t.Fatalf("got %v, want a %T", packet, typed)
	}
	return typed
}

func dialSocket(t *testing.T, network, address string) net.Conn {
	t.Helper()
	conn, err := net.Dial(network, address)
	assert.NoError(t, err)
	return conn
}

func TestAListenerHasItsOwnLoginsAndItsACLHoldsWhileAClientIsAway(t *testing.T) {
	t.Parallel()
	n := harness.New(t)
	setOwnPassword(t, n, "bob", "own")
	setPassword(t, n, "ada", "shared")
	n.WriteFile("acl", "user ada\ntopic #\n")
	n.WriteFile("own-acl", "user bob\ntopic read bob/#\n")
	n.Set("auth.password_file=passwords", "auth.acl_file=acl")
	shared, own := startListeners(n, "mqtt", `["$A", {address: "$B", password_file: own-passwords, acl_file: own-acl, max_connections: 2}]`)
	ada, bob := harness.Login{User: "ada", Password: "shared"}, harness.Login{ID: "b", User: "bob", Password: "own", Persistent: true}
	expectLoginRefused(t, shared, bob, 0x86)
	expectLoginRefused(t, own, ada, 0x86)
	harness.Dial(t, own, bob).Subscribe("#", 1).Close()

	n.Stop()
	n.Start()
	publisher := harness.Dial(t, shared, ada)
	publisher.Publish("ada/x", "hidden", 1)
	publisher.Publish("bob/x", "kept", 1)
	back := harness.Dial(t, own, bob)
	back.Expect("bob/x", "kept")

	other := harness.Login{User: "bob", Password: "own"}
	second := harness.Dial(t, own, other)
	expectLoginRefused(t, own, other, 0x97)
	second.Close()
	assert.Eventually(t, "room on the listener", func() bool {
		c, err := harness.TryDial(t, own, other)
		c.Drop()
		return err == nil
	})

	n.WriteFile("own-passwords", "")
	n.Reload()
	back.WaitClosed()
	publisher.Publish("ada/x", "still here", 1)
}

func TestAMountPointConfinesItsClients(t *testing.T) {
	t.Parallel()
	plain, mounted := startListeners(harness.New(t), "mqtt", `["$A", {address: "$B", mount_point: site/}]`)
	outside := harness.Dial(t, plain, harness.Login{}).Subscribe("#", 0)
	inside := harness.Dial(t, mounted, harness.Login{}).Subscribe("#", 0)
	member := harness.Dial(t, mounted, harness.Login{}).Subscribe("$share/g/in", 1)
	for _, topic := range []string{"in", "site", "site/in"} {
		outside.Publish(topic, topic, 1)
		outside.Expect(topic, topic)
	}
	inside.Expect("in", "site/in")
	member.Expect("in", "site/in")
	inside.Publish("$ttl/60/out", "x", 1)
	outside.Expect("site/out", "x")
	harness.Dial(t, mounted, harness.Login{Will: &paho.WillMessage{Topic: "will", Payload: []byte("gone")}}).Drop()
	outside.Expect("site/will", "gone")
}

func TestACertificateWithAPasswordAndARevocationList(t *testing.T) {
	t.Parallel()
	site, partner := harness.NewAuthority(t, "site"), harness.NewAuthority(t, "partner")
	n := harness.New(t).UseTLS(site)
	server, device, spare := partner.Issue("server"), partner.Issue("device"), partner.Issue("spare")
	n.WriteFile("own.pem", server.CertPEM)
	n.WriteFile("own.key", server.KeyPEM)
	assert.NoError(t, os.Mkdir(filepath.Join(n.Dir, "authorities"), 0o700))
	n.WriteFile("authorities/partner.pem", partner.CertPEM)
	n.WriteFile("crl.pem", partner.Revoke())
	setPassword(t, n, "ada", "secret")
	shared, own := startListeners(n, "mqtts", `["$A", {address: "$B", password_file: passwords, tls: {cert: own.pem, key: own.key, `+
		`client_ca: authorities, require_client_cert: true, user_from: password, crl: crl.pem}}]`)
	with := func(cert *harness.Certificate) harness.Login {
		return harness.Login{User: "ada", Password: "secret", TLS: partner.Trusted(cert)}
	}
	expectLoginRefused(t, shared, harness.Login{TLS: site.Trusted(nil)}, reasonNotAuthorized)
	expectLoginRefused(t, own, harness.Login{TLS: partner.Trusted(device)}, reasonNotAuthorized)
	revoked, kept := harness.Dial(t, own, with(device)), harness.Dial(t, own, with(spare))

	n.WriteFile("crl.pem", partner.Revoke(device))
	n.Reload()
	revoked.WaitClosed()
	kept.Publish("a", "b", 1)
	for _, cert := range []*harness.Certificate{device, nil} {
		if _, err := harness.TryDial(t, own, with(cert)); err == nil {
			t.Errorf("a client got in with the certificate %v", cert)
		}
	}
	n.WaitLog("revoked in crl.pem")

	second := site.Revoke()
	n.WriteFile("crl.pem", partner.Revoke()+second[:len(second)/2])
	assert.Equal(t, n.Reload(), false)
	n.WaitLog("damaged or cut off")
}

func TestProxiesAndUnixSockets(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "socket") // A socket's path has at most about 100 bytes.
	assert.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	n, path := harness.New(t).Set("auth.allow_anonymous=true"), filepath.Join(dir, "mqtt")
	proxied, direct := startListeners(n, "mqtt",
		`[{address: "$A", proxy_protocol: 127.0.0.0/8}, {address: "$B", proxy_protocol: 192.0.2.1}, "unix:`+path+`"]`)
	n.Kill() // This leaves the socket's file behind.
	n.Start()

	const header = "PROXY TCP4 192.0.2.7 192.0.2.8 4000 1883\r\n"
	behind, local := dialSocket(t, "tcp", proxied), dialSocket(t, "unix", path)
	subscribeRaw(t, behind, header, strings.Repeat("long", 50)) // The first read ends inside the SUBSCRIBE.
	subscribeRaw(t, local, "", "local")
	harness.Dial(t, direct, harness.Login{}).Publish("t", "hello", 1)
	for _, conn := range []net.Conn{behind, local} {
		assert.Equal(t, string(nextPacket311[*packets.PublishPacket](t, conn).Payload), "hello")
	}
	var clients string
	n.Get("/v1/clients", &clients)
	assert.Contains(t, clients, "192.0.2.7:4000")

	for address, preamble := range map[string]string{proxied: "", direct: header} {
		conn := dialSocket(t, "tcp", address)
		_, err := conn.Write(append([]byte(preamble), connectPacket311(t, "refused")...))
		assert.NoError(t, err)
		if packet, err := packets.ReadPacket(conn); err == nil {
			t.Errorf("with the preamble %q, got %v", preamble, packet)
		}
		conn.Close()
	}
	n.WaitLog("without a valid PROXY header")
}

// tappedConn keeps all that was read.
type tappedConn struct {
	net.Conn
	seen []byte
}

func (c *tappedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.seen = append(c.seen, p[:n]...)
	return n, err
}

func TestAnOldModem(t *testing.T) {
	t.Parallel()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	assert.NoError(t, err)
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	assert.NoError(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	n := harness.New(t).Set("tls.cert=rsa.pem", "tls.key=rsa.key", "limits.max_inflight=1")
	n.WriteFile("rsa.pem", string(certPEM))
	n.WriteFile("rsa.key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	modern, legacy := startListeners(n, "mqtts", `["$A", {address: "$B", tls: {legacy_ciphers: true, max_record_size: 512}}]`)
	old := &tls.Config{
		RootCAs: x509.NewCertPool(), ServerName: "localhost", MaxVersion: tls.VersionTLS12, CipherSuites: []uint16{tls.TLS_RSA_WITH_AES_128_CBC_SHA256},
	}
	old.RootCAs.AppendCertsFromPEM(certPEM)
	_, err = tls.Dial("tcp", modern, old)
	assert.ErrorContains(t, err, "handshake failure")

	tap := &tappedConn{Conn: dialSocket(t, "tcp", legacy)}
	modem, large := tls.Client(tap, old), strings.Repeat("x", 50_000)
	subscribeRaw(t, modem, "", "modem")
	publisher := harness.Dial(t, n.MQTT, harness.Login{})
	publisher.Publish("t", large, 1)
	publisher.Publish("t", "waits for an acknowledgement", 1)
	assert.Equal(t, string(nextPacket311[*packets.PublishPacket](t, modem).Payload), large)
	_, err = modem.Write([]byte{0xc0, 0})
	assert.NoError(t, err)
	nextPacket311[*packets.PingrespPacket](t, modem)

	const cipherOverhead = 64 // the IV, the MAC and the padding
	for rest := tap.seen; len(rest) > 0; {
		size := int(binary.BigEndian.Uint16(rest[3:]))
		if size > 512+cipherOverhead {
			t.Fatalf("a record of type %d has %d bytes", rest[0], size)
		}
		rest = rest[5+size:]
	}
}

func TestTheSessionExpiryLimitEndsAnAbsentSession(t *testing.T) {
	t.Parallel()
	n := harness.New(t).Set("limits.session_expiry=100ms").Start()
	absent := harness.Dial(t, n.MQTT, harness.Login{ID: "absent", Persistent: true})
	assert.DeepEqual(t, absent.Connack.Properties.SessionExpiryInterval, new(uint32(1)))
	absent.Subscribe("t", 1).Close()
	assert.Eventually(t, "the session to end", func() bool {
		var clients string
		n.Get("/v1/clients", &clients)
		return !strings.Contains(clients, "absent")
	})
}

func TestWrongListenerSettingsAreExplained(t *testing.T) {
	t.Parallel()
	n := harness.New(t)
	n.WriteFile("waybill.yaml", fmt.Sprint("listen:\n",
		"  mqtt: [{address: 'unix:'}, {address: '127.0.0.1:1', ip_version: 6, mount_point: a, proxy_protocol: lb, tls: {crl: c}}]\n",
		"  http: {address: '127.0.0.1:2', acl_file: a}\n", "limits: {max_inflight: 2000}\ntls: {max_record_size: 5}"))
	harness.Run(t, "config", "check", "--dir", n.Dir).Expect(t, 1, "needs a path", "slash at the end", `"lb" is not`, "not encrypted",
		"needs tls.client_ca", "only for mqtt", "from 1 to 1024", "512 bytes", "no authentication is configured", "not of this IP version")
}
