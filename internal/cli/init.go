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
		Use:   "init --member M --node N --advertise HOST",
		Short: "Make a node's keys, config and card",
		Long: "Makes what the directory lacks of keys and config, and writes card.json, which is all that others need to know\n" +
			"of the node. On a node that has run before, it keeps all data and gives the card new names or addresses.",
		Example: "  waybill init --dir hub --member acme --node acme-hub --advertise hub.acme.example\n" +
			"  waybill init --dir dock --member acme --node acme-dock --advertise dock.acme.example --member-key hub/member.key --follower",
		Args: cobra.NoArgs,
	}
	var n setup.Node
	dir, asJSON, flags := dirFlag(cmd), jsonFlag(cmd), cmd.Flags()
	flags.StringVar(&n.Member, "member", "", "the `name` of the organisation that owns the node")
	flags.StringVar(&n.Name, "node", "", "the node's `name`, which no other node of the network has")
	flags.StringVar(&n.Advertise, "advertise", "", "the `host` at which other nodes reach it; HOST:PORT puts mesh on PORT and consensus on the next")
	flags.BoolVar(&n.Follower, "follower", false, "the node keeps the ledger but never votes")
	flags.BoolVar(&n.NewKey, "new-key", false, "replace the node's key, for 'network rekey'")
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
			fmt.Fprintf(cmd.ErrOrStderr(), "%s was left as it is, and does not listen where the card says. Unless a proxy or NAT joins the two, set:\n%s",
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
		fmt.Fprintf(w, "%s adds, removes and rekeys this member's nodes. No node needs it to run: keep it offline.\n",
			filepath.Join(dir, ledger.MemberKeyFile))
	}
	fmt.Fprintf(w, `
Next, one of:
  found a network          waybill network create %[1]s OTHER_CARDS... > genesis.json
  join as a new member     waybill network admit %[1]s      (each member runs it)
  add to your member       waybill network add %[1]s --member-key FILE
  change a listed node     waybill network rekey %[1]s --member-key FILE
Then, unless it is in that network already:
  waybill network join --dir %[2]s --genesis genesis.json
`, card, dir)
}
