package cli

import (
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/node"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show a node's health: its clients, queues, ledger, peers, bridges and webhooks", Args: cobra.NoArgs}
	remote, asJSON := remoteFlags(cmd), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		e, err := remote.connect(cmd)
		if err != nil {
			return err
		}
		var status node.Status
		if err := e.call(cmd.Context(), http.MethodGet, "/v1/status", nil, &status); err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), status)
		}
		t := newTable(cmd.OutOrStdout())
		brokerRows(t, &status)
		replicaRows(t, status.Replicas)
		if status.Standby {
			return t.flush()
		}
		ngsiRows(t, status.NGSI)
		ledgerRows(t, &status.Ledger)
		privateRows(t, &status)
		restoreRows(t, status.Restored)
		peerRows(t, status.Peers)
		outboundRows(t, "bridge", status.Bridges)
		outboundRows(t, "webhook", status.Webhooks)
		return t.flush()
	}
	return cmd
}

func brokerRows(t *table, s *node.Status) {
	t.row("node", s.Member+"/"+s.Node)
	t.row("version", s.Version)
	for _, l := range s.Listeners {
		t.row(l.Kind, l.Address)
	}
	if s.Standby {
		t.row("clients", "none: this replica is a standby")
		return
	}
	t.row("clients", fmt.Sprintf("%d connected, %s, %s", s.Clients, counted(s.Sessions, "session"), counted(s.Subscriptions, "subscription")))
	t.row("messages", fmt.Sprintf("%d queued, %d retained, %d dropped since the start", s.Queued, s.Retained, s.Dropped))
	if s.DiskLow {
		t.row("disk", "free space is below limits.disk_reserve: new messages that must be stored are refused until you free some")
	}
}
