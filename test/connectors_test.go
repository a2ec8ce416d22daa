package test

// This file tests how bridges and webhooks meet failover, shared subscriptions, changes of rights, and forget.

import (
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"
	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// Each broker has the bridge's session, and goes away before it has released its message with the packet identifier 1.
func TestAfterAFailoverAQoS2MessageIsNotTakenForTheOtherBrokers(t *testing.T) {
	t.Parallel()
	near, authority := harness.New(t), harness.NewAuthority(t, "authority")
	server := authority.Issue("server")
	secure := &tls.Config{NextProtos: []string{"x-amzn-mqtt-ca"}}
	secure.Certificates = append(secure.Certificates, assert.Must(tls.X509KeyPair([]byte(server.CertPEM), []byte(server.KeyPEM))))
	first, second := assert.Must(tls.Listen("tcp", "127.0.0.1:0", secure)), assert.Must(tls.Listen("tcp", "127.0.0.1:0", secure))
	defer second.Close()
	near.WriteFile("ca.pem", authority.CertPEM)
	here := harness.Dial(t, near.Start().MQTT, harness.Login{}).Subscribe("t", 1)
	near.WriteFile("waybill.yaml", bridgeConfig(fmt.Sprintf("['mqtts://%s', 'mqtts://%s']", first.Addr(), second.Addr()),
		"tls: {ca: ca.pem, alpn: x-amzn-mqtt-ca}, bridge_bit: false, round_robin: true, topics: {filter: t, direction: in, qos: 2}"))
	assert.Equal(t, near.Reload(), true)

	for i, listener := range []net.Listener{first, second} {
		conn := assert.Must(listener.Accept()).(*tls.Conn)
		listener.Close()
		assert.NoError(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
		nextPacket311[*packets.ConnectPacket](t, conn)
		assert.Equal(t, conn.ConnectionState().NegotiatedProtocol, "x-amzn-mqtt-ca")
		const connackWithSession, publishAtQoS2 = "\x20\x02\x01\x00", "\x34\x06\x00\x01t\x00\x01"
		_, err := fmt.Fprint(conn, connackWithSession+publishAtQoS2, i)
		assert.NoError(t, err)
		here.Expect("t", fmt.Sprint(i))
		_ = conn.Close()
	}
}

func TestABridgeJoinsSharedSubscriptionsOnBothSides(t *testing.T) {
	t.Parallel()
	far := harness.Start(t)
	near := startWithConfig(t, bridgeConfig("mqtt://"+far.MQTT,
		`protocol: 5, topics: [{filter: jobs, direction: in, remote_prefix: $share/sites/}, {filter: results, local_prefix: $share/uplinks/}]`))
	assert.Equal(t, awaitIdle(t, near, "far").Problem, "")
	here, there := harness.Dial(t, near.MQTT, harness.Login{}).Subscribe("jobs", 1), harness.Dial(t, far.MQTT, harness.Login{}).Subscribe("results", 1)
	there.Publish("jobs", "load", 1)
	here.Expect("jobs", "load")
	here.Publish("results", "done", 1)
	there.Expect("results", "done")
}

func TestAReloadGivesAWebhookTheSubscriptionThatItsUserWasRefused(t *testing.T) {
	t.Parallel()
	erp, n := startReceiver(t, 10), harness.New(t)
	n.WriteFile("acl", "topic write #\n")
	n.WriteFile("waybill.yaml", "auth: {acl_file: acl}\nwebhooks:\n"+webhookConfig("erp", erp.URL, "topics: t, local_user: erp"))
	awaitProblem(t, n.Start(), "erp", "refuses its subscription to t")
	n.WriteFile("acl", "topic write #\nuser erp\ntopic read t\n")
	assert.Equal(t, n.Reload(), true)

	c := harness.Dial(t, n.MQTT, harness.Login{})
	for _, contentType := range []struct{ sent, posted string }{{"text/csv", "text/csv"}, {strings.Repeat("x", 9000), "application/octet-stream"}} {
		_, err := c.Send(&paho.Publish{Topic: "t", Payload: []byte("a,b"), QoS: 1, Properties: &paho.PublishProperties{ContentType: contentType.sent}})
		assert.NoError(t, err)
		assert.Equal(t, erp.next().header.Get("Content-Type"), contentType.posted)
	}
	assert.Equal(t, awaitIdle(t, n, "erp").Problem, "")
}

func TestForgetNamesTheBacklogsOfBridgesAndWebhooks(t *testing.T) {
	t.Parallel()
	n, dora := harness.New(t), "d"+rand.Text()
	unreachable := harness.Loopback(n.Port + 9)
	n.WriteFile("waybill.yaml", bridgeConfig("mqtt://"+unreachable, "topics: {filter: t}")+"webhooks:\n"+webhookConfig("erp", "http://"+unreachable, "topics: t"))
	c := harness.Dial(t, n.Start().MQTT, harness.Login{User: dora})
	c.Publish("t", "first", 1)
	c.Publish("t", "second", 1)
	c.Close()
	n.Run("forget", dora).Expect(t, 0, "2 messages wait for $bridge/far", "2 messages wait for $webhook/erp")
	assert.DeepEqual(t, filesHolding(t, n, dora), nil) // A queue does not hold the name of a message's sender.
}
