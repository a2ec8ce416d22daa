package roaming

// What a move costs in round trips, and what becomes of one that meets a fault.

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/test/harness"
)

// leaveSession leaves the robot's session offline on the node, with these jobs queued.
func (n *node) leaveSession(jobs ...string) {
	n.dial(robot()).Subscribe("jobs", 2).Close()
	assert.Eventually(n.t, "the client to be gone", func() bool { return n.broker.Stats().Clients == 0 })
	publisher := n.client()
	for _, job := range jobs {
		publisher.Publish("jobs", job, 2)
	}
	n.settle()
}

func (n *node) awaitHandover() {
	n.t.Helper()
	assert.Eventually(n.t, "the handover", func() bool { return n.Status().MovedOut == 1 })
}

// awaitAnswer waits until the robot's claim has been answered by a node.
func (n *node) awaitAnswer(from *node) {
	n.t.Helper()
	assert.Eventually(n.t, "the answer to the claim", func() (answered bool) {
		n.store.Locked(func() {
			claim := n.claims[digestOf("robot")]
			answered = claim != nil && claim.answers[from.name].Releases
		})
		return answered
	})
}

// Only one direction is open at a time, so each of the four steps is half a round trip.
func TestASessionWithAnEmptyQueueMovesInTwoRoundTrips(t *testing.T) {
	a, b := startWithRelay(t)
	a.leaveSession()

	b.relay.allow(toFirst)
	connected := b.beginToDial(robot())
	a.awaitHandover()

	b.relay.allow(fromFirst)
	c := connected()
	assert.Equal(t, c.Connack.SessionPresent, true)
	b.client().Publish("jobs", "from the new node", 2)

	b.relay.allow(toFirst)
	assert.Eventually(t, "the old node to be done", func() bool { return a.Status().Leaving == 0 })
	a.client().Publish("jobs", "from the old node", 2)

	b.relay.allow(fromFirst)
	c.Expect("jobs", "from the new node")
	c.Expect("jobs", "from the old node")
	assert.Eventually(t, "the new node to be done", func() (done bool) {
		b.store.Locked(func() { done = len(b.unsettled) == 0 })
		return done
	})
	b.relay.allow(bothWays)
}

// The old node sends only a part of the queue until it hears that the part has arrived, and here it hears nothing.
func TestALongQueueDoesNotDelayTheCONNACK(t *testing.T) {
	a, b := startWithRelay(t)
	var jobs, want []string
	for i := range 100 {
		jobs, want = append(jobs, fmt.Sprint(i, strings.Repeat(" ", 40<<10))), append(want, fmt.Sprint(i))
	}
	a.leaveSession(jobs...)
	b.relay.allow(toFirst)
	connected := b.beginToDial(robot())
	a.awaitHandover()
	b.relay.allow(fromFirst)
	c := connected()
	assert.Equal(t, c.Connack.SessionPresent, true)
	if left := a.broker.Stats().Queued; left < 50 {
		t.Errorf("at the CONNACK, only %d of %d messages were still on the old node", left, len(jobs))
	}
	b.relay.allow(bothWays)
	assert.DeepEqual(t, payloads(c, len(want)), want)
}

func TestAMoveOutlastsTheLinkOnWhichItBegan(t *testing.T) {
	a, b := startWithRelay(t)
	a.leaveSession("queued")
	b.relay.allow(toFirst)
	connected := b.beginToDial(robot())
	a.awaitHandover()
	// The answer is lost, so the claim comes again, and its answer may overtake the session.
	a.broker.Update(func(tx *broker.Txn) {
		assert.Equal(t, a.learn(tx, new(*a.owners[digestOf("robot")]), true).Releases, true)
	})
	b.relay.reset()
	c := connected()
	assert.Equal(t, c.Connack.SessionPresent, true)
	c.Expect("jobs", "queued")
	a.expectNoMore(c)
}

