package probe

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
)

func TestATallyFindsLossRepeatsAndDisorder(t *testing.T) {
	start, tally := time.Now(), newTally(10)
	for i := range 5 {
		tally.carried(tally.add(start.Add(time.Duration(i)*time.Second)), 23)
	}
	for _, sent := range []int{1, 3, 2, 3, 3, 5} {
		number, ours := tally.identify(tally.payload(sent))
		if !ours {
			t.Fatalf("message %d was not recognised", sent)
		}
		tally.delivered(number, start.Add(5*time.Second))
	}
	for _, foreign := range [][]byte{newTally(10).payload(4), tally.payload(6), tally.payload(4)[:9], nil} {
		if _, ours := tally.identify(foreign); ours {
			t.Errorf("%x was taken for ours", foreign)
		}
	}
	r := summarise(tally.messages)
	if r.Lost != 1 || r.Repeated != 1 || r.OutOfOrder != 1 || r.Rate != 1 || *r.Delivery != (Delays{P50: 3000, P99: 5000}) {
		t.Errorf("got %+v, %+v", r, r.Delivery)
	}
}

func TestWilson(t *testing.T) {
	for _, c := range []struct {
		seen, of  int
		low, high float64
	}{{0, 20, 0, 0.1611}, {81, 263, 0.2553, 0.3662}, {1, 29, 0.0061, 0.1718}, {20, 20, 0.8389, 1}} {
		if got := wilson(c.seen, c.of); math.Abs(got.Low-c.low) > 1e-4 || math.Abs(got.High-c.high) > 1e-4 {
			t.Errorf("%d of %d: got %+v", c.seen, c.of, got)
		}
	}
}

func exampleRows() []Result {
	row := func(name string, qos int, bytes, packets, p99 float64, lost, repeated int) Result {
		return Result{
			Name: name, QoS: qos, Size: 10, Count: 1000, SocketBytes: bytes, Packets: packets, Delivery: &Delays{P99: p99},
			Lost: lost, LostInterval: wilson(lost, 1000), Repeated: repeated, once: name == nameOnce,
		}
	}
	return []Result{row("QoS 0", 0, 23, 1, 50, 10, 0), row("QoS 1", 1, 29, 2, 300, 0, 4), row("QoS 2", 2, 37, 4, 200, 0, 0), row(nameOnce, 1, 38, 2, 300, 0, 0)}
}

func TestAdvicePicksTheCheapestThatMeetsTheNeeds(t *testing.T) {
	for _, c := range []struct {
		needs Needs
		want  string
	}{
		{Needs{}, "QoS 1"},
		{Needs{MaxLoss: 2}, "QoS 0"},
		{Needs{MaxLoss: 1.5}, "QoS 1"}, // 1% was seen, but 1,000 messages cannot rule out 1.8%
		{Needs{NoRepeats: true}, nameOnce},
		{Needs{MaxDelay: 250 * time.Millisecond}, "QoS 2"},
		{Needs{MaxDelay: 100 * time.Millisecond}, ""},
	} {
		c.needs.Fleet, c.needs.Every = 1000, time.Minute
		advice := advise(c.needs, exampleRows())[0]
		if advice.Best != c.want {
			t.Errorf("%s: got %+v, want %q", c.needs, advice, c.want)
		}
		// 43.2 million messages of 23 bytes, and of 75.
		if got := advice.Choices[0]; math.Abs(got.Megabytes-993.6) > 1e-6 || math.Abs(got.WithHeaders-3240) > 1e-6 {
			t.Errorf("got %+v", got)
		}
	}
}

func TestATopicStaysText(t *testing.T) {
	rows := exampleRows()
	report := Report{Topic: "<script>\x1b[2J", Results: rows[:3], Remedies: rows[3:], Advice: advise(Defaults().Needs, rows)}
	var text, page strings.Builder
	assert.NoError(t, report.WriteText(&text))
	assert.NoError(t, report.Page().Write(&page))
	if strings.Contains(text.String(), "\x1b") || strings.Contains(page.String(), "<script>") || !strings.Contains(page.String(), "&lt;script&gt;") {
		t.Errorf("got %s\n%s", &text, &page)
	}
}
