package wan

// The check that the links are as long as they should be.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/bench/rig"
	"github.com/waybill-broker/waybill/bench/wan/line"
)

const (
	// A link passes when a round trip is no more than this above its published one. A shorter one fails at once.
	tolerance = 5 * time.Millisecond
	// A busy machine can only add to a round trip, so the shortest counts, of at least leastPings.
	leastPings = 3
	mostPings  = 100
)

// checkLinks times every link, prints what it found, and fails if one is not as long as delay says.
func checkLinks(ctx context.Context, r *rig.Rig, hosts []*line.Host) error {
	var found [siteCount][siteCount]time.Duration
	var errs [siteCount * siteCount]error
	var pings sync.WaitGroup
	for from := range siteCount {
		for to := range from {
			pings.Go(func() { found[from][to], errs[from*siteCount+to] = timeLink(ctx, hosts, from, to) })
		}
	}
	pings.Wait()
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	header, rows := []string{"Round trip in ms: measured (published)"}, [][]string{}
	for from := 1; from < siteCount; from++ {
		row := make([]string, siteCount)
		for to := range from {
			row[1+to] = fmt.Sprintf("%.1f (%d)", found[from][to].Seconds()*1e3, (2 * delay(from, to)).Milliseconds())
		}
		row[0] = siteName(from)
		header, rows = append(header, siteName(from-1)), append(rows, row)
	}
	r.Table(header, rows)
	return nil
}

func timeLink(ctx context.Context, hosts []*line.Host, from, to int) (time.Duration, error) {
	want := 2 * delay(from, to)
	var trips []time.Duration
	for len(trips) < leastPings || len(trips) < mostPings && slices.Min(trips) > want+tolerance {
		trip, err := hosts[from].RoundTrip(ctx, hosts[to])
		if err != nil {
			return 0, err
		}
		trips = append(trips, trip)
	}
	least := slices.Min(trips)
	if least < want || least > want+tolerance {
		return 0, fmt.Errorf("a round trip from %s to %s takes %s, not %s: run this on a quieter machine", siteName(from), siteName(to), least, want)
	}
	return least, nil
}
