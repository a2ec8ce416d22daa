package cli

// This file publishes one message through the node's HTTP API.

import (
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/mqtt/packet"
)

// published is what pub prints with --json.
type published struct {
	Topic string `json:"topic"`
	Bytes int    `json:"bytes"`
}

func pubCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "pub TOPIC [PAYLOAD]",
		Short:   "Publish a message",
		Long:    "Publishes a message, and exits once the node has acknowledged it. Without PAYLOAD, the payload is read from standard input.",
		Example: "  waybill pub dock/1/door open --retain\n  waybill pub dock/1/photo < photo.jpg\n  waybill pub dock/1/door '' --retain   # clears the retained value",
		Args:    cobra.RangeArgs(1, 2),
	}
	remote, asJSON, qos := remoteFlags(cmd), jsonFlag(cmd), qosFlag(cmd)
	retain := cmd.Flags().BoolP("retain", "r", false, "retain the message, so that later subscribers also receive it")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkQoS(*qos); err != nil {
			return err
		}
		e, err := remote.connect(cmd)
		if err != nil {
			return err
		}
		var payload []byte
		if len(args) == 2 {
			payload = []byte(args[1])
		} else if payload, err = io.ReadAll(io.LimitReader(cmd.InOrStdin(), packet.MaxSize+1)); err != nil {
			return fmt.Errorf("cannot read the payload from standard input: %w", err)
		}
		query := url.Values{"topic": {args[0]}, "qos": {fmt.Sprint(*qos)}, "retain": {fmt.Sprint(*retain)}}
		if err := e.call(cmd.Context(), http.MethodPost, "/v1/publish?"+query.Encode(), rawBody(payload), nil); err != nil || !*asJSON {
			return err
		}
		return printJSON(cmd.OutOrStdout(), published{args[0], len(payload)})
	}
	return cmd
}

func qosFlag(cmd *cobra.Command) *uint8 {
	return cmd.Flags().Uint8P("qos", "q", 1, "the QoS `level`: 0, 1 or 2")
}

func checkQoS(qos uint8) error {
	if qos > 2 {
		return usagef("--qos must be 0, 1 or 2")
	}
	return nil
}
