package node

// This file publishes the $SYS topics that Mosquitto's dashboards read, under the same names.

import (
	"context"
	"fmt"
	"runtime/metrics"
	"strconv"
	"time"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/broker/report"
	mqttserver "github.com/waybill-broker/waybill/internal/protocol/mqtt"
)

// sysInterval is Mosquitto's.
const sysInterval = 10 * time.Second

type sysTopics struct {
	broker      *broker.Broker
	server      *mqttserver.Server
	started     time.Time
	last        map[string]string
	mostClients int

	loads        map[string]loadAverage
	loadsUpdated time.Time
}

func (n *Node) startSys(b *broker.Broker) error {
	sys := &sysTopics{broker: b, server: n.mqtt, started: time.Now(), last: map[string]string{}, loads: map[string]loadAverage{}}
	sys.loadsUpdated = sys.started
	sys.publish()
	n.run(func(ctx context.Context) {
		for tick := time.Tick(sysInterval); ; {
			select {
			case <-tick:
				sys.publish()
			case <-ctx.Done():
				return
			}
		}
	})
	return nil
}

func (s *sysTopics) publish() {
	stats, traffic := s.broker.Stats(), s.server.Stats()
	s.mostClients = max(s.mostClients, stats.Clients)
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(heap)
	s.set("version", "waybill version "+Version())
	s.set("uptime", fmt.Sprintf("%.0f seconds", time.Since(s.started).Seconds()))
	for name, value := range map[string]uint64{
		"clients/connected":         uint64(stats.Clients),
		"clients/active":            uint64(stats.Clients),
		"clients/disconnected":      uint64(stats.Sessions - stats.Clients),
		"clients/inactive":          uint64(stats.Sessions - stats.Clients),
		"clients/total":             uint64(stats.Sessions),
		"clients/maximum":           uint64(s.mostClients),
		"subscriptions/count":       uint64(stats.Subscriptions),
		"retained messages/count":   uint64(stats.Retained),
		"messages/stored":           uint64(stats.Queued) + uint64(stats.Retained),
		"store/messages/count":      uint64(stats.Queued) + uint64(stats.Retained),
		"store/messages/bytes":      uint64(stats.QueuedBytes + stats.RetainedBytes),
		"messages/received":         traffic.PacketsReceived,
		"messages/sent":             traffic.PacketsSent,
		"publish/messages/received": stats.MessagesReceived,
		"publish/messages/sent":     stats.MessagesSent,
		"publish/messages/dropped":  sumCounts(stats.Dropped),
		"bytes/received":            traffic.BytesReceived,
		"bytes/sent":                traffic.BytesSent,
		"heap/current":              heap[0].Value.Uint64(),
	} {
		s.set(name, strconv.FormatUint(value, 10))
	}
	s.publishLoads(map[string]uint64{
		"messages/received": traffic.PacketsReceived,
		"messages/sent":     traffic.PacketsSent,
		"publish/received":  stats.MessagesReceived,
		"publish/sent":      stats.MessagesSent,
		"publish/dropped":   sumCounts(stats.Dropped),
		"bytes/received":    traffic.BytesReceived,
		"bytes/sent":        traffic.BytesSent,
		"sockets":           traffic.Sockets,
		"connections":       stats.Connects,
	})
}

// set publishes only what has changed.
func (s *sysTopics) set(name, value string) {
	if s.last[name] != value {
		s.last[name] = value
		s.broker.SetSystemValue("$SYS/broker/"+name, []byte(value))
	}
}

func sumCounts(counts []report.Count) (sum uint64) {
	for _, count := range counts {
		sum += count.N
	}
	return sum
}
