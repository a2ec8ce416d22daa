package cli

import (
	"fmt"
	"time"

	"github.com/waybill-broker/waybill/internal/mesh"
)

func peerRows(t *table, peers []mesh.PeerStatus) {
	for _, p := range peers {
		state := "connected over " + p.Transport
		if !p.Connected {
			state = "not connected"
		}
		text := fmt.Sprintf("%s/%s %s: %d sent, %d received, backlog %d", p.Member, p.Node, state, p.MessagesSent, p.MessagesReceived, p.Backlog)
		if p.Backlog > 0 {
			text += fmt.Sprint(", lag ", time.Duration(p.LagSeconds*float64(time.Second)).Round(time.Millisecond))
		}
		if p.MessagesDropped+p.MessagesMissed > 0 {
			text += fmt.Sprintf(", %d dropped, %d missed", p.MessagesDropped, p.MessagesMissed)
		}
		if p.Version != "" {
			text += ", version " + p.Version
		}
		if p.Problem != "" {
			text += " (" + p.Problem + ")"
		}
		t.row("peer", text)
	}
}
