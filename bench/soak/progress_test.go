package soak

import (
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
)

func TestProgressFindsALostMessageAndAPauseButNotARepeat(t *testing.T) {
	for _, c := range []struct {
		numbers string
		pause   time.Duration // before the last number
		verdict string
	}{
		{"7 8 8 7 9", 0, "ok"},
		{"7 8 11", 0, "MISSED 2"},
		{"7 9 8", 0, "MISSED 1"},
		{"7 garbled", 0, "MISSED 1"},
		{"7 8", 2 * maxPause, "STOPPED"},
		{"7 7", 2 * maxPause, "STOPPED"},
		{"", 0, "STOPPED"},
	} {
		var p progress
		tracker, numbers := p.track("feature"), strings.Fields(c.numbers)
		for i, n := range numbers {
			if i == len(numbers)-1 {
				tracker.last = tracker.last.Add(-c.pause)
			}
			tracker.number([]byte(n))
		}
		p.stop()
		rows, err := p.judge()
		assert.Equal(t, c.numbers+": "+rows[0][3], c.numbers+": "+c.verdict)
		assert.Equal(t, err == nil, c.verdict == "ok")
	}
}
