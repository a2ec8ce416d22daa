package broker

import (
	"errors"
	"testing"

	"github.com/waybill-broker/waybill/bench/rig"
)

func TestVerdict(t *testing.T) {
	all := table{brokers: []rig.Broker{{Name: rig.Waybill}, {Name: rig.Mosquitto}, {Name: rig.NATS}}}
	rate := row{target: 10, beatNATS: true}
	delay := row{unit: nanoseconds, target: 1.3}
	memory := row{unit: bytes, target: 10000}
	const failed = -1
	for _, c := range []struct {
		row     row
		figures []float64
		want    string
	}{
		{rate, []float64{1000, 100, 999}, "yes"},
		{rate, []float64{999, 100, 1}, "no"},
		{rate, []float64{1000, 100, 1001}, "no"},
		{rate, []float64{1000, 100, failed}, blank},
		{rate, []float64{1000, failed, 1}, blank},
		{rate, []float64{failed, 100, 1}, blank},
		{delay, []float64{129, 100, 1}, "yes"},
		{delay, []float64{131, 100, 1}, "no"},
		{memory, []float64{9000, failed, 1}, "yes"},
		{memory, []float64{11000, 1, 1}, "no"},
	} {
		l := line{row: c.row}
		for _, figure := range c.figures {
			o := outcome{figure: figure}
			if figure == failed {
				o = outcome{err: errors.New("failed")}
			}
			l.outcomes = append(l.outcomes, o)
		}
		if got := all.verdict(l); got != c.want {
			t.Errorf("%v against %s: got %q, want %q", c.figures, c.row.goal(), got, c.want)
		}
	}
}
