package soak

// The load of ordinary clients: publishers on the first node, subscribers on all, and visitors who come and go.

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/coder/websocket"
	"github.com/eclipse/paho.golang/paho"
	"golang.org/x/sync/errgroup"

	"github.com/waybill-broker/waybill/bench/rig"
)

const (
	commuters      = 8
	cars           = 8
	retainedTopics = 500
	assets         = 50
)

// mix is the whole load on a site.
type mix struct {
	*site
	progress *progress
}

// publisher is a client of the first node that sends the nth of its messages in each period.
type publisher struct {
	id       string
	period   time.Duration
	messages func(n int) []*paho.Publish
}

func publishers() []publisher {
	one := func(qos byte, size int, topic string, args ...int) []*paho.Publish {
		for _, n := range args {
			topic += fmt.Sprint("/", n)
		}
		return []*paho.Publish{{Topic: topic, QoS: qos, Payload: noise(size)}}
	}
	return []publisher{
		{"sensors", 200 * time.Millisecond, func(n int) (burst []*paho.Publish) {
			for i := range 40 {
				burst = append(burst, one(0, 64, "qos0", n, i)...)
			}
			return burst
		}},
		{"camera", 100 * time.Millisecond, func(n int) []*paho.Publish { return one(1, 8<<10, "qos1", n%100) }},
		{"till", 200 * time.Millisecond, func(n int) []*paho.Publish { return one(2, 256, "qos2", n%100) }},
		{"repeater", 200 * time.Millisecond, func(n int) []*paho.Publish { return one(1, 64, fmt.Sprintf("$once/%d/once", n/2)) }},
		{"logger", 200 * time.Millisecond, func(int) []*paho.Publish { return one(1, 4<<10, "$feed/n1/log") }},
		{"counter", 100 * time.Millisecond, func(n int) []*paho.Publish {
			return []*paho.Publish{{Topic: countTopic, QoS: 1, Payload: fmt.Append(nil, n)}}
		}},
		{"keeper", 500 * time.Millisecond, func(n int) []*paho.Publish {
			return []*paho.Publish{
				{Topic: fmt.Sprint("kept/state/", n%retainedTopics), QoS: 1, Retain: true, Payload: noise(2 << 10)},
				{Topic: fmt.Sprint("$ttl/20/kept/brief/", n), QoS: 1, Retain: true, Payload: noise(64)},
				{Topic: fmt.Sprintf("$geo/in/circle:%s,400/$ttl/60/road/hazard/%d", place(n), n%20), Retain: true, Payload: noise(64)},
				{Topic: fmt.Sprintf("$geo/at/%s/road/news", place(n*7)), Payload: noise(64)},
			}
		}},
		{"station", 2 * time.Second, func(n int) []*paho.Publish {
			op := "update"
			if n < assets {
				op = "create"
			}
			return []*paho.Publish{{Topic: fmt.Sprintf("$asset/part-%d/%s", n%assets, op), QoS: 1, Payload: fmt.Appendf(nil, `{"data":{"step":%d}}`, n)}}
		}},
	}
}

// place is a point on a ring road of about two kilometres across. None comes twice.
func place(step int) string {
	sin, cos := math.Sincos(float64(step) / 10)
	return fmt.Sprintf("%.6f,%.6f", 52.5+0.01*sin, 13.4+0.016*cos)
}

func (m *mix) run(ctx context.Context) error {
	listeners := m.listeners(ctx)
	for _, l := range listeners {
		c, err := dial(ctx, l)
		if err != nil {
			return err
		}
		defer c.drop()
	}
	for _, n := range m.nodes[1:] { // The queue of a consumer that has gone fills.
		absent, err := dial(ctx, login{node: n.Server, id: "absent at " + n.name, expiry: forever, filters: []string{"qos1/#"}})
		if err != nil {
			return err
		}
		absent.drop()
	}
	group, loading := errgroup.WithContext(ctx)
	for _, p := range publishers() {
		group.Go(func() error { return m.publish(loading, p) })
	}
	for _, activity := range []func(context.Context) error{
		m.commute, m.visit, m.drive, m.browse, m.roam, m.command, m.updateEntities, m.readMirror, m.useNewRules,
	} {
		group.Go(func() error { return activity(loading) })
	}
	return group.Wait()
}

