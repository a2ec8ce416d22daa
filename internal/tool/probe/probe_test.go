package probe

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	mqttserver "github.com/waybill-broker/waybill/internal/protocol/mqtt"
	"github.com/waybill-broker/waybill/internal/tool/probe/link"
)

func TestThePapersExampleOverEveryTransport(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// A TLS 1.3 record adds 22 bytes. A short WebSocket frame adds 6 from a client and 2 to it.
	for scheme, socket := range map[string][]float64{
		"mqtt": {23, 29, 37}, "mqtts": {45, 73, 125}, "ws": {29, 37, 53}, "wss": {51, 81, 141},
	} {
		o := s.options(scheme)
		o.InFlight = 1 // so that the broker cannot put two acknowledgements in one record
		for qos, row := range measure(t, o).Results {
			if row.QoS != qos || row.MQTTBytes != []float64{23, 29, 37}[qos] || row.Packets != []float64{1, 2, 4}[qos] ||
				row.SocketBytes != socket[qos] || row.PayloadShare != 10/socket[qos] {
				t.Errorf("%s: wrong cost in %+v", scheme, row)
			}
			if row.Count != o.Count || row.Lost+row.Repeated+row.OutOfOrder+row.Reconnects != 0 ||
				row.Delivery == nil || (row.Acknowledgement == nil) != (qos == 0) {
				t.Errorf("%s: wrong fate in %+v", scheme, row)
			}
			if runtime.GOOS == "linux" && row.Segments != nil && qos > 0 && *row.Segments < row.Packets {
				t.Errorf("%s: %g packets in %g segments", scheme, row.Packets, *row.Segments)
			}
		}
	}
	s.wantNothingLeft(t)
}

func TestDroppedConnections(t *testing.T) {
	t.Parallel()
	for _, protocol := range []packet.Version{packet.V311, packet.V5} {
		t.Run(protocol.String(), func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			o := s.options("mqtt")
			// With one message in flight each packet is one write, so the seed alone decides which are lost.
			o.Protocol, o.Count, o.InFlight, o.Link, o.Remedies = protocol, 120, 1, link.Profile{Drop: 8}, true
			report := measure(t, o)
			qos0, qos1, qos2, once := report.Results[0], report.Results[1], report.Results[2], report.Remedies[0]
			if qos0.Lost == 0 || qos0.Repeated != 0 {
				t.Errorf("QoS 0 should lose some and repeat none: %+v", qos0)
			}
			if qos1.Lost != 0 || qos1.Repeated == 0 {
				t.Errorf("QoS 1 should lose none and repeat some: %+v", qos1)
			}
			for _, row := range []Result{qos2, once} {
				if row.Lost+row.Repeated+row.OutOfOrder != 0 || row.Reconnects == 0 || row.Count != o.Count {
					t.Errorf("%s should deliver each message once through reconnects: %+v", row.Name, row)
				}
			}
			if ratio := once.Packets / qos2.Packets; once.Name != nameOnce || ratio < 0.45 || ratio > 0.55 {
				t.Errorf("%s took %g packets, and QoS 2 %g", once.Name, once.Packets, qos2.Packets)
			}
			s.wantNothingLeft(t)
		})
	}
}

func TestPromisesHoldWhenBothSidesDropWithManyInFlight(t *testing.T) {
	t.Parallel()
	o := newSite(t).options("mqtt")
	o.QoS, o.Count, o.Side, o.Link = []int{1, 2}, 150, Both, link.Profile{Delay: time.Millisecond, Drop: 3}
	rows := measure(t, o).Results
	if rows[0].Lost+rows[1].Lost+rows[1].Repeated != 0 || rows[1].Reconnects == 0 {
		t.Errorf("got %+v", rows)
	}
}

func TestDelaysIncludeTheLink(t *testing.T) {
	t.Parallel()
	o := newSite(t).options("mqtt")
	o.Count, o.Link = 3, link.Profile{Delay: 10 * time.Millisecond}
	rows := measure(t, o).Results
	if rows[0].Delivery.P50 < 10 || rows[1].Acknowledgement.P50 < 20 || rows[2].Acknowledgement.P50 < 40 {
		t.Errorf("got %v, %v and %v", rows[0].Delivery, rows[1].Acknowledgement, rows[2].Acknowledgement)
	}
}

func TestRemediesStandApart(t *testing.T) {
	t.Parallel()
	o := newSite(t).options("mqtt")
	o.Remedies = true
	report := measure(t, o)
	long := float64(23 + len(longSuffix))
	for i, want := range []struct {
		name           string
		bytes, packets float64
	}{
		{nameOnce, float64(29 + len("$once/1/")), 2},
		{nameLong, long, 1},
		{nameAlias, (long + 4 + 19*18) / 20, 1}, // only the first of 20 names the topic
	} {
		if got := report.Remedies[i]; got.Name != want.name || got.MQTTBytes != want.bytes || got.Packets != want.packets || got.Lost != 0 {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestAMissingRemedyIsNoted(t *testing.T) {
	t.Parallel()
	o := newSite(t, func(o *mqttserver.Options) { o.Limits.TopicAliasMaximum = 0 }).options("mqtt")
	o.Remedies, o.QoS = true, []int{0}
	report := measure(t, o)
	if len(report.Remedies) != 1 || !strings.Contains(strings.Join(report.Notes, " "), "allows no topic aliases") {
		t.Errorf("got %+v and %q", report.Remedies, report.Notes)
	}
}

func TestTinyPayloadsAreToldApart(t *testing.T) {
	t.Parallel()
	o := newSite(t).options("mqtt")
	o.Sizes, o.QoS = []int{1, 3, 70000}, []int{1}
	for _, row := range measure(t, o).Results {
		if row.Count != o.Count || row.Lost+row.Repeated != 0 {
			t.Errorf("got %+v", row)
		}
	}
}

func TestAnInterruptKeepsWhatWasMeasured(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	o := s.options("mqtt")
	o.InFlight, o.Link = 1, link.Profile{Delay: time.Millisecond}
	o.Progress = func(_ string, done, _ int) {
		if done == o.Count+10 {
			interrupt()
		}
	}
	report, err := Run(ctx, o)
	if !errors.Is(err, ErrInterrupted) || !report.Partial || len(report.Results) != 2 {
		t.Fatalf("got %+v, %v", report, err)
	}
	if last := report.Results[1]; last.Count > 10 || last.Lost != 0 {
		t.Errorf("got %+v", last)
	}
	s.wantNothingLeft(t)
}
