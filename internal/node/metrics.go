package node

// This file serves Prometheus metrics. Other parts register theirs in n.metrics.

import (
	"net/http"
	"regexp"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/waybill-broker/waybill/internal/web/call"
)

func (n *Node) openMetrics() error {
	n.openProcessMetrics()
	n.metrics.MustRegister(metricSource(n.brokerMetrics), metricSource(n.syncMetrics))
	return nil
}

func (n *Node) openProcessMetrics() {
	n.metrics = prometheus.NewRegistry()
	n.metrics.MustRegister(
		collectors.NewGoCollector(collectors.WithGoCollectorRuntimeMetrics(
			collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile(`^/gc/heap/live:bytes$`)})),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	n.watchCertificates()
	handler := promhttp.HandlerFor(n.metrics, promhttp.HandlerOpts{})
	n.web.Handle(call.Route{Pattern: "GET /metrics", Handle: func(w http.ResponseWriter, r *http.Request, _ *call.Caller) error {
		handler.ServeHTTP(w, r)
		return nil
	}})
}

// metricSource is a collector that reads its figures at each scrape.
type metricSource func(scrape)

func (metricSource) Describe(chan<- *prometheus.Desc)       {}
func (f metricSource) Collect(out chan<- prometheus.Metric) { f(out) }

// scrape takes figures. Their names get the prefix waybill_, and labels come as name, value, name, value.
type scrape chan<- prometheus.Metric

func (s scrape) gauge(name, help string, value float64, labels ...string) {
	s.add(prometheus.GaugeValue, name, help, value, labels)
}

func (s scrape) counter(name, help string, value uint64, labels ...string) {
	s.add(prometheus.CounterValue, name, help, float64(value), labels)
}

func (s scrape) add(kind prometheus.ValueType, name, help string, value float64, pairs []string) {
	labels := prometheus.Labels{}
	for i := 0; i+1 < len(pairs); i += 2 {
		labels[pairs[i]] = pairs[i+1]
	}
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc("waybill_"+name, help, nil, labels), kind, value)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func (n *Node) brokerMetrics(s scrape) {
	stats, traffic := n.broker.Stats(), n.mqtt.Stats()
	s.gauge("info", "Always 1; the labels name the node.", 1, "member", n.member, "node", n.name, "version", Version())
	s.gauge("clients", "Connected MQTT clients.", float64(stats.Clients))
	s.gauge("sessions", "Sessions, connected or not.", float64(stats.Sessions))
	s.gauge("subscriptions", "Subscriptions of all sessions.", float64(stats.Subscriptions))
	s.gauge("retained_messages", "Retained messages.", float64(stats.Retained))
	s.gauge("retained_bytes", "Bytes of retained messages.", float64(stats.RetainedBytes))
	s.gauge("queued_messages", "Messages that wait or are in flight.", float64(stats.Queued))
	s.gauge("queued_bytes", "Bytes of messages that wait or are in flight.", float64(stats.QueuedBytes))
	s.gauge("managed_users", "Users in the node's store.", float64(n.users.UserCount()))
	s.gauge("disk_low", "1 while free space is below the reserve.", oneIf(n.store.DiskLow()))
	s.counter("connects_total", "Accepted MQTT connections.", stats.Connects)
	s.counter("packets_received_total", "MQTT packets from clients.", traffic.PacketsReceived)
	s.counter("packets_sent_total", "MQTT packets to clients.", traffic.PacketsSent)
	s.counter("messages_received_total", "PUBLISH packets from clients.", stats.MessagesReceived)
	s.counter("messages_sent_total", "PUBLISH packets to clients.", stats.MessagesSent)
	s.counter("received_bytes_total", "MQTT bytes from clients.", traffic.BytesReceived)
	s.counter("sent_bytes_total", "MQTT bytes to clients.", traffic.BytesSent)
	for _, count := range stats.Dropped {
		s.counter("dropped_total", "Deliveries that were dropped, by cause.", count.N, "cause", count.Cause)
	}
	for _, count := range stats.Refused {
		s.counter("refused_total", "Connects, subscriptions and publishes that were refused, by cause.", count.N, "cause", count.Cause)
	}
}
