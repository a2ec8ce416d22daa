package test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// sites are the nodes of one member, each with a client that helps to wait for the others.
type sites struct {
	t        *testing.T
	nodes    []*harness.Node
	stewards []*harness.Client
	syncs    int
}

// startSites starts a node for each mode. Their areas lie along the equator, at longitudes 0, 5, 10 and so on.
func startSites(t *testing.T, modes []string, settings ...string) *sites {
	t.Helper()
	s, dir := &sites{t: t}, t.TempDir()
	harness.MustRun(t, "testnet", "--dir", dir, "--nodes", strconv.Itoa(len(modes)), "--members", "1", "--base-port", strconv.Itoa(harness.Ports(t)))
	for i, mode := range modes {
		n := harness.Open(t, filepath.Join(dir, fmt.Sprint("n", i+1)))
		s.nodes = append(s.nodes, n.Set("mesh.routing="+mode, fmt.Sprintf("geo.area=circle:0,%d,200000", 5*i)).Set(settings...).Start())
		s.stewards = append(s.stewards, s.dial(i, "steward"))
	}
	return s
}

func (s *sites) dial(site int, id string) *harness.Client {
	return harness.Dial(s.t, s.nodes[site].MQTT, harness.Login{ID: id})
}

// settle returns once every node has heard all that the others have announced. Announcements keep their order, and a
// shared subscription is announced in every mode, so a new one marks their end.
func (s *sites) settle() {
	s.syncs++
	mark := func(site int) string { return fmt.Sprint("sync/", s.syncs, "/", site) }
	for site, steward := range s.stewards {
		steward.Subscribe("$share/s/"+mark(site), 0)
	}
	for site, steward := range s.stewards {
		for from, other := range s.stewards {
			assert.Eventually(s.t, "announcements to arrive", func() bool {
				other.Publish(mark(site), strconv.Itoa(from), 0)
				for retry := time.After(10 * time.Millisecond); ; {
					select {
					case m := <-steward.Messages:
						if m.Topic == mark(site) && string(m.Payload) == strconv.Itoa(from) {
							return true
						}
					case <-retry:
						return false
					}
				}
			})
		}
	}
}

// messagesSent is what the first node has sent to each peer, once all that it owes has left.
func (s *sites) messagesSent() map[string]int {
	sent := map[string]int{}
	assert.Eventually(s.t, "the backlog to drain", func() bool {
		var status struct {
			Peers []struct {
				Node         string `json:"node"`
				Backlog      int    `json:"backlog"`
				MessagesSent int    `json:"messages_sent"`
			} `json:"peers"`
		}
		s.nodes[0].Get("/v1/status", &status)
		backlog := 0
		for _, p := range status.Peers {
			sent[p.Node], backlog = p.MessagesSent, backlog+p.Backlog
		}
		return backlog == 0
	})
	return sent
}

func TestAFencedMessageSendsNothingToFarNodes(t *testing.T) {
	t.Parallel()
	s := startSites(t, []string{"both", "events", "subscriptions", "both"})
	var listeners []*harness.Client
	for site := range s.nodes {
		listener := s.dial(site, "listener").Subscribe("hazard", 1)
		listener.Publish("$geo/location", fmt.Sprint("0,", 5*site), 1)
		listeners = append(listeners, listener)
	}
	s.settle()
	send := func(topic string, to ...int) {
		for range 10 {
			s.stewards[0].Publish(topic, "ice", 1)
			for _, site := range to {
				listeners[site].Expect("hazard", "ice")
			}
		}
	}
	send("hazard", 0, 1, 2, 3)
	for site := range s.nodes {
		want := s.messagesSent()
		if site > 0 {
			want[fmt.Sprint("n", site+1)] += 10
		}
		send(fmt.Sprintf("$geo/in/circle:0,%d,50000/hazard", 5*site), site)
		if got := s.messagesSent(); len(got) != 3 || !maps.Equal(got, want) {
			t.Errorf("after messages fenced in the area of n%d, messages_sent is %v, want %v", site+1, got, want)
		}
	}
	listeners[3].Publish("$geo/location", "0,0", 1)
	s.settle()
	send("$geo/in/circle:0,0,50000/hazard", 0, 3)
}

func TestRedirectNamesTheNodeThatServesTheLocation(t *testing.T) {
	t.Parallel()
	s := startSites(t, []string{"both", "both"}, "geo.redirect=true")
	s.settle()
	at := func(location string) harness.Login {
		return harness.Login{ID: "car", Properties: paho.UserProperties{{Key: "location", Value: location}}}
	}
	car, _ := harness.TryDial(t, s.nodes[0].MQTT, at("0,5"))
	if ack := car.Connack; ack == nil || ack.ReasonCode != packets.ConnackUseAnotherServer {
		t.Fatalf("the client was answered with %+v", ack)
	}
	car = harness.Dial(t, car.Connack.Properties.ServerReference, at("0,5"))
	car.Publish("$geo/location", "40,40", 1) // No node's area.
	car.Publish("$geo/location", "0,0", 0)
	car.WaitClosed()
	s.nodes[1].WaitLog("connect to " + s.nodes[0].MQTT)
}

func TestSimCommand(t *testing.T) {
	t.Parallel()
	page := filepath.Join(t.TempDir(), "report.html")
	var result struct {
		Strategies []struct {
			Name       string  `json:"name"`
			Deliveries int     `json:"deliveries"`
			Latency    float64 `json:"p99_latency_ms"`
		} `json:"strategies"`
	}
	output := harness.MustRun(t, "sim", "--brokers", "9", "--clients", "200", "--json", "--report", page)
	assert.NoError(t, json.Unmarshal([]byte(output), &result))
	var names []string
	for _, s := range result.Strategies {
		if names = append(names, s.Name); s.Deliveries == 0 || s.Latency == 0 {
			t.Errorf("%+v", s)
		}
	}
	html, err := os.ReadFile(page)
	if strings.Join(names, " ") != "flood_e flood_s disgb_e disgb_s dht gqps bg both auto" || !strings.Contains(string(html), "SimpleMaps") {
		t.Errorf("strategies %v, report %v", names, err)
	}
	harness.Run(t, "sim", "--scenario", "Open_Data", "--clients", "9").Expect(t, 0, "3 brokers", "With locations")
	harness.Run(t, "sim", "--scenario", "hike").Expect(t, 2, "hiking")
	harness.Run(t, "sim", "--brokers", "0").Expect(t, 2, "1 to 512")
	harness.Run(t, "sim", "--clients", "1000000000").Expect(t, 2, "200,000")
}
