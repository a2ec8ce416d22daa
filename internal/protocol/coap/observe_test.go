package coap

import (
	"fmt"
	"testing"
	"time"

	"github.com/plgd-dev/go-coap/v3/message/codes"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/protocol/coap/wire"
)

func (r *rig) awaitSubscriptions(want int) {
	r.t.Helper()
	assert.Eventually(r.t, fmt.Sprint(want, " subscriptions"), func() bool { return r.Broker.Stats().Subscriptions == want })
}

// isNewer is the test by which a client keeps a notification (RFC 7641, section 3.4).
func isNewer(m, than *wire.Message) bool {
	step := (*m.Observe - *than.Observe) % (1 << 24)
	return step > 0 && step < 1<<23
}

func TestNotificationsComeInOrderAndOneAtATime(t *testing.T) {
	r := newRig(t)
	r.publish("a", "retained", 1, true)
	d := r.dial()
	last := d.observe("ps/a")
	assert.Equal(t, string(last.Payload), "retained")
	token := last.Token

	const count = 3 * maxInflight
	for i := range count {
		r.publish("a", fmt.Sprint(i), 1, false)
	}
	for i := range count {
		m := d.next()
		assert.Equal(t, string(m.Payload), fmt.Sprint(i))
		assert.Equal(t, m.Type, wire.Confirmable)
		assert.Equal(t, isNewer(m, last), true)
		assert.DeepEqual(t, m.Token, token)
		d.expectSilence()
		d.write(wire.Empty(wire.Acknowledgement, m.ID))
		last = m
	}
	assert.Eventually(t, "the queue is empty", func() bool { return r.Broker.Stats().Queued == 0 })
}

func TestQoS0IsConfirmedNowAndThen(t *testing.T) {
	r := newRig(t)
	d := r.dial()
	d.observe("ps/a?qos=0")
	confirmable := 0
	for range confirmEvery {
		r.publish("a", "x", 1, false)
		if d.notified().Type == wire.Confirmable {
			confirmable++
		}
	}
	if confirmable < 1 || confirmable > 3 { // A slow machine adds some, by confirmInterval.
		t.Errorf("got %d confirmable notifications of %d, want 1", confirmable, confirmEvery)
	}
}

func TestOverlappingObservationsAndWildcards(t *testing.T) {
	r := newRig(t)
	d := r.dial()
	exact, all := d.observe("ps/a/b"), d.observe("ps/#")
	assert.Equal(t, len(exact.Payload), 0)
	r.publish("staff/a", "hidden", 1, false)
	r.publish("a/b", "x", 1, false)
	locations := map[string][]string{}
	for range 2 {
		m := d.notified()
		assert.Equal(t, string(m.Payload), "x")
		locations[string(m.Token)] = m.LocationPath
	}
	assert.DeepEqual(t, locations, map[string][]string{string(exact.Token): nil, string(all.Token): {"ps", "a", "b"}})

	denied := d.request(codes.GET, "ps/staff/a", "")
	denied.Observe = new(uint32(wire.Register))
	assert.Equal(t, d.do(denied).Code, codes.Forbidden)
}

func TestAnObserverCancels(t *testing.T) {
	r := newRig(t)
	d := r.dial()
	for qos := range byte(2) {
		d.observe("ps/a")
		r.publish("a", "x", qos, false)
		d.write(wire.Empty(wire.Reset, d.next().ID))
		r.awaitSubscriptions(0)
	}
	cancel := d.request(codes.GET, "ps/a", "")
	cancel.Token, cancel.Observe = d.observe("ps/a").Token, new(uint32(wire.Deregister))
	response := d.do(cancel)
	assert.Equal(t, response.Code, codes.Content)
	assert.Equal(t, response.Observe, nil)
	assert.Equal(t, r.Broker.Stats().Subscriptions, 0)
}

func TestRegisteringAgainLosesNothing(t *testing.T) {
	r := newRig(t)
	d := r.dial()
	d.observe("ps/a")
	r.publish("a", "1", 1, false)
	r.publish("a", "2", 1, false)
	inFlight := d.next()
	again := d.observe("ps/a")
	assert.Equal(t, len(again.Payload), 0)
	d.write(wire.Empty(wire.Acknowledgement, inFlight.ID))
	next := d.notified()
	assert.Equal(t, string(next.Payload), "2")
	assert.DeepEqual(t, next.Token, again.Token)
	assert.Equal(t, r.Stats().Observations, 1)
}

func TestNotificationsAfterARestartSeemNewerThanThoseBefore(t *testing.T) {
	r := newRig(t)
	d := r.dial()
	d.observe("ps/a")
	r.publish("a", "x", 1, false)
	last := d.notified()
	r.Close()
	again := newRig(t).dial().observe("ps/a")
	assert.DeepEqual(t, again.Token, last.Token)
	assert.Equal(t, isNewer(again, last), true)
}

