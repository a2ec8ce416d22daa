package test

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/web/call"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestServeReportsOnItself(t *testing.T) {
	t.Parallel()
	n := harness.Start(t, "--member", "acme", "--node", "dock")
	c := harness.Dial(t, n.MQTT, harness.Login{ID: "watcher"}).Subscribe("$SYS/broker/version", 0).Subscribe("a/#", 1)
	c.Expect("$SYS/broker/version", "waybill version "+node.Version())
	c.Publish("a/b", "hello", 1)
	c.Expect("a/b", "hello")

	n.Get("/healthz", nil)
	var metrics string
	n.Get("/metrics", &metrics)
	for _, line := range []string{"waybill_clients 1\n", "waybill_messages_received_total 1\n", "waybill_subscriptions 2\n"} {
		if !strings.Contains(metrics, line) {
			t.Errorf("the metrics lack %q", line)
		}
	}
	n.Run("status").Expect(t, 0, "acme/dock", "1 connected")
	n.Run("status", "--json").Expect(t, 0, `"node":"dock"`, `"clients":1`)
	n.WaitLog("there is no password file")

	n.Stop()
	c.WaitClosed()
	n.Run("status").Expect(t, 1, "cannot reach a node")
}

func TestServeRefusesToStart(t *testing.T) {
	t.Parallel()
	running := harness.Start(t)
	harness.Run(t, running.Serve()...).Expect(t, 1, "in use by another process", "its own --dir")
	running.Get("/healthz", nil)

	n := harness.New(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	assert.NoError(t, err)
	defer taken.Close()
	harness.Run(t, n.Serve("--set", "listen.http="+taken.Addr().String())...).Expect(t, 1, "listen.http", "already in use", "another port")
	harness.Run(t, n.Serve("--set", "auth.acl_file=missing")...).Expect(t, 1, "auth.acl_file", "missing")
	harness.Run(t, n.Serve("--no-such-flag")...).Expect(t, 2, "unknown flag")
	n.WriteFile("waybill.yaml", "limits:\n  max_keep_alive: 60\n")
	harness.Run(t, n.Serve()...).Expect(t, 1, "waybill.yaml:2", "limits.max_keepalive")
}

func TestSessionsRetainedAndWillsSurviveSIGKILL(t *testing.T) {
	t.Parallel()
	n := harness.Start(t)
	away := harness.Login{ID: "away", Persistent: true}
	harness.Dial(t, n.MQTT, away).Subscribe("orders/#", 2).Close()
	will := &paho.WillMessage{Topic: "robot/online", Payload: []byte("no"), QoS: 1, Retain: true}
	robot := harness.Dial(t, n.MQTT, harness.Login{ID: "robot", Will: will})
	robot.Retain("robot/name", "R2")
	for i := range 40 {
		robot.Publish("orders/new", fmt.Sprint(i), byte(1+i/20))
	}

	n.Kill()
	n.Start()
	back := harness.Dial(t, n.MQTT, away)
	if !back.Connack.SessionPresent {
		t.Fatalf("got the CONNACK %+v, want Session Present", back.Connack)
	}
	for i := range 40 {
		back.Expect("orders/new", fmt.Sprint(i))
	}
	back.Subscribe("robot/name", 1).Expect("robot/name", "R2")
	back.Subscribe("robot/online", 1).Expect("robot/online", "no")
}

func TestAdminListsAndEndsSessions(t *testing.T) {
	t.Parallel()
	n := harness.Start(t)
	harness.Dial(t, n.MQTT, harness.Login{ID: "a"})
	robot := harness.Dial(t, n.MQTT, harness.Login{ID: "hall/robot 1", Persistent: true}).Subscribe("jobs/#", 1)

	var first, second call.List[node.Client]
	n.Get("/v1/clients?limit=1", &first)
	if len(first.Items) != 1 || first.Next == nil {
		t.Fatalf("the first page is %+v", first)
	}
	n.Get("/v1/clients?limit=1&after="+*first.Next, &second)
	if c := second.Items[0]; c.ID != "hall/robot 1" || !c.Persistent || c.Subscriptions[0].Filter != "jobs/#" || second.Next != nil {
		t.Fatalf("the second page is %+v", second)
	}

	for _, want := range []int{http.StatusNoContent, http.StatusNotFound} {
		if status := n.Do(http.MethodDelete, "/v1/clients/hall%2Frobot%201", "", nil); status != want {
			t.Fatalf("status %d, want %d", status, want)
		}
	}
	robot.WaitClosed()
	if harness.Dial(t, n.MQTT, harness.Login{ID: "hall/robot 1", Persistent: true}).Connack.SessionPresent {
		t.Error("the session is still there")
	}
}
