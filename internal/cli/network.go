package cli

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger"
)

func networkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "network", Short: "Create or join a network, and manage its members and nodes",
		Long: "A network is a group of members (companies) whose nodes share one ledger. Its genesis file names the founders.\n" +
			"A CARD is a node's card.json, which 'waybill init' writes. A validator is a node that votes on the ledger's blocks,\n" +
			"and a follower only keeps a copy. A vote among members passes when more than two thirds of them agree.",
	}
	cmd.AddCommand(
		networkCreateCommand(), networkJoinCommand(), networkShowCommand(), networkAdmitCommand(), networkExpelCommand(),
		networkUpgradeCommand(), networkRotateKeyCommand(), networkLinkCommand(), networkUnlinkCommand(),
		nodeChangeCommand("add CARD", "Add a node to your member", addNode),
		nodeChangeCommand("remove NODE", "Remove one of your member's nodes", removeNode),
		nodeChangeCommand("rekey CARD", "Give one of your member's nodes a new key, address or role", rekeyNode),
	)
	return cmd
}

func networkCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "create CARD...", Short: "Print the genesis file of a new network", Args: cobra.MinimumNArgs(1),
		Long:    "Prints the genesis file of a new network. Run it once and give every node the same file,\nbecause each run creates a different network.",
		Example: "  waybill network create acme.json bolt.json cargo.json dock.json > genesis.json",
	}
	jsonFlag(cmd) // It prints JSON either way.
	cmd.RunE = func(cmd *cobra.Command, paths []string) (err error) {
		cards := make([]op.Card, len(paths))
		for i, path := range paths {
			if cards[i], err = readFile(path, op.ParseCard); err != nil {
				return err
			}
		}
		genesis, err := op.NewGenesis(cards, time.Now())
		if err != nil {
			return err
		}
		_, err = cmd.OutOrStdout().Write(genesis.File())
		return err
	}
	return cmd
}

func networkJoinCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "join --genesis FILE", Short: "Make a stopped node part of a network", Args: cobra.NoArgs,
		Long: "Makes a stopped node part of a network. A node that ran alone keeps its sessions, retained messages and audit trail,\n" +
			"and its own ledger moves to archive/. To give it new names or addresses, run 'waybill init' on it first.\n" +
			"With --trust, it starts from a peer's snapshot of the ledger, without the history before that.",
	}
	dir, asJSON := dirFlag(cmd), jsonFlag(cmd)
	path := cmd.Flags().String("genesis", "", "the network's genesis `file`")
	seeds := cmd.Flags().StringSlice("seed", nil, "the mesh `address` of any node of the network, in case those in the genesis file cannot be reached")
	trustText := cmd.Flags().String("trust", "", "start from a snapshot that is verified against this `HEIGHT:HASH`, which 'waybill status' shows on a node that you trust")
	require(cmd, "genesis")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		trust, err := parseTrustFlag(*trustText)
		if err != nil {
			return err
		}
		for _, seed := range *seeds {
			if host, port, _ := net.SplitHostPort(seed); host == "" || port == "" {
				return usagef("--seed %s: write HOST:PORT, such as hub.acme.example:7883", seed)
			}
		}
		genesis, err := readFile(*path, op.ParseGenesis)
		if err != nil {
			return err
		}
		if err := ledger.Join(*dir, genesis, *seeds); err != nil {
			return err
		}
		if err := ledger.SetTrust(*dir, trust); err != nil {
			return err
		}
		start := ""
		if *trustText != "" {
			start = ", and will ask its peers for a snapshot"
		}
		done := fmt.Sprintf("%[1]s now belongs to %[2]s%[3]s. Start it with: waybill serve --dir %[1]s", *dir, genesis.Network, start)
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), op.Result{OK: true, Detail: done})
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), harmless(done))
		return err
	}
	return cmd
}

// nodeChange submits a member's signed change to one of its nodes, and says what was done.
type nodeChange func(ctx context.Context, c *client.Client, key ed25519.PrivateKey, arg string) (done string, err error)