func TestAMoveOutlastsACrashThatUndoesTheAnswerToItsClaim(t *testing.T) {
	a, b := startWithRelay(t)
	a.leaveSession("queued")
	disk, stalled := a.fs.CrashClone(vfs.CrashCloneCfg{}), make(chan struct{})
	stall, endStall := context.WithCancel(t.Context())
	defer endStall()
	a.store.Update(func(batch *store.Batch) {
		batch.AfterSync(func() { // No later commit is made meanwhile.
			close(stalled)
			<-stall.Done()
		})
	})
	<-stalled
	connected := b.beginToDial(robot())
	b.awaitAnswer(a)
	b.relay.allow(toFirst)
	endStall()
	a.stop()
	b.relay.reset()
	a.fs = disk
	a.start()
	c := connected()
	assert.Equal(t, c.Connack.SessionPresent, true)
	c.Expect("jobs", "queued")
	a.expectNoMore(c)
}

func TestAClientThatCrossesAPartitionGetsEachMessageOnce(t *testing.T) {
	a, b, c := start(plan(t, "m1", "m1", "m1"))
	a.leaveSession("1 before the partition")
	a.setCutOff(true)
	near, far := a.client(), c.client()
	near.Publish("jobs", "2 on the old side", 2)
	far.Publish("jobs", "3 on the new side", 2)
	client := b.dial(robot())
	assert.Equal(t, client.Connack.SessionPresent, false)
	client.Subscribe("jobs", 2)
	assert.Eventually(t, "the cut", func() (done bool) {
		b.store.Locked(func() { done = b.live[digestOf("robot")].Cuts[c.name] == nil })
		return done
	})
	far.Publish("jobs", "4 for both sessions", 2)
	near.Publish("jobs", "5 on the old side", 2)
	client.Expect("jobs", "4 for both sessions")

	a.setCutOff(false)
	assert.DeepEqual(t, payloads(client, 4), []string{"1 before the partition", "2 on the old side", "5 on the old side", "3 on the new side"})
	a.expectNoMore(client)
	assert.Equal(t, a.broker.Stats().Subscriptions, 0)
}

func TestOfTwoConnectionsInAPartitionTheLaterKeepsTheSessionAndNoWillIsPublished(t *testing.T) {
	a, b, _ := start(plan(t, "m1", "m1"))
	watcher := a.client().Subscribe("state/#", 1).Subscribe("jobs", 2)
	earlier := a.dial(robotWithWill("robot")).Subscribe("jobs", 2)
	a.settle()
	a.setCutOff(true)
	later := b.dial(robotWithWill("robot")).Subscribe("jobs", 2)
	a.setCutOff(false)
	earlier.WaitClosed()
	a.expectNoMore(later)
	watcher.Expect("jobs", "end")
}

func TestASiblingKeepsTheWillOfACleanSessionThatARestartHasEnded(t *testing.T) {
	nodes := plan(t, "m1", "m1")
	nodes[1].silence = relinkTimeout + time.Second
	a, b, _ := start(nodes)
	watcher := b.client().Subscribe("state/#", 1)
	login := robotWithWill("dead")
	login.Persistent = false
	a.dial(login)
	a.crash()
	a.willGrace = time.Hour
	a.start()
	a.crash()
	watcher.Expect("state/dead", "offline")
}

func TestAForgottenUsersWillAndNameLeaveTheDirectory(t *testing.T) {
	a, b, _ := start(plan(t, "m1", "m1"))
	for _, user := range []string{"ann", "bob"} {
		login := robotWithWill(user)
		login.User = user
		a.dial(login)
	}
	a.crash()
	b.dial(harness.Login{ID: "other", User: "ann", Persistent: true})
	assert.Eventually(t, "the link to end", func() bool { return len(b.ForgetUser("nobody").Unreachable) > 0 })
	assert.DeepEqual(t, b.ForgetUser("ann"), Forgotten{Wills: 1, Unreachable: []string{a.name}})
	assert.Equal(t, b.Status().Elsewhere, 1)

	a.willGrace = time.Hour
	a.start()
	assert.Equal(t, a.ForgetUser("ann").Wills, 1)
	a.store.Locked(func() { assert.Equal(t, len(a.heldWills), 1) })
}
