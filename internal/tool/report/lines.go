package report

import (
	"fmt"
	"math"
	"strings"
)

// Lines is a chart with a line for each series, whose values are numbered from 1. A value that is NaN leaves a gap.
type Lines struct {
	Title  string
	Across string   // what is numbered
	Series []Series // at most six
}

const (
	plotHeight = 240
	plotMargin = 12 // above and to the right, for half of a label
	tickRoom   = 52 // left of the plot
)

// Draw lays the chart out.
func (l Lines) Draw() Drawing {
	const bottom, right = plotMargin + plotHeight, Width - 2*plotMargin
	d := Drawing{Title: l.Title, Height: bottom + 2*axisHeight}
	longest, most := 0, 0.0
	for _, s := range l.Series {
		longest = max(longest, len(s.Values))
		for _, v := range s.Values {
			if v > most {
				most = v
			}
		}
	}
	across, up := LinearScale(float64(longest)), LinearScale(most)
	x := func(v float64) float64 { return tickRoom + across.Share(v)*(right-tickRoom) }
	y := func(v float64) float64 { return bottom - up.Share(v)*plotHeight }

	for _, tick := range up.Ticks {
		d.Rules = append(d.Rules, Rule{tickRoom, y(tick), right, y(tick)})
		d.Labels = append(d.Labels, Label{X: tickRoom - rowGap, Y: y(tick), Anchor: "end", Text: Short(tick), Faint: true})
	}
	for _, tick := range across.Ticks {
		if tick == math.Trunc(tick) {
			d.Labels = append(d.Labels, Label{X: x(tick), Y: bottom + axisHeight/2, Anchor: "middle", Text: Short(tick), Faint: true})
		}
	}
	d.Labels = append(d.Labels, Label{X: (tickRoom + right) / 2, Y: bottom + 1.4*axisHeight, Anchor: "middle", Text: l.Across, Faint: true})
	for colour, s := range l.Series {
		d.Legend = append(d.Legend, s.Name)
		d.Paths = append(d.Paths, Path{Steps: trace(s.Values, x, y), Colour: colour})
	}
	return d
}

// trace starts each stretch with a line of no length, so that a value between two gaps shows as a dot.
func trace(values []float64, x, y func(float64) float64) string {
	var steps strings.Builder
	for i, v := range values {
		switch {
		case math.IsNaN(v):
		case i == 0 || math.IsNaN(values[i-1]):
			fmt.Fprintf(&steps, "M%.1f %.1fh0", x(float64(i+1)), y(v))
		default:
			fmt.Fprintf(&steps, "L%.1f %.1f", x(float64(i+1)), y(v))
		}
	}
	return steps.String()
}
