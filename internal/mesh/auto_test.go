package mesh

import (
	"fmt"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mesh/route"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestALinkChangesModeWithoutLosingOrRepeatingAMessage(t *testing.T) {
	n := plan(t, "m1", "m2")
	n.nodes[1].options.Mode = route.Auto
	n.nodes[1].options.Rules.Import[0].Prefix = "acme"
	a, b, _ := n.start()
	sub, pub, sent := b.subscriber("acme/steady", 1), a.client(), 0
	stream := func(messages int) {
		for range messages {
			sent++
			pub.Publish("steady", fmt.Sprint(sent), 1)
			sub.Expect("acme/steady", fmt.Sprint(sent))
		}
	}
	driveTo := func(mode string, step func()) {
		assert.Eventually(t, "the mode "+mode, func() bool {
			step()
			stream(1)
			return a.peer(b).Routing == mode
		})
	}
	many := b.dial(harness.Login{ID: "many", Persistent: true})
	driveTo("events", func() { subscribeToMany(t, many, fmt.Sprint("acme/", sent, "/"), 10) })
	stream(200) // These are wanted, although the peer knows the topic without its prefix.
	n.settle()
	assert.Equal(t, a.peer(b).Routing, "events")

	sub.Subscribe("acme/deferred", 1)
	driveTo("both", func() {
		for range 10 {
			pub.Publish("unwanted", "x", 0)
		}
	})
	n.settle()
	pub.Publish("deferred", "x", 1)
	sub.Expect("acme/deferred", "x")
}

func TestARestartInEventsAnnouncesWhatWasDeferred(t *testing.T) {
	n := plan(t, "m1", "m2")
	n.nodes[1].options.Mode = route.Auto
	a, b, _ := n.start()
	login := harness.Login{ID: "many", Persistent: true}
	subscribeToMany(t, b.dial(login), "t/", 100)
	n.settle()
	assert.Equal(t, a.peer(b).Routing, "events")
	b.restartOn(b.backup())
	n.settle()
	assert.Equal(t, a.peer(b).Routing, "both")
	assert.Equal(t, a.peer(b).Interests, 100)
	a.client().Publish("t/99", "x", 1)
	b.dial(login).Expect("t/99", "x")
}
