package broker_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/test/clocktest"
)

func TestAJumpOfTheClockChangesNoExpiry(t *testing.T) {
	for _, skew := range []time.Duration{clocktest.Year, -clocktest.Year} {
		for _, reboot := range []bool{false, true} {
			t.Run(fmt.Sprint(skew, " reboot ", reboot), func(t *testing.T) {
				var machine *clocktest.Machine
				timed(t, func(t *testing.T, r *rig) {
					r.connect("away", persistent).subscribe("t", 1).subscribe(inBerlin+"road", 1).disconnect()
					r.connect("robot", persistent, withWill("will", "gone", 300)).drop()
					r.awaitClients(0)
					r.connect("pub").publish("$once/1/$ttl/600/t", "before", 1, retained)
					expires := time.Now().Add(600 * time.Second)

					r.options.Clock.Check()
					machine.SetSkew(skew)
					if reboot {
						machine.Reboot()
						r.options.Clock = machine.Open(t, r.options.Clock.Save())
						r.cutPower()
					}
					r.options.Clock.Check()
					time.Sleep(time.Minute)
					pub := r.connect("pub")
					pub.publish("$once/1/t", "a repeat", 1)
					pub.publish("$ttl/600/later", "while the clock is wrong", 1, retained)
					pub.publish(forBerlin+"road", "still located", 1)
					away := r.connect("away", persistent)
					left := uint32(math.Ceil(time.Until(expires).Seconds()))
					assert.Equal(t, *away.take("t", "before").Properties.MessageExpiry, left)
					away.take(inBerlin+"road", "still located")
					away.expectNothing()
					away.disconnect()
					assert.Equal(t, r.Stats().Retained, 2)

					machine.SetSkew(0)
					r.options.Clock.Check()
					time.Sleep(5 * time.Minute)
					assert.Equal(t, r.Stats().Retained, 3) // with the will
					time.Sleep(6 * time.Minute)
					assert.Equal(t, r.Stats().Retained, 1)
					time.Sleep(time.Hour)
					assert.Equal(t, r.Stats().Sessions, 1)
				}, func(r *rig) {
					machine = clocktest.New()
					r.options.Clock, r.options.Geo.LocationTTL = machine.Open(r.t, nil), 10*time.Minute
				})
			})
		}
	}
}

// lastExpiry is a Forwarder that notes the expiry of what it is given.
type lastExpiry struct{ date mqtt.Millis }

func (*lastExpiry) Forwards() bool { return true }

func (*lastExpiry) Admit(*mqtt.Message, *mqtt.Route) *mqtt.Refusal { return nil }

func (l *lastExpiry) Stage(_ *store.Batch, m *mqtt.Message, _ *mqtt.Route) { l.date = m.Expires }

func TestOtherPartsSeeExpiryAsADate(t *testing.T) {
	forwarded := new(lastExpiry)
	timed(t, func(t *testing.T, r *rig) {
		inAMinute := mqtt.MillisOf(time.Now().Add(time.Minute))
		sub := r.connect("sub").subscribe("t", 1)
		r.connect("pub").publish("$ttl/60/t", "out", 1, retained)
		assert.Equal(t, *sub.take("t", "out").Properties.MessageExpiry, 60)
		r.store.Update(func(batch *store.Batch) {
			assert.Equal(t, forwarded.date, inAMinute)
			r.ScanRetained("", func(m *mqtt.Message) bool {
				assert.Equal(t, m.Expires, inAMinute)
				return true
			})
		})
		r.inject(mqtt.Message{Topic: "t", Payload: []byte("in"), QoS: 1, Expires: inAMinute})
		assert.Equal(t, *sub.take("t", "in").Properties.MessageExpiry, 60)
	}, func(r *rig) { // The node has been switched off for a year, so node time is that far behind the date.
		machine := clocktest.New()
		saved := machine.Open(r.t, nil).Save()
		time.Sleep(clocktest.Year)
		machine.Reboot()
		r.options.Clock, r.hooks.Forwarders = machine.Open(r.t, saved), []broker.Forwarder{forwarded}
	})
}
