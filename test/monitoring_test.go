package test

// This file holds the dashboard and the alerts in packaging/monitoring against the metrics of a running node.

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"
	"github.com/goccy/go-yaml"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

const (
	alertsFile    = "../packaging/monitoring/prometheus-alerts.yaml"
	dashboardFile = "../packaging/monitoring/grafana-dashboard.json"
)

func dashboardQueries(t *testing.T) (queries []string) {
	dashboard := fromJSON[struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}](t, assert.Must(os.ReadFile(dashboardFile)))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	return queries
}

func alertQueries(t *testing.T) (queries []string) {
	var alerts struct {
		Groups []struct{ Rules []struct{ Expr string } }
	}
	assert.NoError(t, yaml.Unmarshal(assert.Must(os.ReadFile(alertsFile)), &alerts))
	for _, rule := range alerts.Groups[0].Rules {
		queries = append(queries, rule.Expr)
	}
	return queries
}

func metricValue(t *testing.T, page, name string) float64 {
	t.Helper()
	match := regexp.MustCompile(`(?m)^` + name + `(?:\{.*\})? (\S+)$`).FindStringSubmatch(page)
	if match == nil {
		t.Fatalf("the node has no metric %s", name)
	}
	return assert.Must(strconv.ParseFloat(match[1], 64))
}

// busyNodesMetrics returns the metrics of a node that has a peer and a certificate, and has delivered, dropped and refused.
func busyNodesMetrics(t *testing.T) (page string) {
	n, _ := twoMembers(t)
	n.UseTLS(harness.NewAuthority(t, "site")).Start()
	harness.Dial(t, n.MQTT, harness.Login{ID: "away", Persistent: true}).Subscribe("t", 0).Close()
	c := harness.Dial(t, n.MQTT, harness.Login{}).Subscribe("t", 1)
	c.Publish("t", "1", 1)
	c.Expect("t", "1")
	assert.Equal(t, assert.Must(c.Send(&paho.Publish{Topic: "$SYS/x", QoS: 1})), reasonNotAuthorized)
	harness.Dial(t, n.MQTT, harness.Login{}).Subscribe("$SYS/broker/load/publish/received/15min", 0).Next()
	assert.Eventually(t, "a sampled delivery", func() bool {
		n.Get("/metrics", &page)
		return metricValue(t, page, "waybill_delivery_delay_seconds_count") == 1
	})
	return page
}

// connectedNodesMetrics returns the metrics of a node that has a replica, a bridge, a webhook and a linked network.
func connectedNodesMetrics(t *testing.T) (page string) {
	other := harness.Start(t)
	n := awaitReplicas(t, harness.StartGroups(t, 1, 2,
		"--set", fmt.Sprintf(`bridges=[{name: cloud, url: "mqtt://%s", topics: [{filter: t, direction: out}]}]`, other.MQTT),
		"--set", fmt.Sprintf(`webhooks=[{name: erp, url: "%s/v1/publish?topic=t", topics: [t]}]`, other.URL))[0], 2)
	asLinkable(t, n).link(t, asLinkable(t, other))
	n.Get("/metrics", &page)
	return page
}

func TestTheDashboardAndTheAlertsUseRealMetrics(t *testing.T) {
	t.Parallel()
	page := busyNodesMetrics(t) + connectedNodesMetrics(t)
	names := regexp.MustCompile(`\b(waybill|go|process)_\w+`).FindAllString(strings.Join(append(dashboardQueries(t), alertQueries(t)...), " "), -1)
	assert.Equal(t, len(names) > 30, true)
	for _, name := range names {
		metricValue(t, page, name)
	}
	for _, histogram := range []string{"waybill_delivery_delay_seconds", "waybill_sync_seconds"} {
		if mean := metricValue(t, page, histogram+"_sum") / metricValue(t, page, histogram+"_count"); !(mean > 0 && mean < 60) {
			t.Errorf("the mean of %s is %v", histogram, mean)
		}
	}
	left := time.Until(time.Unix(int64(metricValue(t, page, "waybill_certificate_expiry_timestamp_seconds")), 0))
	if left <= 0 || left > 366*24*time.Hour {
		t.Errorf("the certificate has %v left", left)
	}
}
