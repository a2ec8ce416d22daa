package replica

// This file times a failover, from the fault until clients get their messages again.

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-broker/waybill/bench/load"
	"github.com/waybill-broker/waybill/bench/rig"
)

const (
	sessions = 10_000
	// connecting is how many clients connect at once.
	connecting = 128
	retryPause = 10 * time.Millisecond
)

type fault struct {
	title  string
	target time.Duration
	// strike is nil in the run that shows what the reconnections alone cost.
	strike func(ctx context.Context, active *rig.Server) error
}

// recovery is how long after a fault the first client had its message, and the last.
type recovery struct{ first, all time.Duration }

func timeFailovers(ctx context.Context, r *rig.Rig) error {
	r.Printf("%s clients are connected in persistent sessions, each with a subscription. After the fault, one publishes at QoS 1 "+
		"to all through the replica that has taken over, and each reconnects and gets that message.", rig.Count(sessions))
	var rows [][]string
	for _, f := range []fault{
		{"The active replica is killed", 5 * time.Second, func(_ context.Context, active *rig.Server) error {
			active.Kill()
			return nil
		}},
		{"`replica switch`", time.Second, func(ctx context.Context, active *rig.Server) error {
			_, err := active.Call(ctx, http.MethodPost, "/v1/replicas/switch", "")
			return err
		}},
		{title: "None: the reconnections alone"},
	} {
		var runs []recovery
		for range r.Runs {
			run, err := f.runOnce(ctx, r)
			if err != nil {
				return fmt.Errorf("%s: %w", f.title, err)
			}
			r.Logf("%-30s first %s, all %s", f.title, rig.Delay(run.first), rig.Delay(run.all))
			runs = append(runs, run)
		}
		median := rig.Median(runs, func(run recovery) float64 { return run.first.Seconds() })
		var target string
		if f.strike != nil {
			target = fmt.Sprintf("%v: %s for the first, %s for all", f.target, verdict(median.first <= f.target), verdict(median.all <= f.target))
		}
		rows = append(rows, []string{f.title, fmt.Sprintf("%.2f s", median.first.Seconds()), fmt.Sprintf("%.2f s", median.all.Seconds()), target})
	}
	r.Table([]string{"Fault", "The first client is served", "All are", "Target"}, rows)
	return nil
}

func (f fault) runOnce(ctx context.Context, r *rig.Rig) (result recovery, err error) {
	dir, err := r.Dir()
	if err != nil {
		return result, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	group, active, err := startGroup(ctx, r, dir)
	defer group.Stop()
	if err != nil {
		return result, err
	}
	clients := make([]*load.Session, sessions)
	defer closeAll(clients)
	connect := func(address string, i int, filters ...string) (err error) {
		clients[i], err = load.OpenSession(ctx, address, fmt.Sprint("device", i), filters...)
		return err
	}
	if err := forEachClient(0, func(i int) error { return connect(active.MQTT, i, "to/all") }); err != nil {
		return result, err
	}

	var closing sync.WaitGroup
	defer closing.Wait()
	if f.strike == nil {
		closeAll(clients)
	}
	began := time.Now()
	if f.strike != nil {
		if err := f.strike(ctx, active); err != nil {
			return result, err
		}
		group = slices.DeleteFunc(slices.Clone(group), func(s *rig.Server) bool { return s == active })
		old := slices.Clone(clients)
		closing.Go(func() {
			old[0].AwaitEnd()
			closeAll(old)
		})
	}
	next, err := group.Active(ctx)
	if err != nil {
		return result, err
	}
	publisher, err := load.OpenSession(ctx, next.MQTT, "publisher")
	if err != nil {
		return result, err
	}
	defer publisher.Close()
	resume := func(i int) error {
		if err := connect(next.MQTT, i); err != nil {
			return err
		}
		return clients[i].Receive()
	}
	if err := errors.Join(publisher.Publish("to/all"), resume(0)); err != nil {
		return result, err
	}
	result.first = time.Since(began)
	err = forEachClient(1, resume)
	result.all = time.Since(began)
	return result, err
}

func forEachClient(from int, do func(i int) error) error {
	var all errgroup.Group
	for worker := range connecting {
		all.Go(func() (err error) {
			for i := from + worker; i < sessions && err == nil; i += connecting {
				err = do(i)
			}
			return err
		})
	}
	return all.Wait()
}

func closeAll(clients []*load.Session) {
	for _, client := range clients {
		if client != nil {
			client.Close()
		}
	}
}
