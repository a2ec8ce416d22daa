package node

// This file wires the sessions that move between the member's nodes.

import (
	"context"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/private/forget"
	"github.com/waybill-broker/waybill/internal/roaming"
)

func (n *Node) memberSessions() bool { return n.cfg.Mesh.Sessions == "member" }

func (n *Node) openRoaming(hooks *broker.Hooks) (err error) {
	n.roaming, err = roaming.Open(roaming.Options{
		Store: n.store, Mesh: n.mesh, Name: n.name, Member: n.member, Enabled: n.memberSessions(), Silence: roaming.DefaultSilence,
		WillGrace: n.willGrace(),
	})
	if err != nil {
		return err
	}
	hooks.Roamer = n.roaming
	if n.memberSessions() {
		hooks.SubscriptionWatchers = append(hooks.SubscriptionWatchers, n.roaming)
		n.onStatus(func(s *Status) { s.Roaming = new(n.roaming.Status()) })
		n.metrics.MustRegister(metricSource(n.roamingMetrics))
	}
	return nil
}

func (n *Node) forgetRoaming(_ context.Context, user string, result *forget.Result) error {
	forgotten := n.roaming.ForgetUser(user)
	result.Count("wills", forgotten.Wills)
	if !result.Last || !n.memberSessions() {
		return nil
	}
	for _, sibling := range forgotten.Unreachable {
		result.Leave("outbox", "what waits for %s may name the user, or hold a session that was moving there: forget again when it is back", sibling)
	}
	return nil
}

func (n *Node) roamingMetrics(s scrape) {
	status := n.roaming.Status()
	s.counter("sessions_moved_in_total", "Sessions that came from another node of the member.", status.MovedIn)
	s.counter("sessions_moved_out_total", "Sessions that went to another node of the member.", status.MovedOut)
	s.counter("sessions_started_afresh_total", "Clients whose session was on a node that could not be reached.", status.StartedAfresh)
	s.counter("sibling_wills_total", "Wills published for a silent node of the member.", status.WillsPublished)
	s.gauge("sessions_leaving", "Sessions that have moved away, and for which messages are still held or collected.", float64(status.Leaving))
	s.gauge("sessions_elsewhere", "Sessions known to be on the member's other nodes.", float64(status.Elsewhere))
}
