package cli

// This file holds the command that erases a user.

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/client"
)

func forgetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "forget USER", Short: "Erase a user's personal data from all of your member's nodes (GDPR erasure)", Args: cobra.ExactArgs(1),
		Long: "Erases a user's alias, managed login, sessions, queues, wills, retained messages and locations, and removes the name from\n" +
			"the audit trail. This cannot be undone. The command lists what it could not erase, and exits with 1 if a node did not answer.",
	}
	r, asJSON := remoteFlags(cmd), jsonFlag(cmd)
	cmd.RunE = r.withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		report, err := c.Forget(cmd.Context(), args[0])
		switch {
		case err != nil:
		case *asJSON:
			err = printJSON(cmd.OutOrStdout(), report)
		default:
			err = printForgotten(cmd.OutOrStdout(), report)
		}
		if err == nil && !report.Complete {
			return errReported
		}
		return err
	})
	return cmd
}

func printForgotten(w io.Writer, report *client.Forgotten) error {
	t := newTable(w)
	for _, node := range report.Nodes {
		var counts []string
		for _, what := range slices.Sorted(maps.Keys(node.Erased)) {
			if n := node.Erased[what]; n > 0 {
				counts = append(counts, fmt.Sprintf("%s: %d", what, n))
			}
		}
		t.row("erased", node.Node, cmp.Or(joined(counts), "nothing was found"))
	}
	for _, gap := range report.NotReached {
		t.row("not erased", cmp.Or(gap.Node, "in general"), gap.Detail)
	}
	return t.flush()
}
