package report

import (
	"math"
	"strings"
	"testing"
)

func TestTextStaysText(t *testing.T) {
	const attack = `"><script>alert(1)</script>` + "\x1b[2J"
	table := &Table{Head: []string{attack, attack}, Rows: [][]string{{attack, "1"}}}
	series := []Series{{attack, []float64{1}}, {attack, []float64{2}}}
	page := Page{Title: attack, Lead: attack, Footer: attack, Sections: []Section{{
		Heading: attack, Text: []string{attack}, Table: table,
		Charts: []Chart{Bars{Title: attack, Unit: attack, Labels: []string{attack}, Series: series}},
	}}}
	var html, text strings.Builder
	if err := page.Write(&html); err != nil {
		t.Fatal(err)
	}
	if strings.Contains(html.String(), "<script") || !strings.Contains(html.String(), "<rect") {
		t.Errorf("the page holds a script, or no bars:\n%s", &html)
	}
	if err := table.WriteText(&text); err != nil || strings.Contains(text.String(), "\x1b") {
		t.Errorf("the table printed as %q, %v", &text, err)
	}
}

func TestBarsAreInProportionAndInsideTheDrawing(t *testing.T) {
	bars := Bars{Labels: []string{"a", "b"}, Series: []Series{{"x", []float64{10, 0}}, {"y", []float64{30, 1000}}}}
	for _, b := range []struct{ stacked, log bool }{{}, {stacked: true}, {log: true}} {
		bars.Stacked, bars.Log = b.stacked, b.log
		d := bars.Draw()
		for _, box := range d.Boxes {
			if !(box.Width >= 0 && box.X+box.Width < Width && box.Y+box.Height < d.Height) {
				t.Errorf("%+v: %+v lies outside", b, box)
			}
		}
		want, of := 3.0, d.Boxes[1]
		if b.log {
			of = d.Boxes[3] // From 1, 1000 is three times as far as 10.
		}
		if got := of.Width / d.Boxes[0].Width; math.Abs(got-want) > 1e-9 {
			t.Errorf("%+v: the bars are as 1 to %v", b, got)
		}
	}
}

func TestFigures(t *testing.T) {
	for _, c := range [][2]string{
		{Count(0), "0"}, {Count(-123), "-123"}, {Count(1234567), "1,234,567"},
		{Short(0), "0"}, {Short(0.25), "0.25"}, {Short(12.46), "12.5"}, {Short(999.9), "1k"}, {Short(153_400_000), "153M"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
}
