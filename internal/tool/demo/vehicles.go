package demo

// This file holds what moves: the robots in the hall, and the truck with the hazard on its road.

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/waybill-broker/waybill/client/op"
)

// stride is the time between two reports of a position.
const stride = 100 * time.Millisecond

// travel reports each position on a straight way.
func travel(ctx context.Context, from, to point, length time.Duration, report func(point)) error {
	steps := int(length / stride)
	for step := 1; step <= steps; step++ {
		if err := pause(ctx, stride); err != nil {
			return err
		}
		report(from.towards(to, float64(step)/float64(steps)))
	}
	return nil
}

// vda5050State is the part of a VDA 5050 state message that says where a robot is.
type vda5050State struct {
	SerialNumber string      `json:"serialNumber"`
	Timestamp    time.Time   `json:"timestamp"`
	Position     agvPosition `json:"agvPosition"`
}

type agvPosition struct {
	X           float64 `json:"x"`
	Y           float64 `json:"y"`
	MapID       string  `json:"mapId"`
	Initialized bool    `json:"positionInitialized"`
}

func centimetres(metres float64) float64 { return math.Round(metres*100) / 100 }

// robot fetches an order's battery from the racks to the picker. It knows nothing of fences: the node reads its
// position from its state messages.
func robot(i int) station {
	home, rack := point{41, 16 + 6*float64(i)}, point{62, 6 + 26*float64(i)}
	return station{
		member: carmaker, name: fmt.Sprint("robot", i+1), service: fetching, at: inHall(home),
		state: "supplied", leaves: inHall(point{33, 23}), next: offerTo("carmaker/picker"),
		work: func(ctx context.Context, d *device, _ string) error {
			report := func(p point) {
				state, _ := json.Marshal(vda5050State{d.name, time.Now().UTC(), agvPosition{centimetres(p.a), centimetres(p.b), "hall", true}}) // It always encodes.
				d.mqtt.Publish("uagv/v2/demo/"+d.name+"/state", 0, false, state)
			}
			if err := travel(ctx, home, rack, 1500*time.Millisecond, report); err != nil {
				return err
			}
			return travel(ctx, rack, home, 1500*time.Millisecond, report)
		},
	}
}

// truck carries painted bodies to the carmaker's dock, and notes on the order how far it has got.
func (f *factory) truck() station {
	const legs = 3
	from, to := f.sites[paintshop].at, f.sites[carmaker].at
	return station{
		member: haulier, name: "truck", at: from.String(), state: "delivered", leaves: point{to.a + 0.00005, to.b + 0.0001}.String(),
		next: offerTo(fetching),
		work: func(ctx context.Context, d *device, order string) error {
			for leg := range legs {
				start, end := from.towards(to, float64(leg)/legs), from.towards(to, float64(leg+1)/legs)
				if leg > 0 {
					if err := d.do(ctx, order, op.Update, op.Body{Location: text(start.String()), Message: text("on the road")}); err != nil {
						return err
					}
				}
				if err := travel(ctx, start, end, time.Second, d.tracker("on the road")); err != nil {
					return err
				}
			}
			return nil
		},
		begin: func(d *device) { d.sharePosition("waiting") },
		rest: func(ctx context.Context, d *device) error {
			return travel(ctx, to, from, time.Second, d.tracker("empty"))
		},
		warned: func(payload []byte) {
			if f.tally(&f.summary.WarnedNear) == 1 {
				f.say("The truck drives into a fenced warning, %q. The haulier's van, parked 2 km away, is not told.", payload)
			}
		},
	}
}

// tracker returns the function through which a vehicle reports its positions. It shares every fifth with the other members.
func (d *device) tracker(status string) func(point) {
	reports := 0
	return func(p point) {
		d.locate(p.String())
		reports++
		if reports%5 == 0 {
			d.sharePosition(status)
		}
	}
}

// sharePosition publishes a retained message. That carries the vehicle's location to the other nodes, whose maps show it.
func (d *device) sharePosition(status string) { d.mqtt.Publish("fleet/"+d.name, 0, true, status) }

const hazards = "hazard/#"

// warn has the haulier leave a retained warning on the truck's road, for whoever comes near.
func (f *factory) warn(ctx context.Context) error {
	spot := f.sites[paintshop].at.towards(f.sites[carmaker].at, 0.5)
	sensor, err := f.connect(ctx, carmaker, "road-sensor", "")
	if err != nil {
		return err
	}
	sensor.publish("$geo/in/zone:ring-road/hazard/ice", "ice") // There is no such zone: a refusal, to be traced.

	patrol, err := f.connect(ctx, haulier, "patrol", spot.String())
	if err != nil {
		return err
	}
	patrol.mqtt.Publish("$geo/in/near:500/hazard/ice", 1, true, "ice on the bridge")

	van, err := f.connect(ctx, haulier, "van", f.sites[haulier].at.String(), hazards)
	for err == nil {
		if _, err = receive(ctx, van.inbox); err == nil {
			f.tally(&f.summary.WarnedFar)
		}
	}
	return err
}
