package report

import (
	"math"
	"strings"
	"unicode/utf8"
)

// Bars is a chart with a row of horizontal bars for each label, on an axis that starts at zero.
type Bars struct {
	Title   string
	Unit    string // follows each figure
	Labels  []string
	Series  []Series // at most six
	Stacked bool     // the series add up, and lie end to end
	Log     bool     // the axis is in powers of ten; not with Stacked
}

// Series has a value for each label. None is negative.
type Series struct {
	Name   string
	Values []float64
}

const (
	barHeight  = 16
	rowGap     = 10
	axisHeight = 24
	figureRoom = 70  // right of the longest bar
	runeWidth  = 7.5 // a generous mean, in the page's font
)

// Draw lays the chart out.
func (b Bars) Draw() Drawing {
	d := Drawing{Title: b.Title}
	if len(b.Series) > 1 {
		for _, s := range b.Series {
			d.Legend = append(d.Legend, s.Name)
		}
	}
	left := 2.0 * rowGap
	for _, label := range b.Labels {
		left = max(left, rowGap+runeWidth*float64(utf8.RuneCountInString(label)))
	}
	left = min(left, Width/2)
	scale := b.scale()
	x := func(v float64) float64 { return left + scale.Share(v)*(Width-figureRoom-left) }

	y := rowGap / 2.0
	for i, label := range b.Labels {
		top, start := y, 0.0
		for colour, s := range b.Series {
			end := start + s.Values[i]
			d.Boxes = append(d.Boxes, Box{X: x(start), Y: y, Width: x(end) - x(start), Height: barHeight - 1,
				Colour: colour, Tip: label + ", " + s.Name + ": " + b.figure(s.Values[i])})
			if b.Stacked && colour < len(b.Series)-1 {
				start = end
				continue
			}
			d.Labels = append(d.Labels, Label{X: x(end) + 5, Y: y + barHeight/2, Anchor: "start", Text: b.figure(end)})
			y += barHeight
		}
		d.Labels = append(d.Labels, Label{X: left - rowGap, Y: (top + y) / 2, Anchor: "end", Text: label})
		y += rowGap
	}
	for _, tick := range scale.Ticks {
		d.Rules = append(d.Rules, Rule{x(tick), 0, x(tick), y})
		d.Labels = append(d.Labels, Label{X: x(tick), Y: y + axisHeight/2, Anchor: "middle", Text: Short(tick), Faint: true})
	}
	d.Height = y + axisHeight
	return d
}

func (b Bars) figure(v float64) string { return strings.TrimSpace(Short(v) + " " + b.Unit) }

func (b Bars) scale() Scale {
	least, most := math.Inf(1), 0.0
	for i := range b.Labels {
		sum := 0.0
		for _, s := range b.Series {
			v := s.Values[i]
			if sum += v; v > 0 {
				least, most = min(least, v), max(most, v)
			}
		}
		if b.Stacked {
			most = max(most, sum)
		}
	}
	if b.Log && most > 0 {
		return LogScale(least, most)
	}
	return LinearScale(most)
}
