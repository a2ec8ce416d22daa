package soak

import "testing"

func TestTheVerdictFindsALeakButNotAWarmUpOrASpike(t *testing.T) {
	const heap, audit = 1, 5
	for _, c := range []struct {
		name   string
		figure int
		value  func(n int) float64
		ok     bool
	}{
		{"warm-up", heap, func(n int) float64 { return float64(min(n, samples/3)) }, true},
		{"sawtooth", heap, func(n int) float64 { return float64(100 + n%7*20) }, true},
		{"leak", heap, func(n int) float64 { return 100 + float64(n)/10 }, false},
		{"full store", audit, func(int) float64 { return auditLimit }, true},
		{"store too large once", audit, func(n int) float64 { return float64(auditLimit + max(0, 1-n)*10*auditLimit) }, false},
	} {
		series := make([]sample, samples)
		for n := range series {
			series[n] = sample{heap: c.value(n), audit: c.value(n)}
		}
		if j := figures()[c.figure].judge(series); j.ok != c.ok {
			t.Errorf("%s: %+v", c.name, j)
		}
	}
}
