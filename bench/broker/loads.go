package broker

// The loads, and the targets that Waybill is held to on one core.

import (
	"fmt"
	"time"

	"github.com/waybill-broker/waybill/bench/load"
	"github.com/waybill-broker/waybill/bench/rig"
)

const (
	pairs           = 10
	fanOut          = 100
	devices         = 1000
	idleConnections = 10000
)

// unit is what a load's figure counts.
type unit int

const (
	deliveries  unit = iota // a second
	nanoseconds             // from publisher to subscriber, at the median
	bytes                   // of resident memory for each connection
)

type row struct {
	name, title string
	unit        unit
	spec        func(address string) load.Spec

	setup rig.Setup

	// target is times Mosquitto: the least rate, or the greatest delay. For memory it is bytes. 0 is none.
	target   float64
	beatNATS bool
	// flashMQTarget is the least rate, times FlashMQ's. 0 is none.
	flashMQTarget float64
	// manyWebSockets leaves out Mosquitto, which would take minutes to accept them.
	manyWebSockets bool
}

func rows() []row {
	overTLS, overWebSocket := rig.Setup{Transport: load.TLS}, rig.Setup{Transport: load.WebSocket}
	slowDisk := rig.Setup{Transport: load.TLS, SyncDelay: 5 * time.Millisecond}
	return []row{
		{name: "fleet", title: "1,000 devices over TLS to 1 persistent session, 1 KiB, QoS 1", spec: fleet, setup: overTLS, flashMQTarget: 1},
		{name: "fleet-slow", title: "The same with each sync 5 ms slower", spec: fleet, setup: slowDisk},
		{name: "fanin", title: "1,000 devices to 1, QoS 1", spec: manyToOne, target: 1, flashMQTarget: 1},
		{name: "fanin-ws", title: "The same over WebSocket", spec: manyToOne, setup: overWebSocket, manyWebSockets: true, flashMQTarget: 1},
		{name: "command", title: "1 to 1,000 persistent sessions, 1 KiB, QoS 1, one at a time", spec: command, flashMQTarget: 1},
		{name: "large", title: "4 pairs, 64 KiB, QoS 0", spec: largePairs, flashMQTarget: 1},
		{name: "pairs0", title: "10 pairs, QoS 0", spec: pairsAt(0, false), target: 10, beatNATS: true, flashMQTarget: 2},
		{name: "fanout", title: "1 to 100 subscribers, QoS 0", spec: oneToMany, target: 20, beatNATS: true, flashMQTarget: 2.4},
		{name: "fanout-ws", title: "The same over WebSocket", spec: oneToMany, setup: overWebSocket, flashMQTarget: 1.3},
		{name: "pairs1", title: "10 pairs, QoS 1", spec: pairsAt(1, false), target: 12, flashMQTarget: 1.6},
		{name: "durable", title: "The same to persistent sessions", spec: pairsAt(1, true), target: 4, flashMQTarget: 1.4},
		{name: "topics", title: "10 pairs, QoS 1, 100 topics each in turn", spec: pairsOnManyTopics, flashMQTarget: 1.4},
		{name: "kibibyte", title: "10 pairs, QoS 1, 1 KiB", spec: kibibytePairs, flashMQTarget: 1.3},
		{name: "pairs-tls", title: "10 pairs, QoS 1, over TLS", spec: pairsAt(1, false), setup: overTLS, flashMQTarget: 1.3},
		{name: "delay", title: "One message at a time, p50", unit: nanoseconds, spec: oneAtATime, target: 1.3},
		{name: "idle", title: "Memory per idle connection", unit: bytes, spec: idle, target: 5000},
		{name: "idle-tls", title: "The same over TLS", unit: bytes, spec: idle, setup: overTLS, target: 16000},
		{name: "idle-ws", title: "The same over WebSocket", unit: bytes, spec: idle, setup: overWebSocket, manyWebSockets: true, target: 7000},
	}
}

// fleet has each device report on its eight topics in turn.
func fleet(address string) load.Spec {
	group := load.Group{Subscribers: []load.Endpoint{{Address: address, Topics: []string{"fleet/#"}}}}
	for i := range devices {
		group.Publishers = append(group.Publishers, load.Endpoint{Address: address, Topics: topicsUnder(fmt.Sprint("fleet/", i), 8)})
	}
	return load.Spec{Groups: []load.Group{group}, QoS: 1, Persistent: true, Payload: 1 << 10, Window: 1}
}

func topicsUnder(parent string, n int) (topics []string) {
	for i := range n {
		topics = append(topics, fmt.Sprint(parent, "/", i))
	}
	return topics
}

func command(address string) load.Spec {
	return load.Spec{Groups: oneTo(address, devices), QoS: 1, Persistent: true, Payload: 1 << 10, Window: 1}
}

func largePairs(address string) load.Spec {
	return load.Spec{Groups: load.Pairs(address, address, 4), Payload: 64 << 10}
}

func kibibytePairs(address string) load.Spec {
	return load.Spec{Groups: load.Pairs(address, address, pairs), QoS: 1, Payload: 1 << 10}
}

func pairsOnManyTopics(address string) load.Spec {
	groups := load.Pairs(address, address, pairs)
	for _, group := range groups {
		parent := group.Publishers[0].Topics[0]
		group.Publishers[0].Topics, group.Subscribers[0].Topics = topicsUnder(parent, 100), []string{parent + "/#"}
	}
	return load.Spec{Groups: groups, QoS: 1}
}

func pairsAt(qos byte, persistent bool) func(string) load.Spec {
	return func(address string) load.Spec {
		return load.Spec{Groups: load.Pairs(address, address, pairs), QoS: qos, Persistent: persistent}
	}
}

func oneToMany(address string) load.Spec { return load.Spec{Groups: oneTo(address, fanOut)} }

func oneTo(address string, subscribers int) []load.Group {
	group := load.Pair(address, address, "bench/all")
	for range subscribers - 1 {
		group.Subscribers = append(group.Subscribers, group.Subscribers[0])
	}
	return []load.Group{group}
}

func manyToOne(address string) load.Spec {
	collector := load.Endpoint{Address: address, Topics: []string{"bench/+"}}
	group := load.Group{Publishers: onOwnTopics(address, devices), Subscribers: []load.Endpoint{collector}}
	return load.Spec{Groups: []load.Group{group}, QoS: 1, Window: 1}
}

func oneAtATime(address string) load.Spec {
	return load.Spec{Groups: load.Pairs(address, address, 1), Window: 1, Timed: true}
}

func idle(address string) load.Spec {
	return load.Spec{Groups: []load.Group{{Subscribers: onOwnTopics(address, idleConnections)}}}
}

func onOwnTopics(address string, n int) []load.Endpoint {
	clients := make([]load.Endpoint, n)
	for i := range clients {
		clients[i] = load.Endpoint{Address: address, Topics: []string{fmt.Sprint("bench/", i)}}
	}
	return clients
}

// Load is one of this suite's loads, for others to run.
type Load struct {
	Name, Title string
	Spec        func(address string) load.Spec
}

// RateLoads lists the loads whose rate is held against Mosquitto's. All use plain TCP.
func RateLoads() (loads []Load) {
	for _, row := range rows() {
		if row.unit == deliveries && row.target > 0 {
			loads = append(loads, Load{row.name, row.title, row.spec})
		}
	}
	return loads
}