// listeners are the subscribers that stay connected. One of them takes nothing until ctx ends, so its queue fills.
func (m *mix) listeners(ctx context.Context) []login {
	logins := []login{
		{node: m.nodes[0].Server, id: "stuck", expiry: forever, filters: []string{"qos1/#"}, heard: func([]byte) { <-ctx.Done() }},
		{node: m.partner.Server, id: "cloud", filters: []string{"site/" + countTopic}, heard: m.progress.track("Bridge, outgoing").number},
		{node: m.nodes[1].Server, id: "actuator", filters: []string{commandTopic}, heard: m.progress.track("Bridge, incoming").number},
	}
	for _, n := range m.nodes {
		for _, filter := range []string{"qos0/#", "qos1/#", "$share/tills/qos2/#", "once", "kept/#", "$feed/n1/log/#", "$asset/+/events", "wills/#"} {
			name := filter + " at " + n.name
			logins = append(logins, login{node: n.Server, id: name, filters: []string{filter}, heard: m.progress.trackSubscriber(name)})
		}
	}
	return logins
}

func (m *mix) publish(ctx context.Context, p publisher) error {
	c, err := dial(ctx, login{node: m.nodes[0].Server, id: p.id})
	if err != nil {
		return err
	}
	defer c.drop()
	return every(ctx, p.period, func(n int) error {
		for _, message := range p.messages(n) {
			if err := c.send(ctx, message); err != nil {
				return err
			}
		}
		return nil
	})
}

// commute lets persistent sessions take turns to fetch what was queued for them.
func (m *mix) commute(ctx context.Context) error {
	heard, leave := m.progress.trackSubscriber("the commuters"), func() {}
	defer func() { leave() }()
	return every(ctx, time.Second, func(n int) error {
		leave()
		c, err := dial(ctx, login{
			node: m.node(n), id: fmt.Sprint("commuter", n%commuters), expiry: forever, filters: []string{"once", "kept/brief/#"}, heard: heard,
		})
		if err == nil {
			leave = c.drop
		}
		return err
	})
}

// visit connects clients whose ids, users, topics, shared groups and fences are all new. Some leave a session that
// expires, some a will, and some come over WebSocket.
func (m *mix) visit(ctx context.Context) error {
	heard := m.progress.trackSubscriber("the visitors")
	return every(ctx, 250*time.Millisecond, func(n int) error {
		id := fmt.Sprint("visitor", n)
		c, err := dial(ctx, login{
			node: m.node(n), id: id, expiry: uint32(n / 3 % 3 * 5), will: "wills/" + id, webSocket: n%5 == 0, heard: heard,
			filters: []string{"visits/" + id + "/+", "$share/" + id + "/jobs/" + id, fmt.Sprintf("$geo/in/circle:%s,300/near/%s", place(n), id)},
		})
		if err != nil {
			return err
		}
		defer c.drop()
		if err := c.send(ctx, &paho.Publish{Topic: "visits/" + id + "/hello", QoS: 1, Payload: noise(64)}); err != nil || n%7 < 3 {
			return err
		}
		return c.Disconnect(&paho.Disconnect{})
	})
}

// drive moves subscribers, and their fences with them.
func (m *mix) drive(ctx context.Context) error {
	var fleet [cars]*mqttClient
	heard := m.progress.trackSubscriber("the cars")
	for i := range fleet {
		filters := []string{fmt.Sprintf("$geo/at/%s/$geo/in/near:800/road/news", place(i*8)), "road/hazard/#"}
		c, err := dial(ctx, login{node: m.node(i), id: fmt.Sprint("car", i), filters: filters, heard: heard})
		if err != nil {
			return err
		}
		defer c.drop()
		fleet[i] = c
	}
	return every(ctx, time.Second/cars, func(n int) error {
		return fleet[n%cars].send(ctx, &paho.Publish{Topic: "$geo/location", Payload: []byte(place(n%cars*8 + n/cars))})
	})
}

// browse uses the HTTP API, and opens streams that it then abandons.
func (m *mix) browse(ctx context.Context) error {
	reads := []string{
		"/", "/v1/status", "/v1/clients", "/v1/map", "/v1/network", "/v1/assets?limit=20", "/v1/audit/records?order=newest&limit=20",
	}
	streams := []string{"/v1/events?type=order", "/v1/audit/stream"}
	return every(ctx, time.Second, func(n int) error {
		node := m.node(n)
		if _, err := node.Call(ctx, http.MethodGet, reads[n%len(reads)], ""); err != nil || n%5 != 0 {
			return err
		}
		if _, err := node.Call(ctx, http.MethodPost, fmt.Sprintf("/v1/assets/order-%d/create?wait=1m", n), `{"type":"order"}`); err != nil {
			return err
		}
		conn, _, err := websocket.Dial(ctx, "ws://"+node.HTTP+streams[n/10%len(streams)], nil) //nolint:bodyclose // Dial closes it.
		if err != nil {
			return err
		}
		defer conn.CloseNow()
		_, _, err = conn.Read(ctx)
		return err
	})
}

func (m *mix) node(turn int) *rig.Server { return m.nodes[turn%len(m.nodes)].Server }
