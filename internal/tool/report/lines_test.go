package report

import (
	"math"
	"strings"
	"testing"
)

func TestLinesLeaveAGapForAMissingValue(t *testing.T) {
	chart := Lines{Series: []Series{{Name: "<b>", Values: []float64{1, 2, math.NaN(), 4}}}}
	var html strings.Builder
	if err := (Page{Sections: []Section{{Charts: []Chart{chart}}}}).Write(&html); err != nil {
		t.Fatal(err)
	}
	const want = `d="M238.0 192.0h0L424.0 132.0M796.0 12.0h0"`
	if got := html.String(); !strings.Contains(got, want) || strings.Contains(got, "<b>") {
		t.Errorf("want %s and the name as text, got %s", want, got)
	}
}
