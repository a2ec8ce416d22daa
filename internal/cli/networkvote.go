package cli

// The commands by which a member votes.

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
)

func networkAdmitCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "admit CARD", Short: "Vote to admit a new member, with its first node"}
	cast := voteFlags(cmd)
	return remoteFlags(cmd).changeCommand(cmd, func(ctx context.Context, c *client.Client, path string) (string, error) {
		card, err := readFile(path, op.ParseCard)
		if err != nil {
			return "", err
		}
		return cast(ctx, c, op.Vote{Admit: &card}, "Admitted "+card.Member+". Its node votes on blocks once it has joined and caught up.")
	})
}

func networkExpelCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "expel MEMBER", Short: "Vote to expel a member"}
	cast := voteFlags(cmd)
	return remoteFlags(cmd).changeCommand(cmd, func(ctx context.Context, c *client.Client, member string) (string, error) {
		return cast(ctx, c, op.Vote{Expel: member}, "Expelled "+member+".")
	})
}

// voteFlags adds --member-key. Its function casts a vote and returns carried, unless the proposal is still open afterwards.
func voteFlags(cmd *cobra.Command) func(ctx context.Context, c *client.Client, vote op.Vote, carried string) (string, error) {
	keyPath := cmd.Flags().String("member-key", "", "to vote through a follower, "+memberKeyUsage)
	send := func(ctx context.Context, c *client.Client, vote op.Vote) error {
		if *keyPath == "" {
			return c.Vote(ctx, vote)
		}
		key, err := readPrivateKey(cmd, *keyPath)
		if err != nil {
			return err
		}
		return c.VoteSigned(ctx, key, vote)
	}
	return func(ctx context.Context, c *client.Client, vote op.Vote, carried string) (string, error) {
		if err := send(ctx, c, vote); err != nil {
			return "", err
		}
		network, err := c.Network(ctx)
		if err != nil {
			return "", fmt.Errorf("the vote was cast, but its count cannot be read: %w", err)
		}
		for _, open := range network.Votes {
			if proposal(open.Vote) == proposal(vote) {
				return fmt.Sprintf("Voted to %s. It has %d of the %d votes that it needs.", proposal(vote), len(open.Voters), open.Needed), nil
			}
		}
		return carried, nil
	}
}

// proposal names the key too, since two cards may claim the same names.
func proposal(v op.Vote) string {
	switch {
	case v.Link != nil:
		return fmt.Sprintf("link %s (genesis file %.8s, trusting %d:%.8s)", v.Link.Network, v.Link.Genesis, v.Link.Height, v.Link.Trust)
	case v.Unlink != "":
		return "unlink " + v.Unlink
	case v.Admit == nil:
		return "expel " + v.Expel
	}
	return fmt.Sprintf("admit %s with node %s (key %.8s)", v.Admit.Member, v.Admit.Node, v.Admit.Key)
}

func networkUpgradeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "upgrade", Short: "Vote to upgrade the ledger to the newest rules that the node supports", Args: cobra.NoArgs,
		Long: "Votes to upgrade the ledger to the newest version of its rules that the node supports. First replace the binary on all of\n" +
			"your member's nodes, and set --url to a validator. The vote cannot be withdrawn.\n\n" +
			"The rules take effect once more than two thirds of the members have voted. A node that does not support them\n" +
			"keeps serving MQTT, but its ledger pauses until its binary is replaced.",
	}
	return remoteFlags(cmd).changeCommand(cmd, func(ctx context.Context, c *client.Client, _ string) (string, error) {
		status, err := c.Status(ctx)
		if err != nil {
			return "", err
		}
		newest := status.Ledger.NewestRules
		if newest == 0 {
			return "", op.Refuse(op.Invalid, "%s runs a release that has only rules 1: replace its binary and restart it first", status.Node)
		}
		if newest == status.Ledger.Rules {
			return fmt.Sprintf("Rules %d are in force, and %s has no newer ones.", newest, status.Node), nil
		}
		if err := c.Vote(ctx, op.Vote{Rules: newest}); err != nil {
			return "", err
		}
		if status, err = c.Status(ctx); err != nil {
			return "", fmt.Errorf("the vote was cast, but its count cannot be read: %w", err)
		}
		return fmt.Sprintf("Voted for rules %d. In force: rules %s.", newest, rulesCondition(&status.Ledger)), nil
	})
}

// rulesCondition names the rules in force, and says what the next are waiting for.
func rulesCondition(s *op.LedgerStatus) string {
	text, u := fmt.Sprint(max(1, s.Rules)), s.Upgrade // The first release does not name its rules.
	if s.RulesSince > 1 {
		text += fmt.Sprintf(", from block %d", s.RulesSince)
	}
	if u == nil {
		return text
	}
	if u.Needed == 0 {
		text += fmt.Sprintf("; rules %d follow once all validators can run them", u.Rules)
	} else {
		text += fmt.Sprintf("; rules %d have %d of the %d votes that they need", u.Rules, len(u.Voted), u.Needed)
	}
	if len(u.NotVoted) > 0 {
		text += "; not voted: " + joined(u.NotVoted)
	}
	if len(u.NotReady) > 0 {
		text += "; not known to run them: " + joined(u.NotReady)
	}
	return text
}
