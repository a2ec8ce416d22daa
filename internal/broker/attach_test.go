package broker_test

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker/locate"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

var longAgo = time.Unix(1, 0)

// toyClient speaks the protocol of toy_test.go, as a user who may not touch secrets.
type toyClient struct {
	t    *testing.T
	conn net.Conn
	in   *bufio.Reader
}

func (r *rig) connectToy(clientID string) *toyClient {
	ours, theirs := net.Pipe()
	go serveToy(r.Broker, theirs, clientID, &auth.Principal{User: "toy", Rights: banned("secret")})
	r.t.Cleanup(func() { _ = ours.Close() })
	return &toyClient{r.t, ours, bufio.NewReader(ours)}
}

func (c *toyClient) say(line, answer string) *toyClient {
	c.t.Helper()
	_, err := fmt.Fprintln(c.conn, line)
	assert.NoError(c.t, err)
	return c.expect(answer)
}

func (c *toyClient) expect(want string) *toyClient {
	c.t.Helper()
	got, err := c.in.ReadString('\n')
	assert.NoError(c.t, err)
	assert.Equal(c.t, strings.TrimSpace(got), want)
	return c
}

func TestAnotherProtocolGetsTheACL(t *testing.T) {
	timed(t, func(t *testing.T, r *rig) {
		c := r.connectToy("c").say("pub secret x", "no forbidden").say("sub secret", "no forbidden").say("sub #", "ok")
		c.say("pub $SYS/x x", "no forbidden").say("pub a/+ x", "no invalid").say("pub a\x01 x", "no invalid")
		pub := r.connect("pub")
		pub.publish("secret", "1", 1)
		pub.publish("news", "2", 1)
		c.expect("msg 1 news 2")
	})
}

func TestAnotherProtocolGetsFences(t *testing.T) {
	timed(t, func(t *testing.T, r *rig) {
		near, far := r.connect("near").subscribe(inBerlin+"alarm", 0), r.connect("far").subscribe(inParis+"alarm", 0)
		c := r.connectToy("c").say("pub "+inBerlin+"alarm fire", "ok").say("sub "+forParis+"road", "ok")
		near.hear(inBerlin+"alarm", "fire")
		far.expectNothing()
		near.publish("road", "berlin", 1)
		far.publish("road", "paris", 1)
		c.expect("msg 1 road paris")
	}, func(r *rig) {
		r.options.Geo.Rules.Fences = []locate.FenceRule{{Topic: "alarm", Publish: fenceOf(r.t, "near:500")}}
	})
}

func TestAnotherProtocolReachesTheMeshAndTheAuditTrail(t *testing.T) {
	w := new(witness)
	timed(t, func(t *testing.T, r *rig) {
		r.connectToy("c").say("sub t", "ok").say("pub secret x", "no forbidden").say("pub t x", "msg 1 t x").expect("ok").say("ack 1", "ok")
		assert.Equal(t, w.String(), "connect; wants t; subscribe t; publish secret forbidden; forward t 0; publish t c sent; progress c acknowledged")
	}, w.addTo)
}

func TestAnotherProtocolGetsADurableQueue(t *testing.T) {
	timed(t, func(t *testing.T, r *rig) {
		worker := r.connectToy("worker").say("sub jobs", "ok")
		boss := r.connectToy("boss").say("pub jobs first", "ok")
		worker.expect("msg 1 jobs first").say("ack 1", "ok")
		for n := range 3 * toyWindow {
			boss.say(fmt.Sprint("pub jobs ", n), "ok")
		}
		r.cutPower()
		worker = r.connectToy("worker")
		for n := range 3 * toyWindow {
			worker.expect(fmt.Sprint("msg ", n+2, " jobs ", n))
		}
	})
}

func TestAnotherProtocolIsAcknowledgedOnlyAfterTheSync(t *testing.T) {
	timed(t, func(t *testing.T, r *rig) {
		r.connect("away", persistent).subscribe("jobs", 1).disconnect()
		c := r.connectToy("c").say("pub nobody x", "ok")
		r.sync()
		r.fs.pauseSyncs()
		start := time.Now()
		time.AfterFunc(time.Second, r.fs.resumeSyncs)
		c.say("pub jobs x", "ok")
		assert.Equal(t, time.Since(start), time.Second)
	})
}

func TestAnotherProtocolGetsBackpressure(t *testing.T) {
	timed(t, func(t *testing.T, r *rig) {
		slow := r.connect("slow").subscribe("t", 1)
		c, start := r.connectToy("c"), time.Now()
		time.AfterFunc(time.Second, func() { slow.take("t", strings.Repeat("x", 200)) })
		c.say("pub t "+strings.Repeat("x", 200), "ok")
		if waited := time.Since(start); waited < time.Second || waited >= mqtt.BackpressureTimeout {
			t.Errorf("the publisher waited %s for a queue that was full for a second", waited)
		}
	}, func(r *rig) { r.options.Limits.SessionQueue = 100 })
}

func TestAnotherProtocolLosesItsSessionToALaterClient(t *testing.T) {
	timed(t, func(t *testing.T, r *rig) {
		first := r.connectToy("c").say("sub t", "ok")
		second := r.connect("c", persistent, asUser("toy"))
		assert.Equal(t, second.connack.SessionPresent, true)
		_, err := first.in.ReadString('\n')
		assert.ErrorContains(t, err, "EOF")
		r.connect("pub").publish("t", "x", 1)
		second.take("t", "x")
	})
}
