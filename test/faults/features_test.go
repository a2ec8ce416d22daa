//go:build interop && linux

package faults

// This file sets up the network that has every feature on, and starts their load.

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/test/faults/check"
)

const (
	// Other hosts reach these ports.
	openMQTTPort, openHTTPPort, receiverPort = 1884, 8184, 8080

	// keepFor is the age at which events and blocks are pruned.
	keepFor = 10 * time.Second
)

// newNetwork starts four validators under rules 1, and these beside them:
//
//	n5      a follower of the member of n1, between which two sessions move
//	n6, n7  replicas of n1
//	n8      the host of a twin
//	n9      the only node of another network, and the remote broker of a bridge; HTTP receivers share its host
func newNetwork(t *testing.T) *network {
	n := newSites(t, 4)
	first, sibling := n.sites[0], newSite(t, n.hub, 5)
	sibling.member, sibling.follower = first.member, true
	n.enrol(sibling, "--follower", "--member-key", filepath.Join(first.Dir, "member.key"))
	n.found(1)
	n.spare, n.far = newSite(t, n.hub, 8), newSite(t, n.hub, 9)
	n.startFar()

	secret := filepath.Join(t.TempDir(), "webhook.secret")
	assert.NoError(t, os.WriteFile(secret, []byte(webhookSecret), 0o600))
	for _, s := range []*site{first, sibling} {
		s.Set("mesh.sessions=member", fmt.Sprint("ledger.keep_blocks=", keepFor))
	}
	for _, s := range []*site{first, sibling, n.sites[1]} {
		s.keepEvents = keepFor
		s.Set(fmt.Sprint("ledger.keep_events=", keepFor))
	}
	for _, s := range n.withWebhooks() {
		s.Set(fmt.Sprintf(webhookConfig, n.receiverURL(), s.name, secret))
	}
	first.Set(fmt.Sprintf(bridgeConfig, n.far.address, openMQTTPort), "ngsi.allowed_targets=["+n.far.address+"]", "ngsi.tenants.plant.publish=ngsi")
	// n1 and n3 link by TCP, n2 and n4 by QUIC, and the other pairs by whichever dials first.
	for i, own := range []settings{
		{"tcp", "both", around(berlin)}, {"quic", "subscriptions", around(munich)}, {"tcp", "events", ""}, {"quic", "both", ""}, {"tcp", "both", ""},
	} {
		s := n.sites[i]
		s.Set("listen.ngsi="+ngsiAddress, alsoOpen("http", "127.0.0.1:8183", openHTTPPort))
		if s != first {
			s.Set("ngsi.tenants.plant.mirror=ngsi")
		}
		n.configure(s, own)
		s.start()
	}
	n.spare.Args = n.sites[3].Args
	n.replicateFirst()
	n.awaitHealth()
	return n
}

func (n *network) startFar() {
	assert.NoError(n.t, os.Mkdir(n.far.Dir, 0o700))
	n.far.Args = []string{"--member", n.far.member, "--node", n.far.name}
	n.far.Set(alsoOpen("mqtt", mqttAddress, openMQTTPort), alsoOpen("http", "127.0.0.1:8183", openHTTPPort), fmt.Sprint("limits.disk_reserve=", diskReserve))
	n.far.start()
}

func alsoOpen(kind, local string, port int) string {
	return fmt.Sprintf(`listen.%s=[%q, {address: "0.0.0.0:%d", allow_anonymous: true}]`, kind, local, port)
}

// startFeatures is start, with the work of every feature. That which needs rules 2 waits for the upgrade.
func (l *load) startFeatures() {
	l.startReceivers()
	l.watchBridge()
	l.rover = l.newRover()
	l.start()
	l.probeReplicas()
	l.publishToBridge()
	l.repeat(2*l.pause, l.writeEntity)
	l.repeat(moveRarer*l.pause, l.rover.wander)
	l.startForgetting()
	for _, s := range l.sites {
		l.repeatOnceLinked(secretsRarer*l.pause, l.clerk(s))
	}
	l.startShipping()
}

// awaitFeatures lets the load go on without faults until each feature has done all its kinds of work. Few are left by then.
func (l *load) awaitFeatures() {
	assert.Eventually(l.t, "a linked move, and a name to be forgotten", func() (done bool) {
		l.note(func(h *check.History) {
			done = len(h.Forgotten) > 0 && slices.ContainsFunc(h.Subscribers[l.rover.subscriber].Moves, func(m check.Move) bool { return m.Linked })
		})
		return done
	})
	for _, name := range []op.Name{op.Erase, op.Moved, op.ExportFailed} {
		assert.Eventually(l.t, "an event of "+string(name), func() bool {
			return slices.ContainsFunc(l.sites[3].ledger().Events, func(e op.Event) bool { return e.Op == name })
		})
	}
	l.await("pruning", l.sites[:2], func(s node.Status) bool { return s.Ledger.PrunedTo > 0 })
}
