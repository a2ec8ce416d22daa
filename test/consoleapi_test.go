package test

// This file tests what the API tells the console about clients, and about the outcomes of messages.

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/web/call"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestAClientIsFoundByAPartOfItsIDAndDescribedInFull(t *testing.T) {
	t.Parallel()
	const id = "dock/AGV 237"
	n := harness.Start(t)
	c := harness.Dial(t, n.MQTT, harness.Login{ID: id, User: "fleet", Persistent: true})
	for i := range 101 {
		c.Subscribe(fmt.Sprint("jobs/", i), 0)
	}
	c.Drop()
	harness.Dial(t, n.MQTT, harness.Login{ID: "other"})

	var session node.Client
	assert.Eventually(t, "the client to have left", func() bool {
		n.Get("/v1/clients/"+url.PathEscape(id), &session)
		return !session.Connected
	})
	assert.Equal(t, session.LeftReason, mqtt.CauseConnectionLost)
	assert.Equal(t, len(session.Subscriptions), 101)
	assert.Equal(t, n.Do("GET", "/v1/clients/dock", "", nil), 404)
	for search, want := range map[string]int{"237": 1, "agv+2": 1, "FLEET": 1, "238": 0, "": 2} {
		var page call.List[node.Client]
		n.Get("/v1/clients?search="+search, &page)
		assert.Equal(t, len(page.Items), want)
		assert.Equal(t, len(trailOf(n, "action=connect&search="+search)), want)
	}
}

func TestTheTrailAndTheCountersAgreeOnWhatBecameOfAMessage(t *testing.T) {
	t.Parallel()
	a, b := twoMembers(t)
	harness.Dial(t, b.Start().MQTT, harness.Login{}).Subscribe("far", 0)
	a.Start()
	var linked mesh.PeerStatus
	awaitOnlyPeer(t, a, "the peer's interest", func(p mesh.PeerStatus) bool {
		linked = p
		return p.Connected && p.Interests > 0
	})
	b.Kill()
	awaitOnlyPeer(t, a, "the link to be down", func(p mesh.PeerStatus) bool { return !p.Connected && !p.Since.Before(linked.Since) })
	harness.Dial(t, a.MQTT, harness.Login{ID: "away", Persistent: true}).Subscribe("purged", 1).Close()
	publisher := harness.Dial(t, a.MQTT, harness.Login{})
	publisher.Publish("far", "", 0)
	publisher.Publish("purged", "", 1)
	publisher.Retain("kept", "on")
	harness.Dial(t, a.MQTT, harness.Login{ID: "late"}).Subscribe("kept", 0).Expect("kept", "on")
	a.Run("client", "purge", "away").Expect(t, 0, "Discarded 1 message")

	far := trailOf(a, "action=publish&topic=far")[0]
	assert.Equal(t, far.Reason, "")
	assert.DeepEqual(t, far.Hops, []trail.Hop{{Node: "n2", Outcome: trail.Withheld, Reason: mqtt.CauseOffline}})
	awaitOnlyPeer(t, a, "the message to be counted", func(p mesh.PeerStatus) bool { return p.MessagesOffline == 1 })
	purged := trailOf(a, "action=publish&topic=purged")[0].Recipients[0]
	assert.Equal(t, fmt.Sprintf("%s %s", purged.Outcome, purged.Reason), "dropped admin")
	assert.Equal(t, len(trailOf(a, "action=publish&topic=kept")[0].Recipients), 0)
	assert.Equal(t, trailOf(a, "action=publish&topic=kept&replays=true")[0].Recipients[0].Client, "late")
	assert.Equal(t, a.Do("GET", "/v1/audit/records?replays=yes", "", nil), 400)
}
