package cli

// This file holds the commands that list and manage a node's clients.

import (
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/node"
)

func clientCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "client", Short: "List and disconnect clients, and clear their sessions"}
	r := remoteFlags(cmd)
	list := &cobra.Command{Use: "list", Short: "List the sessions, connected or not", Args: cobra.NoArgs}
	purge := &cobra.Command{Use: "purge CLIENT_ID", Short: "Empty a session's queue, and keep its subscriptions", Args: cobra.ExactArgs(1)}
	cmd.AddCommand(
		listing[node.Client]{
			path: "/v1/clients", query: prefixQuery(list, "list only the client ids that start with this `text`"),
			headings: []string{"CLIENT", "USER", "CONNECTION", "SUBSCRIPTIONS", "QUEUED"},
			cells:    func(c node.Client) []any { return []any{c.ID, c.User, connectionOf(c), c.SubscriptionCount, c.Queued} },
		}.command(r, list),
		namedAction(r, "kick CLIENT_ID", "Disconnect a client, and keep its session", http.MethodPost, "/v1/clients/%s/kick", "Disconnected %s."),
		adminAction(r, purge, func(cmd *cobra.Command, e *endpoint, args []string) (purged node.Purged, sentence string, err error) {
			err = e.call(cmd.Context(), http.MethodPost, "/v1/clients/"+pathSegment(args[0])+"/purge", nil, &purged)
			return purged, fmt.Sprintf("Discarded %s for %s.", counted(purged.Discarded, "message"), args[0]), err
		}),
		namedAction(r, "end CLIENT_ID", "Disconnect a client, and discard its session", http.MethodDelete, "/v1/clients/%s", "Ended the session of %s."),
	)
	return cmd
}

func connectionOf(c node.Client) string {
	if c.Connected && c.Remote == "" {
		return c.Protocol
	}
	if c.Connected {
		return c.Listener + " from " + c.Remote
	}
	return "disconnected since " + c.Left.UTC().Format(time.RFC3339)
}
