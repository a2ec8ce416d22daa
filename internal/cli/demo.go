package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/tool/demo"
	"github.com/waybill-broker/waybill/internal/tool/setup"
)

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a demo in which four companies build cars on one network",
		Long: "Starts the nodes of four companies in a temporary directory, and passes orders for electric cars through their factory.\n\n" +
			"It prints the console's address, and runs until Ctrl-C or until --orders are done. Then it cleans up.",
		Example: "  waybill demo --orders 3",
		Args:    cobra.NoArgs,
	}
	var opt demo.Options
	cmd.Flags().IntVar(&opt.Orders, "orders", 0, "stop after this `number` of car orders (default: run until Ctrl-C)")
	cmd.Flags().IntVar(&opt.BasePort, "base-port", setup.DefaultBasePort, "node i listens on four ports, starting at this `port` + 10i")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("orders") && opt.Orders < 1 {
			return usagef("--orders must be 1 or more; leave it out to run until Ctrl-C")
		}
		if err := (setup.Testnet{Nodes: demo.Nodes, BasePort: opt.BasePort}).Check(); err != nil {
			return usagef("%v", err)
		}
		if opt.Narration = cmd.OutOrStdout(); *asJSON {
			opt.Narration = cmd.ErrOrStderr()
		}
		summary, err := demo.Run(cmd.Context(), opt)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), summary)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Orders completed: %d. The nodes have stopped, and their files are removed.\n", summary.Completed)
		return err
	}
	return cmd
}
