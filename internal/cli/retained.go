package cli

// This file holds the commands that list and delete retained messages.

import (
	"fmt"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/web/adminapi"
)

func retainedCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "retained", Short: "List and delete retained messages"}
	r := remoteFlags(cmd)
	filterQuery := func(args []string) url.Values { return url.Values{"topic": args} }
	remove := &cobra.Command{
		Use: "delete FILTER", Short: "Delete the retained messages that match a filter", Args: cobra.ExactArgs(1),
		Long:    "Deletes the retained messages that match a filter. Subscribers and other nodes get an empty retained message for each.",
		Example: "  waybill retained delete 'dock/7/#'",
	}
	cmd.AddCommand(
		listing[adminapi.Retained]{
			path: "/v1/retained", query: filterQuery, headings: []string{"TOPIC", "QOS", "BYTES", "ORIGIN", "PAYLOAD"},
			cells: func(m adminapi.Retained) []any {
				return []any{m.Topic, m.QoS, m.Size, m.Origin, previewOf(m)}
			},
		}.command(r, &cobra.Command{Use: "list [FILTER]", Short: "List all retained messages, or those that match a filter", Args: cobra.MaximumNArgs(1)}),
		adminAction(r, remove, func(cmd *cobra.Command, e *endpoint, args []string) (deleted adminapi.Deleted, sentence string, err error) {
			err = e.call(cmd.Context(), http.MethodDelete, "/v1/retained?"+filterQuery(args).Encode(), nil, &deleted)
			return deleted, "Deleted " + counted(deleted.Deleted, "retained message") + ".", err
		}),
	)
	return cmd
}

// previewOf is the start of a payload, if that is text.
func previewOf(m adminapi.Retained) string {
	if len(m.PayloadBase64) > 0 {
		return "(binary)"
	}
	return fmt.Sprintf("%.60s", m.Payload)
}
