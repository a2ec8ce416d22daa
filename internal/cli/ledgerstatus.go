package cli

import (
	"fmt"

	"github.com/waybill-broker/waybill/client/op"
)

// ledgerRows is the ledger's part of the command status.
func ledgerRows(t *table, s *op.LedgerStatus) {
	t.row("network", s.Network+": "+survival(s.Members, s.Survives))
	t.row("ledger", fmt.Sprintf("%s; block %d, %s, hash %.16s", ledgerCondition(s), s.Height, counted(s.Seq, "event"), s.AppHash))
	t.row("rules", rulesCondition(s))
	if s.PrunedTo > 0 {
		t.row("history", fmt.Sprintf("this node has only the events after event %d", s.PrunedTo))
	}
	switch {
	case s.KeyDiffers:
		t.row("role", "the network lists this node with another key: if you have rekeyed it, restart it; "+
			"if it already runs with its new key, run 'waybill network rekey'")
	case !s.Listed:
		t.row("role", "not listed in the network, as far as this node has caught up: it must be admitted, added or rekeyed; see 'waybill network --help'")
	case s.Validator:
		t.row("role", "validator")
	default:
		t.row("role", "follower")
	}
	if s.Trust != "" {
		t.row("for --trust", s.Trust)
	}
	if s.Clock != "" && s.Clock != s.Stalled {
		t.row("clock", s.Clock)
	}
	if s.Waiting > 0 {
		t.row("ops", fmt.Sprintf("%d on this node's disk, waiting to commit", s.Waiting))
	}
	for i := range s.Links {
		t.row("link", linkCondition(&s.Links[i]))
	}
	for _, peer := range s.Incompatible {
		t.row("incompatible", peer.Node+": "+peer.Reason)
	}
	for _, e := range s.Evidence {
		t.row("evidence", fmt.Sprintf("%s/%s signed two different votes for block %d, at %s: rekey that node, or expel its member",
			e.Member, e.Node, e.Height, e.Time))
	}
}

func ledgerCondition(s *op.LedgerStatus) string {
	switch {
	case s.Failure != "":
		return "stopped on this node: " + oneLine(s.Failure)
	case s.Stalled != "":
		return "stalled: " + s.Stalled
	case s.CatchingUp:
		return fmt.Sprintf("catching up, with %s reachable", counted(s.Peers, "peer"))
	case !s.Quorum:
		return fmt.Sprintf("no quorum, with %s reachable, so ops wait", counted(s.Peers, "peer"))
	}
	return "has a quorum"
}
