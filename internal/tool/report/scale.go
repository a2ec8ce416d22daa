package report

import "math"

// Scale is an axis that runs from its first tick to its last.
type Scale struct {
	Ticks []float64
	log   bool
}

// LinearScale runs from zero to most or a little beyond, in a few round steps.
func LinearScale(most float64) Scale {
	const steps = 6
	if most <= 0 {
		most = 1
	}
	power := math.Pow(10, math.Floor(math.Log10(most/steps)))
	step := power
	for _, times := range []float64{2, 5, 10} {
		if step*steps < most {
			step = power * times
		}
	}
	var s Scale
	for i := 0.0; (i-1)*step < most; i++ {
		s.Ticks = append(s.Ticks, i*step)
	}
	return s
}

// LogScale runs in powers of ten from below least, which is positive, to most or beyond.
func LogScale(least, most float64) Scale {
	s := Scale{log: true}
	for e := math.Ceil(math.Log10(least)) - 1; e <= math.Ceil(math.Log10(most)); e++ {
		s.Ticks = append(s.Ticks, math.Pow(10, e))
	}
	return s
}

// Share is how far along the axis a value lies, from 0 to 1.
func (s Scale) Share(v float64) float64 {
	first, last := s.Ticks[0], s.Ticks[len(s.Ticks)-1]
	if v = max(v, first); s.log {
		return math.Log(v/first) / math.Log(last/first)
	}
	return v / last
}
