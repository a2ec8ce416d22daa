package comet

import (
	"testing"
	"time"
)

// observed is a validator at a height, beside others of the same power.
func observed(height int64, others ...int64) observation {
	s := observation{roundStep: roundStep{height: height}, power: 1}
	for _, other := range others {
		s.others = append(s.others, peerProgress{1, other})
	}
	return s
}

func TestWhenARestoredNodeHasCaughtUp(t *testing.T) {
	const silent, never = 0, time.Hour
	for name, c := range map[string]struct {
		signed int64
		seen   []observation // a second apart; the last then lasts
		want   time.Duration
	}{
		"behind its peers":                    {0, []observation{observed(5, 9, 9, 9)}, never},
		"alone":                               {0, []observation{observed(5, silent, silent, silent)}, never},
		"level with too few":                  {0, []observation{observed(5, 5, silent, silent)}, never},
		"level with one that lags":            {0, []observation{observed(5, 5, 9, 9)}, never},
		"level, below its own signature":      {12, []observation{observed(9, 9, 9, 9)}, never},
		"level with an idle network":          {9, []observation{observed(9, 9, 9, 9)}, settleTime},
		"level with its only peer":            {0, []observation{observed(9, 9)}, settleTime},
		"level, and one is away":              {0, []observation{observed(9, 9, 9, silent)}, absentTime},
		"level, and one lies":                 {0, []observation{observed(9, 9, 9, 1000)}, absentTime},
		"level once it has its last block":    {0, []observation{observed(8, 8, 8, 8), observed(9, 9, 9, 9)}, time.Second + settleTime},
		"one past where its peers were":       {0, []observation{observed(5, 9, 9, 9), observed(10, 20, 20, 20)}, never},
		"two past where its peers were":       {0, []observation{observed(5, 9, 9, 9), observed(11, 20, 20, 20)}, time.Second},
		"past its peers, not its signature":   {11, []observation{observed(5, 9, 9, 9), observed(11, 20, 20, 20)}, never},
		"the only validator, and no follower": {0, []observation{{roundStep{height: 5}, nil, 1, []peerProgress{{0, silent}}}}, absentTime},
	} {
		progress, start, got := catchUpTracker{signed: c.signed}, time.Unix(1, 0), time.Duration(0)
		for got < never && !progress.caughtUp(c.seen[min(int(got/time.Second), len(c.seen)-1)], start.Add(got)) {
			got += time.Second
		}
		if got != c.want {
			t.Errorf("%s: after %v, want %v", name, got, c.want)
		}
	}
}
