package load

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"
)

// stallTimeout is how long a burst may go without a delivery.
const stallTimeout = time.Minute

// Burst has each publisher send count more messages as fast as its window allows, and waits until nothing is on its
// way. It returns how long after the start each subscriber, in the Spec's order, had its last one.
func (g *Generator) Burst(ctx context.Context, count int) ([]time.Duration, error) {
	for _, p := range g.publishers {
		p.limit = p.seq + uint32(count)
		g.wake(p)
	}
	start, progress, delivered := time.Since(g.started), time.Now(), g.delivered
	for _, p := range g.publishers {
		for p.seq < p.limit || p.ahead() > 0 {
			if err := errors.Join(ctx.Err(), g.publish(), g.poll()); err != nil {
				return nil, err
			}
			if g.delivered > delivered {
				progress, delivered = time.Now(), g.delivered
			} else if time.Since(progress) > stallTimeout {
				return nil, fmt.Errorf("nothing was delivered for %s, with %d messages on their way", stallTimeout, p.ahead())
			}
		}
	}
	for _, p := range g.publishers {
		p.limit = math.MaxUint32
	}
	var last []time.Duration
	for _, c := range g.clients {
		if c.subscriber != nil {
			last = append(last, c.subscriber.latest-start)
		}
	}
	return last, nil
}
