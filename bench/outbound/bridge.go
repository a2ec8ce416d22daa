package outbound

// This file sends messages over a bridge to a Mosquitto.

import (
	"context"
	"fmt"
	"os"

	"github.com/waybill-broker/waybill/bench/load"
	"github.com/waybill-broker/waybill/bench/rig"
	"github.com/waybill-broker/waybill/bench/scale"
)

// starter starts a broker that bridges all topics to far. Its data goes under dir.
type starter func(ctx context.Context, r *rig.Rig, dir string, far *rig.Server) (*rig.Server, error)

func startWaybillBridge(ctx context.Context, r *rig.Rig, dir string, far *rig.Server) (*rig.Server, error) {
	dir, err := os.MkdirTemp(dir, "")
	if err != nil {
		return nil, err
	}
	return r.Lone(ctx, dir, nil, fmt.Sprintf(`bridges={name: bench, url: "mqtt://%s", retry_max: 50ms, topics: {filter: "#"}}`, far.MQTT))
}

func startMosquittoBridge(ctx context.Context, r *rig.Rig, dir string, far *rig.Server) (*rig.Server, error) {
	bridged, err := r.BridgedMosquitto(ctx, far)
	if err != nil {
		return nil, err
	}
	if dir, err = os.MkdirTemp(dir, ""); err != nil {
		return nil, err
	}
	return bridged.Start(ctx, dir, nil)
}

func startMosquitto(ctx context.Context, r *rig.Rig, dir, address string) (*rig.Server, error) {
	mosquitto, err := r.MosquittoAt(ctx, address)
	if err != nil {
		return nil, err
	}
	return mosquitto.Start(ctx, dir, nil)
}

func bridgeRate(start starter, pairs int) trial {
	return func(ctx context.Context, r *rig.Rig, dir string) (float64, error) {
		far, err := startMosquitto(ctx, r, dir, "127.0.0.1:0")
		if err != nil {
			return 0, err
		}
		defer far.Stop()
		near, err := start(ctx, r, dir, far)
		if err != nil {
			return 0, err
		}
		defer near.Stop()
		sample, err := r.Measure(ctx, load.Spec{QoS: 1, Groups: load.Pairs(near.MQTT, far.MQTT, pairs)}, nil, near, far)
		return sample.Rate(), err
	}
}

// drainBridge fills the bridge's queue while the Mosquitto is stopped.
func drainBridge(ctx context.Context, r *rig.Rig, dir string, count int) (drained, error) {
	far, err := startMosquitto(ctx, r, dir, "127.0.0.1:0")
	if err != nil {
		return drained{}, err
	}
	err = scale.Await(far.MQTT)
	if far.Stop(); err != nil {
		return drained{}, err
	}
	near, err := startWaybillBridge(ctx, r, dir, far)
	if err != nil {
		return drained{}, err
	}
	defer near.Stop()
	if err := scale.Fill(near.MQTT, count); err != nil {
		return drained{}, err
	}
	if far, err = startMosquitto(ctx, r, dir, far.MQTT); err != nil {
		return drained{}, err
	}
	defer far.Stop()
	return measureDrain(near, count, func(sample func()) error { return scale.Drain(far.MQTT, count, sample) })
}
