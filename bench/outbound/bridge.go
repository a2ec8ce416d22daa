package outbound

// This file sends messages over a bridge.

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

func bridgeRate(start starter, pairs int) trial {
	return func(ctx context.Context, r *rig.Rig, dir string) (float64, error) {
		mosquitto, err := r.MosquittoAt(ctx, "127.0.0.1:0")
		if err != nil {
			return 0, err
		}
		far, err := mosquitto.Start(ctx, dir, nil)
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

// drainBridge fills the bridge's queue while the far broker is stopped. That is a second node, since a Mosquitto would
// need minutes.
func drainBridge(ctx context.Context, r *rig.Rig, dir string, count int) (drained, error) {
	farDir, err := os.MkdirTemp(dir, "")
	if err != nil {
		return drained{}, err
	}
	far, err := r.Lone(ctx, farDir, nil)
	if err != nil {
		return drained{}, err
	}
	err = scale.Await(far.MQTT)
	far.Stop()
	if err != nil {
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
	if far, err = r.Lone(ctx, farDir, nil, "listen.mqtt="+far.MQTT); err != nil {
		return drained{}, err
	}
	defer far.Stop()
	return measureDrain(near, count, func(sample func()) error { return scale.Drain(far.MQTT, count, sample) })
}
