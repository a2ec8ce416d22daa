package cli

// This file holds the command that submits several ops at once.

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/client/op"
)

func (r *remote) assetBatchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "batch OPS", Short: "Submit several operations in order, separately or as one transaction", Args: cobra.ExactArgs(1),
		Long: "Submits several operations (ops) in order, and exits with 1 unless all of them take effect.\n" +
			"OPS is a JSON array, @FILE, or - for standard input.\n" +
			"Each item is an op's body with the additional fields op and asset, or a signed op as a string.",
		Example: `  waybill asset batch --atomic '[{"op":"create","asset":"p1"},{"op":"pack","asset":"p1","assets":["c1","c2"]}]'`,
	}
	atomic := cmd.Flags().Bool("atomic", false, "apply all of the operations, or none if one is refused")
	asJSON, wait := jsonFlag(cmd), waitFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ops, err := readArgument(cmd, args[0])
		if err != nil {
			return err
		}
		node, err := r.connect(cmd)
		if err != nil {
			return err
		}
		query := url.Values{"atomic": {strconv.FormatBool(*atomic)}, "wait": {wait.timeout.String()}}
		var results []op.Result
		if err := node.call(cmd.Context(), http.MethodPost, "/v1/ops?"+query.Encode(), rawBody(ops), &results); err != nil {
			return err
		}
		if *asJSON {
			err = printJSON(cmd.OutOrStdout(), results)
		} else {
			printResults(cmd, results)
		}
		if err != nil {
			return err
		}
		return firstFailure(results)
	}
	return cmd
}

func printResults(cmd *cobra.Command, results []op.Result) {
	for i, result := range results {
		text := "it took effect"
		switch {
		case result.Code == op.Waiting:
			text = "it is stored on the node and waits to commit, with op_id " + result.OpID
		case !result.OK:
			text = result.Err().Error()
		case result.Event != nil:
			text = describeCommit(result.Event)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "op %d: %s\n", i+1, harmless(text))
	}
}

// firstFailure is the first result that is neither a success nor merely the consequence of another.
func firstFailure(results []op.Result) error {
	i := slices.IndexFunc(results, func(r op.Result) bool { return !r.OK && r.Code != op.Aborted })
	if i < 0 {
		return nil
	}
	return fmt.Errorf("op %d: %w", i+1, results[i].Err())
}
