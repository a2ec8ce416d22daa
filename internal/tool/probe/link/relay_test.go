package link

import (
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
)

// cross writes n messages of 125 bytes, one after each pause, and returns when each that got through arrived.
func cross(t *testing.T, p Profile, seed uint64, n int, pause time.Duration) (arrivals []time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		far, broker := net.Pipe()
		near, start := NewRelay(far, p, seed, 0), time.Now()
		near.StartDropping()
		written := make(chan struct{})
		go func() {
			defer close(written)
			for i := range n {
				if _, err := near.Write(slices.Repeat([]byte{byte(i)}, 125)); err != nil {
					return
				}
				time.Sleep(pause)
			}
		}()
		message := make([]byte, 125)
		for i := range n {
			if _, err := broker.Read(message); err != nil {
				break
			}
			if message[0] != byte(i) {
				t.Errorf("message %d came in place %d", message[0], i)
			}
			arrivals = append(arrivals, time.Since(start))
		}
		_ = near.Close()
		<-written
	})
	return arrivals
}

func TestTiming(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		profile Profile
		want    []time.Duration
	}{
		"delay does not add up": {Profile{Delay: 40 * ms}, []time.Duration{40 * ms, 41 * ms, 42 * ms}},
		"bandwidth does":        {Profile{Delay: 5 * ms, Bandwidth: 100}, []time.Duration{15 * ms, 25 * ms, 35 * ms}},
		"a stall holds all up":  {Profile{Stall: 100, StallTime: 100 * ms}, []time.Duration{100 * ms, 100 * ms, 100 * ms}},
	} {
		if got := cross(t, c.profile, 1, 3, ms); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestJitterIsSeededAndKeepsOrder(t *testing.T) {
	p := Profile{Jitter: 50 * time.Millisecond}
	first := cross(t, p, 1, 100, time.Millisecond)
	if len(first) != 100 || first[99] > 150*time.Millisecond {
		t.Errorf("got %v", first)
	}
	assert.DeepEqual(t, cross(t, p, 1, 100, time.Millisecond), first)
	if slices.Equal(first, cross(t, p, 2, 100, time.Millisecond)) {
		t.Errorf("the seeds 1 and 2 gave the same arrivals: %v", first)
	}
}

func TestDropsComeAtTheirRate(t *testing.T) {
	const connections = 300
	through := 0
	for seed := range uint64(connections) {
		through += len(cross(t, Profile{Drop: 10}, seed, 20, 0))
	}
	if mean := float64(through) / connections; mean < 8 || mean > 10 {
		t.Errorf("a connection carried %g writes, want about 9", mean)
	}
}

func TestNamedProfilesAreValid(t *testing.T) {
	for _, name := range []string{"factory-wifi", " Cellular", "satellite"} {
		if p, err := Named(name); err != nil || p.Check() != nil || p.String() == "" {
			t.Errorf("%s: got %+v, %v", name, p, err)
		}
	}
	_, err := Named("pigeon")
	assert.ErrorContains(t, err, "unknown link")
}
