package comet

import (
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/assert"
)

func TestWhatTheLastBlockSaysAboutTheClock(t *testing.T) {
	start := time.Unix(1e9, 0)
	for name, c := range map[string]struct {
		votes []time.Duration // this node's first; like now, they count from the block's time
		now   time.Duration
		want  string
	}{
		"all agree":                        {[]time.Duration{0, time.Second, 0}, 0, ""},
		"the ledger has idled":             {[]time.Duration{0, 0, 0}, time.Hour, ""},
		"this one is slow":                 {[]time.Duration{0, 0, 0}, -10 * time.Minute, "10m0s ahead of this node's clock, so"},
		"this one is fast":                 {[]time.Duration{2 * time.Hour, 0, 0}, 2 * time.Hour, "clock was 2h0m0s ahead of the other"},
		"this one was fast, and is set":    {[]time.Duration{2 * time.Hour, 0, 0}, 0, ""},
		"another is fast":                  {[]time.Duration{0, 2 * time.Hour, 0}, 0, ""},
		"a sole validator that voted late": {[]time.Duration{2 * time.Hour}, 0, "ops commit"},
	} {
		t.Run(name, func(t *testing.T) {
			block := receipt.Block{Time: start}
			for i, vote := range c.votes {
				block.Validators = append(block.Validators, receipt.Validator{Key: op.PublicKey{byte(i)}, Time: start.Add(vote)})
			}
			got := readClocks(block, op.PublicKey{}).problem(start.Add(c.now), len(c.votes) == 1)
			assert.Contains(t, got, c.want)
			assert.Equal(t, got == "", c.want == "")
		})
	}
}
