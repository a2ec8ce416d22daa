package broker

// The loads, and the targets that Waybill is held to on one core.

import (
	"fmt"

	"github.com/waybill-broker/waybill/bench/load"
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

	// target is times Mosquitto: the least rate, or the greatest delay. For memory it is bytes.
	target   float64
	beatNATS bool
}

func rows() []row {
	return []row{
		{name: "pairs0", title: "10 pairs, QoS 0", spec: pairsAt(0, false), target: 10, beatNATS: true},
		{name: "fanout", title: "1 to 100 subscribers, QoS 0", spec: oneToMany, target: 20, beatNATS: true},
		{name: "pairs1", title: "10 pairs, QoS 1", spec: pairsAt(1, false), target: 12},
		{name: "durable", title: "The same to persistent sessions", spec: pairsAt(1, true), target: 4},
		{name: "fanin", title: "1,000 devices to 1, QoS 1", spec: manyToOne, target: 1},
		{name: "delay", title: "One message at a time, p50", unit: nanoseconds, spec: oneAtATime, target: 1.3},
		{name: "idle", title: "Memory per idle connection", unit: bytes, spec: idle, target: 10000},
	}
}

func pairsAt(qos byte, persistent bool) func(string) load.Spec {
	return func(address string) load.Spec {
		return load.Spec{Groups: load.Pairs(address, address, pairs), QoS: qos, Persistent: persistent}
	}
}

func oneToMany(address string) load.Spec {
	group := load.Pair(address, address, "bench/all")
	for range fanOut - 1 {
		group.Subscribers = append(group.Subscribers, group.Subscribers[0])
	}
	return load.Spec{Groups: []load.Group{group}}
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

// RateLoads lists the loads that are measured in messages a second.
func RateLoads() (loads []Load) {
	for _, row := range rows() {
		if row.unit == deliveries {
			loads = append(loads, Load{row.name, row.title, row.spec})
		}
	}
	return loads
}
