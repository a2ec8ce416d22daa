package node

// This file has the metrics that warn before clients notice: a slow disk, and a certificate that runs out.

import (
	"crypto/x509"
	"encoding/pem"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

// syncMetrics passes on Pebble's own timing of the syncs of the broker's store, in seconds and in fewer buckets.
// Pebble's bounds are up to a sixth apart, so a sync just below one of these may be counted above it.
func (n *Node) syncMetrics(s scrape) {
	var measured dto.Metric
	latency := n.store.DB().Metrics().LogWriter.FsyncLatency
	if latency == nil || latency.Write(&measured) != nil {
		return
	}
	histogram := measured.GetHistogram()
	buckets := map[float64]uint64{}
	for _, bound := range []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5} {
		buckets[bound] = 0
		for _, fine := range histogram.GetBucket() {
			if fine.GetUpperBound() <= bound*float64(time.Second) {
				buckets[bound] = fine.GetCumulativeCount()
			}
		}
	}
	desc := prometheus.NewDesc("waybill_sync_seconds", "The time that the disk takes to sync a commit of the broker's store.", nil, nil)
	s <- prometheus.MustNewConstHistogram(desc, histogram.GetSampleCount(), time.Duration(histogram.GetSampleSum()).Seconds(), buckets)
}

// certificateExpiry is when one certificate in one of the config's files runs out.
type certificateExpiry struct {
	file, subject, serial string
	notAfter              time.Time
}

// readCertificateExpiries finds the certificates in all the files that a config names, whatever they are for.
func readCertificateExpiries(cfg *config.Config) (expiries []certificateExpiry) {
	for _, file := range cfg.Files() {
		text, _ := textfile.Read(cfg.Path(file), maxPEMSize) // The part that needs a file reports what is wrong with it.
		for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
			certificate, err := x509.ParseCertificate(block.Bytes)
			if err != nil {
				continue
			}
			expiry := certificateExpiry{file, certificate.Subject.String(), certificate.SerialNumber.Text(16), certificate.NotAfter}
			if !slices.ContainsFunc(expiries, expiry.hasSameLabels) {
				expiries = append(expiries, expiry)
			}
		}
	}
	return expiries
}

func (e certificateExpiry) hasSameLabels(other certificateExpiry) bool {
	return e.file == other.file && e.subject == other.subject && e.serial == other.serial
}

// watchCertificates reads the files only at the start and at a reload, so that the metric shows what is being served,
// and a renewal that was never reloaded still raises the alarm.
func (n *Node) watchCertificates() {
	var loaded atomic.Pointer[[]certificateExpiry]
	loaded.Store(new(readCertificateExpiries(n.cfg)))
	n.onReload(func(cfg *config.Config) (apply func(), err error) {
		expiries := readCertificateExpiries(cfg)
		return func() { loaded.Store(&expiries) }, nil
	})
	n.metrics.MustRegister(metricSource(func(s scrape) {
		for _, e := range *loaded.Load() {
			s.gauge("certificate_expiry_timestamp_seconds", "When a certificate that the node has loaded runs out, in Unix time.",
				float64(e.notAfter.Unix()), "file", e.file, "subject", e.subject, "serial", e.serial)
		}
	}))
}
