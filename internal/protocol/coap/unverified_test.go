package coap

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/plgd-dev/go-coap/v3/message/codes"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/protocol/coap/wire"
)

// sampleRequests are those with the largest answers for their size.
func sampleRequests(d *device) (datagrams [][]byte) {
	for _, target := range []string{"ps/b", "ps/s", "ps/#", "ps/none", "ps/staff/a", "ps/b?x", "ps/$share/g/b", "ps/$geo/at/x/b", ".well-known/core", "x"} {
		for _, code := range []codes.Code{codes.GET, codes.PUT, codes.DELETE} {
			m := d.request(code, target, "")
			datagrams = append(datagrams, m.Encode())
			m = d.request(code, target, "")
			m.Observe, m.Block1 = new(uint32(wire.Register)), &wire.Block{Size: 16, More: true}
			datagrams = append(datagrams, m.Encode())
		}
	}
	return append(datagrams, []byte{0x40, 0x01, 0xff, 0xf0}, []byte{0x4f, 0x01, 0xff, 0xf1}, wire.Empty(wire.Confirmable, 0xfff2))
}

func newRigWithLargeAnswers(t testing.TB) *rig {
	r := newRig(t)
	r.publish("b", numbered("b", 5000), 0, true)
	r.publish("s", numbered("s", 200), 0, true)
	for i := range 100 {
		r.publish(fmt.Sprint("many/", i), "x", 0, true)
	}
	return r
}

func TestAnUnverifiedAddressIsSentAtMostThreeTimesWhatItSent(t *testing.T) {
	r := newRigWithLargeAnswers(t)
	d := r.dial()
	for _, datagram := range sampleRequests(d) {
		d.write(datagram)
		if answer := d.next().Encode(); len(answer)+28 > 3*(len(datagram)+28) {
			t.Errorf("got %d bytes for the %d of %q", len(answer), len(datagram), datagram)
		}
	}
	r.publish("b", "later", 1, false)
	d.expectSilence()
	assert.Equal(t, r.Broker.Stats().Sessions, 0)
	assert.Equal(t, r.connections.Load(), 0)

	assert.Equal(t, d.fetchRest("ps/b", d.do(d.request(codes.GET, "ps/b", ""))), numbered("b", 5000))
}

func TestAnEchoValueServesOneAddressForAMinute(t *testing.T) {
	r := newRigWithLargeAnswers(t)
	d, other := r.dial(), r.dial()
	get := other.request(codes.GET, "ps/b", "")
	get.Echo = d.exchange(d.request(codes.GET, "ps/b", "")).Echo
	assert.Equal(t, other.exchange(get).Code, codes.Unauthorized)

	address := netip.MustParseAddrPort(d.conn.LocalAddr().String())
	_, fresh := r.echo.check(get.Echo, address, r.echo.start.Add(echoLifetime))
	_, stale := r.echo.check(get.Echo, address, time.Now().Add(echoLifetime+time.Second))
	assert.DeepEqual(t, []bool{fresh, stale}, []bool{true, false})
}

func TestALateCopyOfAChallengedRequestIsNotPublished(t *testing.T) {
	r := newRig(t)
	d := r.dial()
	put := d.request(codes.PUT, "ps/a?u=ann&p=secret", "x")
	original := put.Encode()
	assert.Equal(t, d.do(put).Code, codes.Changed)
	d.write(original)
	d.expect(codes.NotFound, codes.GET, "ps/a", "")
	assert.Equal(t, r.published(), 1)

	// The device restarts, and uses the id of the challenged request for another message.
	d.lastID = 0
	d.expect(codes.Changed, codes.PUT, "ps/a?u=ann&p=secret", "y")
	assert.Equal(t, r.published(), 2)
}

func TestStateForUnverifiedAddressesIsBounded(t *testing.T) {
	t.Run("for each", func(t *testing.T) {
		d := newRig(t).dial()
		for range maxUnverifiedExchanges {
			assert.Equal(t, d.exchange(d.request(codes.PUT, "ps/a", "x")).Code, codes.Changed)
		}
		assert.Equal(t, d.exchange(d.request(codes.PUT, "ps/a", "x")).Code, codes.Unauthorized)
		d.expect(codes.Changed, codes.PUT, "ps/a", "x")
	})
	t.Run("for all", func(t *testing.T) {
		r := newRig(t)
		const room = 20 << 10
		r.unverified.take(unverifiedBytes - room)
		defer r.unverified.give(unverifiedBytes - room)
		for range 100 {
			d := r.dial()
			d.exchange(d.request(codes.PUT, "ps/a", "x"))
		}
		if peers := r.Stats().Peers; peers > room/unverifiedPeerBytes {
			t.Errorf("got %d peers in %d bytes", peers, room)
		}
		r.dial().expect(codes.Changed, codes.PUT, "ps/a", "a real device still gets in")
	})
}

// FuzzDatagram passes a datagram through a whole server twice: from an unverified peer, and from a verified one.
func FuzzDatagram(f *testing.F) {
	r := newRigWithLargeAnswers(f)
	for _, datagram := range sampleRequests(&device{}) {
		f.Add(datagram)
	}
	f.Fuzz(func(t *testing.T, datagram []byte) {
		for _, verified := range []bool{false, true} {
			sent, ended := 0, make(chan struct{})
			write := func(answer []byte) {
				if _, err := wire.Decode(answer); err != nil {
					t.Errorf("the answer %q is malformed: %v", answer, err)
				}
				if !verified {
					sent += len(answer) + wire.UDPHeaders
				}
			}
			p := r.newPeer(mqtt.ConnInfo{}, write, verified, func(*peer) { close(ended) })
			if in := r.decode(datagram, write); in != nil {
				p.receive(in)
			}
			p.requests.Wait()
			p.end(&mqtt.Refusal{Cause: mqtt.CauseClosed})
			<-ended
			if sent > 3*(len(datagram)+wire.UDPHeaders) {
				t.Errorf("sent %d bytes for %d", sent, len(datagram)+wire.UDPHeaders)
			}
		}
	})
}
