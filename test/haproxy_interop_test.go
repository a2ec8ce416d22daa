//go:build interop

package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	paho3 "github.com/eclipse/paho.mqtt.golang"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// startHAProxy runs the manual's recipe, with these replicas' addresses in place of its own.
func startHAProxy(t *testing.T, group harness.Group) (address string) {
	recipe := regexp.MustCompile("(?s)```haproxy\n(.*?)```").FindStringSubmatch(string(contentOf(t, "..", "docs", "failover.md")))[1]
	address = harness.Loopback(harness.Ports(t))
	replacements := []string{"bind :1883", "bind " + address}
	for i, n := range group {
		replacements = append(replacements, fmt.Sprintf("10.0.0.%d:1883 check port 8183", i+1), fmt.Sprintf("%s check port %d", n.MQTT, n.Port+1))
	}
	config, path := strings.NewReplacer(replacements...).Replace(recipe), filepath.Join(t.TempDir(), "haproxy.cfg")
	assert.NotContains(t, config, "10.0.0.", "bind :")
	assert.NoError(t, os.WriteFile(path, []byte(config), 0o600))
	cmd := harness.Program(t, "haproxy", "-db", "-f", path)
	cmd.Stderr = t.Output()
	assert.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return address
}

func TestInteropPahoFailsOverBehindHAProxy(t *testing.T) {
	t.Parallel()
	group := harness.StartGroups(t, 1, 3)[0]
	awaitReplicas(t, group, 3)
	address := startHAProxy(t, group)
	var mu sync.Mutex
	var got []string
	connect := func(id string) paho3.Client {
		client := paho3.NewClient(paho3.NewClientOptions().AddBroker("tcp://"+address).SetClientID(id).SetCleanSession(false).
			SetConnectRetry(true).SetConnectRetryInterval(100*time.Millisecond).SetMaxReconnectInterval(time.Second).
			SetWill("jobs", id+" is gone", 1, false).
			SetDefaultPublishHandler(func(_ paho3.Client, m paho3.Message) {
				mu.Lock()
				defer mu.Unlock()
				got = append(got, string(m.Payload()))
			}))
		awaitToken(t, client.Connect())
		t.Cleanup(func() { client.Disconnect(0) })
		return client
	}
	awaitToken(t, connect("robot").Subscribe("jobs", 2, nil))
	planner := connect("planner")

	var sent []string
	send := func() {
		for range 20 {
			sent = append(sent, strconv.Itoa(len(sent)))
			awaitToken(t, planner.Publish("jobs", 2, false, sent[len(sent)-1]))
		}
		assert.Eventually(t, "the jobs", func() bool {
			mu.Lock()
			defer mu.Unlock()
			return len(got) >= len(sent)
		})
	}
	send()
	killed := group.Active()
	killed.Kill()
	send()
	killed.Start()
	awaitReplicas(t, group, 3).Run("replica", "switch").Expect(t, 0)
	send()
	mu.Lock()
	defer mu.Unlock()
	assert.DeepEqual(t, got, sent)
}
