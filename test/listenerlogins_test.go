package test

// This file tests that a listener's own settings hold on every kind of listener, and that no other listener gets round them.

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// setOwnPassword writes the file own-passwords, with one user.
func setOwnPassword(t *testing.T, n *harness.Node, user, password string) {
	setPassword(t, n, user, password)
	assert.NoError(t, os.Rename(filepath.Join(n.Dir, "passwords"), filepath.Join(n.Dir, "own-passwords")))
}

func TestAListenersUsersCannotBeClaimedOnAnOpenListener(t *testing.T) {
	t.Parallel()
	n := harness.New(t)
	setOwnPassword(t, n, "bob", "own")
	open, own := startListeners(n, "mqtt", `[{address: "$A", allow_anonymous: true}, {address: "$B", password_file: own-passwords}]`)
	bob := harness.Login{ID: "b", User: "bob", Password: "own", Persistent: true}
	harness.Dial(t, own, bob).Close()

	expectLoginRefused(t, open, harness.Login{ID: "b", User: "bob", Persistent: true}, 0x86)
	assert.Equal(t, harness.Dial(t, open, bob).Connack.SessionPresent, true)
	claimed := harness.Dial(t, open, harness.Login{User: "eve"})
	setOwnPassword(t, n, "eve", "own")
	assert.Equal(t, n.Reload(), true)
	claimed.WaitClosed()
}

func TestConfigCheckAndForgetKnowAListenersOwnFiles(t *testing.T) {
	t.Parallel()
	n := harness.New(t)
	setOwnPassword(t, n, "dora", "own")
	setPassword(t, n, "dora", "shared")
	setPassword(t, n, "root", "secret")
	n.WriteFile("own-acl", "user dora\ntopic read a\ntopic write b\n")
	n.WriteFile("waybill.yaml", fmt.Sprintf("auth: {password_file: passwords, admins: root}\n"+
		"listen: {ws: {address: %q, password_file: own-passwords, acl_file: own-acl}}\n", harness.Loopback(n.Port+4)))
	harness.Run(t, "config", "check", "--dir", n.Dir).Expect(t, 0, "1 user of its own, 2 rules of its own", `both have the user "dora"`)
	n.User, n.Password = "root", "secret"
	n.Start().Run("forget", "dora").Expect(t, 0, "own-passwords has the name", "own-acl has the name")
}

// proxiedClient is an HTTP client whose connections start with a PROXY header.
func proxiedClient(header string, secure *tls.Config) *http.Client {
	dial := func(_ context.Context, network, address string) (net.Conn, error) {
		conn, err := net.Dial(network, address)
		if err == nil {
			_, err = conn.Write([]byte(header))
		}
		return conn, err
	}
	return &http.Client{Transport: &http.Transport{TLSClientConfig: secure, DisableKeepAlives: true, DialContext: dial}}
}

func TestAWebSocketListenerHasItsOwnSettings(t *testing.T) {
	t.Parallel()
	site, partner := harness.NewAuthority(t, "site"), harness.NewAuthority(t, "partner")
	n, server := harness.New(t).UseTLS(site).Set("auth.allow_anonymous=true"), partner.Issue("server")
	n.WriteFile("own.pem", server.CertPEM+server.KeyPEM)
	n.WriteFile("own-acl", "user bob\ntopic read site/t\n")
	setOwnPassword(t, n, "bob", "own")
	address, _ := startListeners(n, "wss", `{address: "$A", allow_anonymous: false, password_file: own-passwords, acl_file: own-acl, `+
		`mount_point: site/, proxy_protocol: 127.0.0.1, tls: {cert: own.pem, key: own.pem}}`)
	client := proxiedClient("PROXY TCP4 192.0.2.7 192.0.2.8 4000 443\r\n", partner.Trusted(nil))
	login := func(password string) (net.Conn, byte) {
		socket, _, err := websocket.Dial(t.Context(), "wss://"+address, &websocket.DialOptions{HTTPClient: client, Subprotocols: []string{"mqtt"}}) //nolint:bodyclose // The library closes it.
		assert.NoError(t, err)
		t.Cleanup(func() { _ = socket.CloseNow() })
		conn := websocket.NetConn(t.Context(), socket, websocket.MessageBinary)
		assert.NoError(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
		connect := packets.NewControlPacket(packets.Connect).(*packets.ConnectPacket)
		connect.ProtocolName, connect.ProtocolVersion, connect.CleanSession = "MQTT", 4, true
		connect.UsernameFlag, connect.Username, connect.PasswordFlag, connect.Password = true, "bob", true, []byte(password)
		assert.NoError(t, connect.Write(conn))
		return conn, nextPacket311[*packets.ConnackPacket](t, conn).ReturnCode
	}
	_, code := login("wrong")
	assert.Equal(t, code, packets.ErrRefusedBadUsernameOrPassword)
	conn, code := login("own")
	assert.Equal(t, code, packets.Accepted)
	for _, c := range []struct {
		filter  string
		granted byte
	}{{"other", 0x80}, {"t", 0}} {
		subscribe := packets.NewControlPacket(packets.Subscribe).(*packets.SubscribePacket)
		subscribe.MessageID, subscribe.Topics, subscribe.Qoss = 1, []string{c.filter}, []byte{0}
		assert.NoError(t, subscribe.Write(conn))
		assert.DeepEqual(t, nextPacket311[*packets.SubackPacket](t, conn).ReturnCodes, []byte{c.granted})
	}
	harness.Dial(t, n.MQTT, harness.Login{}).Publish("site/t", "hello", 1)
	assert.Equal(t, nextPacket311[*packets.PublishPacket](t, conn).TopicName, "t")
	n.Stop()
	assert.Contains(t, n.Log(), "192.0.2.7:4000") // of the wrong password
}

func TestAnNGSIListenerWithItsOwnTLSIsHTTPS(t *testing.T) {
	t.Parallel()
	site := harness.NewAuthority(t, "site")
	plain, secure := startListeners(harness.New(t).UseTLS(site), "ngsi", `["$A", {address: "$B", tls: {}}]`)
	client := proxiedClient("", site.Trusted(nil))
	for _, url := range []string{"http://" + plain, "https://" + secure} {
		answer, err := client.Get(url + "/version")
		assert.NoError(t, err)
		answer.Body.Close()
		assert.Equal(t, answer.StatusCode, http.StatusOK)
	}
}

func TestIPVersionLimitsAWildcardAddress(t *testing.T) {
	t.Parallel()
	probe, err := net.Listen("tcp6", "[::1]:0")
	if err != nil {
		t.Skip("this machine has no IPv6 loopback:", err)
	}
	probe.Close()
	n := harness.New(t)
	setOwnPassword(t, n, "bob", rand.Text()) // The listeners are open to the network.
	four, six := n.Port+4, n.Port+5
	n.Set(fmt.Sprintf(`listen.ws=[{address: "0.0.0.0:%d", ip_version: 4, password_file: own-passwords}, `+
		`{address: "[::]:%d", ip_version: 6, password_file: own-passwords}]`, four, six)).Start()
	for address, served := range map[string]bool{
		fmt.Sprint("127.0.0.1:", four): true, fmt.Sprint("[::1]:", four): false, fmt.Sprint("127.0.0.1:", six): false, fmt.Sprint("[::1]:", six): true,
	} {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			conn.Close()
		}
		assert.Equal(t, fmt.Sprint(address, " ", err == nil), fmt.Sprint(address, " ", served))
	}
}
