package mesh

// The loads that stop a node and start it again.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"time"

	"github.com/waybill-broker/waybill/bench/load"
	"github.com/waybill-broker/waybill/bench/rig"
	"github.com/waybill-broker/waybill/bench/scale"
)

const (
	interests   = 10_000
	million     = 1_000_000
	waitTimeout = time.Minute
)

// announceAll keeps a node from deferring its interests, whose cost is what is measured.
const announceAll = "mesh.routing=both"

// outage is three nodes. The second goes away and comes back, and the first is watched.
type outage struct {
	*rig.Rig
	dir   string
	nodes rig.Network
}

func outages(ctx context.Context, r *rig.Rig) error {
	for _, l := range []struct {
		name string
		run  func(*outage, context.Context) error
	}{
		{"reconnect", (*outage).reconnect},
		{"outbox", func(o *outage, ctx context.Context) error { return o.drain(ctx, million) }},
		{"outbox4", func(o *outage, ctx context.Context) error { return o.drain(ctx, 4*million) }},
	} {
		if !r.Wants(l.name) {
			continue
		}
		o := &outage{Rig: r}
		var err error
		if o.dir, err = r.Dir(); err != nil {
			return err
		}
		if o.nodes, err = r.Testnet(ctx, o.dir, 3, 3, nil, announceAll); err != nil {
			return err
		}
		err = l.run(o, ctx)
		if o.nodes.Stop(); err != nil {
			return fmt.Errorf("%s: %w", l.name, err)
		}
	}
	return nil
}

// peer is what the first node says of the second.
type peer struct {
	Connected     bool
	Interests     int
	Backlog       int
	BytesSent     int `json:"bytes_sent"`
	BytesReceived int `json:"bytes_received"`
}

func (o *outage) await(ctx context.Context, done func(peer) bool) (peer, error) {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	for ; ; time.Sleep(20 * time.Millisecond) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+o.nodes[0].HTTP+"/v1/status", nil)
		if err != nil {
			return peer{}, err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return peer{}, err
		}
		var status struct{ Peers [1]peer }
		if err := errors.Join(json.NewDecoder(response.Body).Decode(&status), response.Body.Close()); err != nil || done(status.Peers[0]) {
			return status.Peers[0], err
		}
	}
}

// leave stops the second node, once the first has heard of so many interests.
func (o *outage) leave(ctx context.Context, interests int) (peer, error) {
	if _, err := o.await(ctx, func(p peer) bool { return p.Interests == interests }); err != nil {
		return peer{}, err
	}
	o.nodes[1].Stop()
	return o.await(ctx, func(p peer) bool { return !p.Connected })
}

func (o *outage) comeBack(ctx context.Context) error {
	back, err := o.Serve(ctx, filepath.Join(o.dir, "n2"), nil, announceAll)
	if err == nil {
		o.nodes[1] = back
	}
	return err
}

func (o *outage) reconnect(ctx context.Context) error {
	if err := scale.Interests(o.nodes[1].MQTT, interests); err != nil {
		return err
	}
	before, err := o.leave(ctx, interests)
	if err = errors.Join(err, o.comeBack(ctx)); err != nil {
		return err
	}
	if _, err := o.await(ctx, func(p peer) bool { return p.Connected }); err != nil {
		return err
	}
	time.Sleep(time.Second) // Whatever is to follow has come by then.
	after, err := o.await(ctx, func(peer) bool { return true })
	first := before.BytesSent + before.BytesReceived
	o.Printf("A node with %s unchanged interests restarts and links again: **%d bytes** in both directions together, in the second after "+
		"the handshake (target: under 2,000). Its first link carried %s.",
		rig.Count(interests), after.BytesSent+after.BytesReceived-first, rig.Count(float64(first)))
	return err
}

// stage is the first node at one point of the drain.
type stage struct {
	title  string
	memory int64
	live   load.Result
}

func (o *outage) drain(ctx context.Context, backlog int) error {
	if err := scale.Await(o.nodes[1].MQTT); err != nil {
		return err
	}
	if _, err := o.leave(ctx, 1); err != nil {
		return err
	}
	live, err := load.Open(ctx, load.Spec{Groups: load.Pairs(o.nodes[0].MQTT, o.nodes[2].MQTT, 1), QoS: 1, Window: 1, Timed: true})
	if err != nil {
		return err
	}
	defer live.Close()
	if err := scale.Fill(o.nodes[0].MQTT, backlog); err != nil {
		return err
	}
	waiting, err := o.watch(ctx, live, "While it waits", o.Duration/2)
	if err = errors.Join(err, o.comeBack(ctx)); err != nil {
		return err
	}
	if _, err := o.await(ctx, func(p peer) bool { return p.Connected }); err != nil {
		return err
	}
	began := time.Now()
	draining, err := o.watchDrain(ctx, live)
	took := time.Since(began)
	if err = errors.Join(err, scale.Drain(o.nodes[1].MQTT, backlog, func() {})); err != nil {
		return err
	}
	o.Printf("A backlog of %s messages reaches a returning peer's disk in **%.1f s**, each once and in order. The sender's memory, "+
		"and the delay of QoS 1 to a third node meanwhile, in the worst quarter of a second:", rig.Count(float64(backlog)), took.Seconds())
	var table [][]string
	for _, s := range []stage{waiting, draining} {
		table = append(table, []string{s.title, fmt.Sprint(s.memory>>20, " MiB"), rig.Delay(s.live.P50), rig.Delay(s.live.P99)})
	}
	o.Table([]string{"The backlog", "Resident memory", "p50", "p99"}, table)
	return nil
}

func (o *outage) watch(ctx context.Context, live *load.Generator, title string, d time.Duration) (stage, error) {
	result, err := live.Run(ctx, d)
	if err == nil && result.Delivered == 0 {
		err = errors.New("live traffic to the third node has stopped")
	}
	memory, memoryErr := o.nodes[0].Memory()
	return stage{title, memory, result}, errors.Join(err, memoryErr)
}

func (o *outage) watchDrain(ctx context.Context, live *load.Generator) (worst stage, err error) {
	for left := 1; left > 0; {
		s, err := o.watch(ctx, live, "While it drains", time.Second/4)
		if err != nil {
			return worst, err
		}
		worst = stage{s.title, max(worst.memory, s.memory), load.Result{P50: max(worst.live.P50, s.live.P50), P99: max(worst.live.P99, s.live.P99)}}
		p, err := o.await(ctx, func(peer) bool { return true })
		if left = p.Backlog; err != nil {
			return worst, err
		}
	}
	return worst, nil
}
