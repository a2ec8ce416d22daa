package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/tool/setup"
)

func testnetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "testnet --dir D --nodes N",
		Short: "Write a network of validators that run on this machine",
		Long: "Writes D/n1 to D/nN and D/genesis.json. The nodes listen on loopback, and share every topic and feed.\n" +
			"With --replicas R, node n1 has the directories n1 and n1.2 to n1.R, and so on. Start each with serve.",
		Example: "  waybill testnet --dir net --nodes 4\n  for n in net/n?; do waybill serve --dir $n & done",
		Args:    cobra.NoArgs,
	}
	var t setup.Testnet
	cmd.Flags().StringVar(&t.Dir, "dir", "", "the `directory` to write")
	cmd.Flags().IntVar(&t.Nodes, "nodes", 0, "how many nodes")
	cmd.Flags().IntVar(&t.Members, "members", 0, "how many members share them (default one for each node)")
	cmd.Flags().IntVar(&t.Replicas, "replicas", 1, "how many replicas each node has")
	cmd.Flags().IntVar(&t.BasePort, "base-port", setup.DefaultBasePort,
		"the k-th directory listens on this `port`+10k for MQTT, then HTTP, mesh, consensus and replication")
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
