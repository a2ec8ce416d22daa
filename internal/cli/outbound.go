package cli

import (
	"fmt"

	"github.com/waybill-broker/waybill/internal/protocol/outbound"
)

// outboundRows shows the bridges or the webhooks in a node's status.
func outboundRows(t *table, kind string, links []outbound.Status) {
	for _, l := range links {
		state := "connected"
		if !l.Connected {
			state = "not connected"
		}
		text := fmt.Sprintf("%s %s to %s: %d sent, ", l.Name, state, l.URL, l.Sent)
		if kind == "bridge" {
			text += fmt.Sprintf("%d received, ", l.Received)
		}
		text += fmt.Sprint("backlog ", l.Backlog)
		if l.Dropped > 0 {
			text += fmt.Sprintf(", %d dropped, the last on %s", l.Dropped, l.LastDrop)
		}
		if l.Problem != "" {
			text += " (" + l.Problem + ")"
		}
		t.row(kind, text)
	}
}
