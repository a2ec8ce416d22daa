package cli

import (
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/tool/setup"
)

func initCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init --member NAME --node NAME --advertise HOST",
		Short: "Create a node's keys, config and card (its public identity)",
		Long: "Creates the keys and the config that the directory lacks, and writes card.json. The card holds the node's names,\n" +
			"public keys and addresses, and is what you send to the other members.\n" +
			"On a node that has run before, the command keeps all data, and updates the names or addresses in the card.",
		Example: "  waybill init --dir hub --member acme --node acme-hub --advertise hub.acme.example\n" +
			"  waybill init --dir dock --member acme --node acme-dock --advertise dock.acme.example --member-key hub/member.key --follower",
		Args: cobra.NoArgs,
	}
	var n setup.Node
	dir, asJSON, flags := dirFlag(cmd), jsonFlag(cmd), cmd.Flags()
	flags.StringVar(&n.Member, "member", "", "the `name` of the organisation that owns the node")
	flags.StringVar(&n.Name, "node", "", "the node's `name`, which no other node of the network has")
	flags.StringVar(&n.Advertise, "advertise", "", "the `host` at which other nodes reach this one; with HOST:PORT, the mesh uses PORT and consensus the next port")
	flags.BoolVar(&n.Follower, "follower", false, "make the node a follower, which keeps a copy of the ledger but does not vote on blocks")
	flags.BoolVar(&n.NewKey, "new-key", false, "replace the node's key; announce the new one with 'waybill network rekey'")
	memberKey := flags.String("member-key", "", "the member's key `file`, if this is not its first node")
	require(cmd, "member", "node", "advertise")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if n.Dir = *dir; *memberKey != "" {
			if n.MemberKey, err = readPrivateKey(cmd, *memberKey); err != nil {
				return err
			}
		}
		made, err := setup.Init(n)
		if err != nil {
			return err
		}
		if made.Listen != "" {
			fmt.Fprintf(cmd.ErrOrStderr(), "%s was left as it is, and does not listen where the card says. Unless a proxy or NAT forwards those addresses, set:\n%s",
				harmless(filepath.Join(n.Dir, config.FileName)), made.Listen)
		}
		if made.Renamed {
			fmt.Fprintln(cmd.ErrOrStderr(), "Its present network knows this node by other names. Run 'waybill network join' before you start it again, or its ops will not commit.")
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), made.Card)
		}
		printNextSteps(cmd.OutOrStdout(), n, made)
		return nil
	}
	return cmd
}

func printNextSteps(w io.Writer, n setup.Node, made setup.Made) {
	dir := harmless(n.Dir)
	card := filepath.Join(dir, ledger.CardFile)
	fmt.Fprintf(w, "Wrote %s: node %s of member %s, mesh at %s, consensus at %s.\n",
		card, n.Name, n.Member, harmless(made.Card.Mesh), harmless(made.Card.Consensus))
	if made.NewMemberKey {
		fmt.Fprintf(w, "%s is the key that authorises changes to this member's nodes. No node needs it to run, so keep it offline.\n",
			filepath.Join(dir, ledger.MemberKeyFile))
	}
	fmt.Fprintf(w, `
Next, do one of these:
  To found a network, collect the other founders' cards and run:
    waybill network create %[1]s OTHER_CARDS... > genesis.json
  To become a member of an existing network, send the card to its members, who each run:
    waybill network admit card.json
  To add this node to a member that is in a network already:
    waybill network add %[1]s --member-key FILE
  To change the key, address or role of a node that is in a network already:
    waybill network rekey %[1]s --member-key FILE
Except in the last case, then join with the network's genesis file:
  waybill network join --dir %[2]s --genesis genesis.json
`, card, dir)
}
