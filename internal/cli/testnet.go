package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/tool/setup"
)

func testnetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "testnet --dir DIR --nodes N",
		Short: "Create a test network whose nodes all run on this machine",
		Long: "Creates the node directories DIR/n1 to DIR/nN, and DIR/genesis.json. The nodes listen on loopback, and share every topic and feed.\n" +
			"With --replicas R, node n1 has the directories n1 and n1.2 to n1.R, and so on. Start each with 'waybill serve'.",
		Example: "  waybill testnet --dir net --nodes 4\n  for n in net/n?; do waybill serve --dir $n & done",
		Args:    cobra.NoArgs,
	}
	var t setup.Testnet
	cmd.Flags().StringVar(&t.Dir, "dir", "", "the `directory` in which to create the network")
	cmd.Flags().IntVar(&t.Nodes, "nodes", 0, "the `number` of nodes")
	cmd.Flags().IntVar(&t.Members, "members", 0, "the `number` of members, to which the nodes are assigned in turn (default: one for each node)")
	cmd.Flags().IntVar(&t.Replicas, "replicas", 1, "the `number` of replicas of each node")
	cmd.Flags().IntVar(&t.BasePort, "base-port", setup.DefaultBasePort,
		"the k-th directory listens on this `port`+10k for MQTT, and on the next four for HTTP, mesh, consensus and replication")
	require(cmd, "dir", "nodes")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := t.Check(); err != nil {
			return usageError{err}
		}
		nodes, err := t.Write()
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), nodes)
		}
		table := newTable(cmd.OutOrStdout(), "NODE", "MEMBER", "MQTT", "HTTP", "START WITH")
		for _, n := range nodes {
			table.row(n.Node, n.Member, n.MQTT, fmt.Sprint("http://", n.HTTP), "waybill serve --dir "+n.Dir)
		}
		return table.flush()
	}
	return cmd
}
