package cli

// The commands that link networks, and what other commands print of links and crossings.

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

func networkLinkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "link GENESIS", Short: "Vote to exchange assets with another network",
		Long: "Votes to exchange assets with the network of a genesis file, or to resume a link that is frozen, expired or unlinked.\n" +
			"That network must link this one too. With --via, this node becomes a relayer, which fetches that network's proofs.\n" +
			"Each network needs at least one relayer.\n" +
			"Get the genesis file and the value of --trust from someone you trust. All members must vote with the same ones.",
		Example: "  waybill network link port-genesis.json --via https://carmaker@port.example:8184 --via-password-file port.secret",
	}
	readVia := viaFlags(cmd)
	trustText := cmd.Flags().String("trust", "", "verify that network from this `HEIGHT:HASH`, which 'waybill status' prints there, instead of from its genesis file")
	cast := voteFlags(cmd)
	return remoteFlags(cmd).changeCommand(cmd, func(ctx context.Context, c *client.Client, path string) (string, error) {
		trust, err := parseTrustFlag(*trustText)
		if err != nil {
			return "", err
		}
		via, err := readVia()
		if err != nil {
			return "", err
		}
		genesis, err := readFile(path, op.ParseGenesis)
		if err != nil {
			return "", err
		}
		proposal, err := receipt.ProposeLink(genesis, trust)
		if err != nil {
			return "", err
		}
		status, err := c.Status(ctx)
		if err != nil {
			return "", err
		}
		if status.Ledger.Network == genesis.Network {
			return "", op.Refuse(op.Invalid, "%s is this node's own network: give the genesis file of the other one", path)
		}
		relays := ""
		if len(via.URLs) > 0 {
			if err := c.SetVia(ctx, genesis.Network, via); err != nil {
				return "", err
			}
			relays = " " + status.Node + " relays its proofs."
		}
		// Not voting again lets a follower become a relayer.
		if slices.ContainsFunc(status.Ledger.Links, func(l op.LinkStatus) bool { return l.Genesis == proposal.Genesis && l.State == op.LinkActive }) {
			return genesis.Network + " is linked." + relays, nil
		}
		return cast(ctx, c, op.Vote{Link: proposal}, "Linked "+genesis.Network+"."+relays)
	})
}

// viaFlags adds --via and its companions. Its function reads their files.
func viaFlags(cmd *cobra.Command) func() (op.Via, error) {
	urls := cmd.Flags().StringArray("via", nil, "the `URL` of one of that network's nodes, with USER@ if it needs a login; repeat it for more")
	passwordPath := cmd.Flags().String("via-password-file", "", "the `file` with that user's password")
	caPath := cmd.Flags().String("via-cacert", "", "trust the certificate authority in this PEM `file` for those URLs")
	return func() (via op.Via, err error) {
		if len(*urls) == 0 && *passwordPath+*caPath != "" {
			return via, usagef("--via-password-file and --via-cacert need --via")
		}
		var password string
		if *passwordPath != "" {
			password, err = textfile.Read(*passwordPath, maxLedgerFile)
		}
		if *caPath != "" && err == nil {
			via.CA, err = textfile.Read(*caPath, maxLedgerFile)
		}
		if err != nil {
			return via, err
		}
		for _, text := range *urls {
			if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
				text = "http://" + text
			}
			u, err := url.Parse(text)
			if err != nil || u.Host == "" || *passwordPath != "" && u.User == nil {
				return via, usagef("--via must be a node's HTTP address, with a user if it has a password: https://USER@port.example:8184")
			}
			if *passwordPath != "" {
				u.User = url.UserPassword(u.User.Username(), strings.TrimRight(password, "\r\n"))
			}
			via.URLs = append(via.URLs, u.String())
		}
		return via, nil
	}
}

func networkUnlinkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "unlink NAME", Short: "Vote to stop exchanging assets with a linked network",
		Long: "Votes to accept no more proofs from a linked network. An asset that is offered to it stays locked until the networks\n" +
			"are linked again, so wait until 'waybill status' shows 0 outgoing for the link.",
	}
	cast := voteFlags(cmd)
	return remoteFlags(cmd).changeCommand(cmd, func(ctx context.Context, c *client.Client, network string) (string, error) {
		return cast(ctx, c, op.Vote{Unlink: network}, "Unlinked "+network+".")
	})
}

func linkCondition(l *op.LinkStatus) string {
	text := fmt.Sprintf("%s: %s", l.Network, l.State)
	switch l.State {
	case op.LinkActive:
		text += fmt.Sprintf(", at its block %d, trusted until %s", l.Height, l.Expires)
	case op.LinkFrozen:
		text += fmt.Sprintf(", because its validators signed conflicting headers at block %d: resume it with 'waybill network link --trust'", l.Conflict)
	case op.LinkLapsed:
		text += fmt.Sprintf(" at %s: resume it with 'waybill network link'", l.Expires)
	}
	text += fmt.Sprintf("; %d outgoing and %d incoming", l.Outgoing, l.Incoming)
	switch {
	case l.Problem != "":
		return text + "; cannot relay " + oneLine(l.Problem)
	case len(l.Via) > 0:
		return text + "; relays via " + joined(l.Via)
	}
	return text + "; this node does not relay"
}

// addCrossingRows shows where an asset came from, and where it is going or has gone.
func addCrossingRows(t *table, a *op.Asset) {
	if from := a.Origin; from != nil {
		t.row("came from", fmt.Sprintf("%s, where it was %s", from.Network, from.Asset))
	}
	if e := a.Export; e != nil {
		t.row("exported to", e.Network+until(e.Expires))
	}
	if a.MovedTo != "" {
		t.row("moved to", a.MovedTo)
	}
}

// receiptWithWay adds to the receipt of an asset that has crossed the proofs of its way, if the other networks answer.
func receiptWithWay(cmd *cobra.Command, c *client.Client, local *receipt.Receipt, version uint64) *receipt.Receipt {
	if a, err := c.Asset(cmd.Context(), local.Asset); err != nil || a.Origin == nil {
		return local
	}
	whole, err := c.WayReceipt(cmd.Context(), local.Asset, version)
	if err != nil {
		warn(cmd, "this receipt leaves out the asset's transfers between networks: "+err.Error())
		return local
	}
	whole.Disclosed = local.Disclosed
	return whole
}

func describeCrossing(c receipt.Crossing) string {
	return fmt.Sprintf("%s left %s at %s, signed by %s, and was offered in %s as %s, signed by %s",
		c.Export.Asset, c.From, c.Export.Event.Time, joined(c.Export.Signers), c.To, c.Import.Asset, joined(c.Import.Signers))
}
