package bridge

import (
	"fmt"
	"hash/maphash"
	"io"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
)

func TestTopicsAreRenamedByTheFirstRuleThatFits(t *testing.T) {
	in, out := routesOf([]Rule{
		{Filter: "", LocalPrefix: "one", RemotePrefix: "other", In: true, Out: true},
		{Filter: "#", LocalPrefix: "a/", RemotePrefix: "b/", In: true, Out: true},
		{Filter: "jobs/+", RemotePrefix: "$share/g/x/", In: true},
		{Filter: "#", RemotePrefix: "site/", In: true},
	})
	for name, want := range map[string]string{
		"other": "one", "b/1/2": "a/1/2", "b": "a", "b/": "a/", "x/jobs/1": "jobs/1", "site/y": "y",
		"site/$CONTROL/x": "", "site": "", "site/": "", "a/1": "",
	} {
		got, _ := in.rename(name)
		assert.Equal(t, name+" -> "+got, name+" -> "+want)
	}
	got, _ := out.rename("a/1")
	assert.Equal(t, got, "b/1")
	assert.Equal(t, in.subscriptions()[2].subscription, "$share/g/x/jobs/+")
}

func TestAMessageNeverCrossesToWhereItHasBeen(t *testing.T) {
	a, b, c := brokerTopic{"a", "t"}, brokerTopic{"b", "t"}, brokerTopic{"c", "t"}
	props, _ := cross(nil, a, b)
	props, loops := cross(props, b, c)
	assert.Equal(t, loops, false)
	_, loops = cross(props, c, a)
	assert.Equal(t, loops, true)

	hops := 0
	for props, loops = nil, false; !loops; hops++ {
		props, loops = cross(props, brokerTopic{"a", fmt.Sprint(hops)}, brokerTopic{"a", fmt.Sprint(hops + 1)})
	}
	assert.Equal(t, hops, maxHops+1)
}

func TestEachEchoIsConsumedOnce(t *testing.T) {
	f := echoFilter{seed: maphash.MakeSeed()}
	f.expect("t", []byte("on"))
	f.expect("t", []byte("on"))
	got := []bool{f.consume("u", []byte("on")), f.consume("t", []byte("on")), f.consume("t", []byte("on")), f.consume("t", []byte("on"))}
	assert.DeepEqual(t, got, []bool{false, true, true, false})
}

func TestOnlyAMessageThatKeepsFailingAloneIsGivenUp(t *testing.T) {
	var s poisonDetector
	first, second := flight{message: mqtt.MessageID{N: 1}, qos: 1}, flight{message: mqtt.MessageID{N: 2}, qos: 1}
	s.connectionEnded([]flight{first, second})
	assert.Equal(t, s.remaining, 0) // An outage does not slow the next connection.
	first.duplicate = true
	s.connectionEnded([]flight{first, second})
	for range maxFailures - 1 {
		s.connectionEnded([]flight{first})
	}
	assert.Equal(t, s.giveUp(first.message), false)
	s.answered()
	for range maxFailures {
		assert.Equal(t, s.giveUp(second.message), false)
		s.connectionEnded([]flight{second})
	}
	assert.Equal(t, s.giveUp(second.message), true)
	assert.Equal(t, s.remaining, 0)
}

func TestOnlySeveralFailuresInARowSkipTheProbeForANode(t *testing.T) {
	b, r := &bridge{Options: Options{BridgeBit: true, ClientID: "site"}}, &remote{}
	var probed []bool
	for range maxFailedProbes + 2 {
		c := &connection{bridge: b, remoteSession: &remoteSession{remote: r, dialect: dialect{packet.V311, true}}}
		c.startSetup()
		assert.Equal(t, c.noteEnd(io.EOF), io.EOF)
		probed = append(probed, c.setup.probing)
	}
	assert.DeepEqual(t, probed, []bool{true, true, true, false, true})
}