func TestAFormatThatIsNotAcceptedEndsTheObservation(t *testing.T) {
	r := newRig(t)
	d, publisher := r.dial(), r.dial()
	const json, cbor = 50, 60
	retain := func(format uint32) {
		put := publisher.request(codes.PUT, "ps/a?retain", "1")
		put.ContentFormat = &format
		assert.Equal(t, publisher.do(put).Code, codes.Changed)
	}
	register := func() *wire.Message {
		get := d.request(codes.GET, "ps/a", "")
		get.Observe, get.Accept = new(uint32(wire.Register)), new(uint32(json))
		return d.do(get)
	}
	retain(json)
	first := register()
	assert.Equal(t, *first.ContentFormat, json)
	retain(cbor)
	last := d.notified()
	assert.DeepEqual(t, last.Token, first.Token)
	assert.Equal(t, r.Broker.Stats().Subscriptions, 0)
	assert.Eventually(t, "the queue is empty", func() bool { return r.Broker.Stats().Queued == 0 })
	for _, refusal := range []*wire.Message{last, register()} {
		assert.Equal(t, refusal.Code, codes.NotAcceptable)
		assert.Equal(t, refusal.Observe, nil)
	}
	assert.Equal(t, r.Broker.Stats().Subscriptions, 0)
}

func TestLargeNotificationsAreFetchedWhole(t *testing.T) {
	r := newRig(t)
	bodies := []string{numbered("a", 3000), numbered("b", 2048), "small", numbered("c", 1025)}
	r.publish("a", bodies[0], 1, true)
	d := r.dial()
	first := d.observe("ps/a")
	for _, body := range bodies[1:] {
		r.publish("a", body, 0, false)
	}
	assert.Equal(t, d.fetchRest("ps/a", first), bodies[0])
	for _, body := range bodies[1:] {
		assert.Equal(t, d.fetchRest("ps/a", d.notified()), body)
	}
}

func TestDeadObserversEnd(t *testing.T) {
	t.Run("that leaves a notification unanswered", func(t *testing.T) {
		r := newRig(t, func(o *Options) { o.Timing.Ack = time.Millisecond })
		d := r.dial()
		d.observe("ps/a")
		r.publish("a", "x", 1, false)
		first := d.next()
		for range wire.MaxRetransmit {
			assert.DeepEqual(t, d.next(), first)
		}
		assert.Equal(t, d.next().Code, codes.ServiceUnavailable)
		r.awaitSubscriptions(0)
	})
	t.Run("that has no notifications, and leaves a ping unanswered", func(t *testing.T) {
		r := newRig(t, func(o *Options) { o.Timing.Ack, o.Timing.Idle = time.Millisecond, 20*time.Millisecond })
		d := r.dial()
		d.observe("ps/a")
		ping := d.next()
		assert.DeepEqual(t, ping.Encode(), wire.Empty(wire.Confirmable, ping.ID))
		assert.Eventually(t, "the peer is forgotten", func() bool { return r.Stats().Peers == 0 })
		assert.Equal(t, r.Broker.Stats().Sessions, 0)
	})
}

func TestAnObserverThatAnswersPingsStays(t *testing.T) {
	r := newRig(t, func(o *Options) { o.Timing.Idle, o.Timing.Transfer = 10*time.Millisecond, time.Nanosecond })
	d := r.dial()
	d.observe("ps/a")
	nextNotification := func() *wire.Message {
		for {
			if m := d.notified(); m.Code != codes.Empty {
				return m
			}
		}
	}
	for range 3 {
		d.write(wire.Empty(wire.Reset, d.next().ID))
	}
	// It never fetches the rest of the first, which holds up the second only for a time.
	r.publish("a", numbered("a", 3000), 1, false)
	r.publish("a", "next", 1, false)
	assert.Equal(t, len(nextNotification().Payload), wire.MaxBlockSize)
	assert.Equal(t, string(nextNotification().Payload), "next")
}

func TestObserversAreToldWhyTheirSessionEnds(t *testing.T) {
	r := newRig(t)
	d := r.dial()
	for _, end := range []struct {
		do   func()
		want string
	}{{func() { r.Broker.Kick("lamp") }, "an admin"}, {r.Close, "stopping"}} {
		token := d.observe("ps/a?clientid=lamp").Token
		end.do()
		last := d.next()
		assert.Equal(t, last.Code, codes.ServiceUnavailable)
		assert.Contains(t, string(last.Payload), end.want)
		assert.DeepEqual(t, last.Token, token)
	}
}

func TestMessageIDsAreNotReusedWithinTheirLifetime(t *testing.T) {
	ids, now, seen := messageIDs{first: 65000}, time.Now(), map[uint16]bool{}
	for range 1 << 16 {
		id, wait := ids.next(now)
		assert.Equal(t, wait, 0)
		seen[id] = true
	}
	assert.Equal(t, len(seen), 1<<16)
	_, wait := ids.next(now)
	assert.Equal(t, wait, wire.ExchangeLifetime)
	ids.reserved = new(uint16(65001))
	id, wait := ids.next(now.Add(wait))
	assert.Equal(t, wait, 0)
	assert.Equal(t, id, 65002)
}