const memberKeyUsage = "sign with the member's key in this `file`, which never leaves this machine"

func nodeChangeCommand(use, short string, change nodeChange) *cobra.Command {
	cmd := &cobra.Command{Use: use + " --member-key FILE", Short: short}
	path := cmd.Flags().String("member-key", "", memberKeyUsage)
	require(cmd, "member-key")
	return remoteFlags(cmd).changeCommand(cmd, func(ctx context.Context, c *client.Client, arg string) (string, error) {
		key, err := readPrivateKey(cmd, *path)
		if err != nil {
			return "", err
		}
		return change(ctx, c, key, arg)
	})
}

func addNode(ctx context.Context, c *client.Client, key ed25519.PrivateKey, path string) (string, error) {
	card, err := readFile(path, op.ParseCard)
	if err == nil {
		err = c.AddNode(ctx, key, card)
	}
	return "Added " + card.Node + ". Run 'waybill network join' on its directory, and then start it.", err
}

func removeNode(ctx context.Context, c *client.Client, key ed25519.PrivateKey, name string) (string, error) {
	return "Removed " + name + ".", c.RemoveNode(ctx, key, name)
}

func rekeyNode(ctx context.Context, c *client.Client, key ed25519.PrivateKey, path string) (string, error) {
	card, err := readFile(path, op.ParseCard)
	if err == nil {
		err = c.RekeyNode(ctx, key, card)
	}
	return "The network has the new card of " + card.Node + ". Restart that node if its key or listeners changed.", err
}

func networkShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show", Short: "List members, nodes and open votes", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	asGenesis := cmd.Flags().Bool("genesis", false, "print the genesis file instead")
	cmd.RunE = remoteFlags(cmd).withClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
		if *asGenesis {
			genesis, err := c.Genesis(cmd.Context())
			if err == nil {
				_, err = cmd.OutOrStdout().Write(genesis.File())
			}
			return err
		}
		network, err := c.Network(cmd.Context())
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), network)
		}
		return printDirectory(cmd.OutOrStdout(), &network.Directory)
	})
	return cmd
}

func printDirectory(w io.Writer, d *op.Directory) error {
	fmt.Fprintf(w, "Network %s: %s\n\n", harmless(d.Network), survival(len(d.Members), d.Survives()))
	table := newTable(w, "MEMBER", "NODE", "ROLE", "MESH", "CONSENSUS", "KEY")
	for _, member := range d.Members {
		nodes := 0
		for _, n := range d.Nodes {
			if n.Member == member.Name {
				table.row(n.Member, n.Name, role(n), n.Mesh, n.Consensus, n.Key)
				nodes++
			}
		}
		if nodes == 0 {
			table.row(member.Name, "", "", "", "", "")
		}
	}
	if err := table.flush(); err != nil {
		return err
	}
	if len(d.Expelled) > 0 {
		fmt.Fprintln(w, "\nExpelled:", harmless(joined(d.Expelled)))
	}
	if len(d.Votes) == 0 {
		return nil
	}
	fmt.Fprintln(w)
	table = newTable(w, "OPEN VOTE", "VOTED", "NEEDS", "EXPIRES")
	for _, vote := range d.Votes {
		table.row(proposal(vote.Vote), joined(vote.Voters), vote.Needed, vote.Expires)
	}
	return table.flush()
}

func role(n op.Node) string {
	switch {
	case n.Power > 0:
		return "validator"
	case n.Follower:
		return "follower"
	}
	return "catching up"
}

func survival(members, survives int) string {
	switch {
	case members == 1:
		return "1 member; the ledger needs four to survive the failure of one"
	case survives == 0:
		return fmt.Sprintf("%d members; the ledger needs four with validators to survive the failure of one", members)
	}
	return fmt.Sprintf("%d members; the ledger survives %d of them failing or lying", members, survives)
}
