package cli

// This file holds the command that replaces a member's key.

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

func networkRotateKeyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rotate-key --member-key FILE", Short: "Replace your member's key", Args: cobra.NoArgs,
		Long: "Replaces your member's key. The command writes a new key to FILE.new, registers it in the ledger, and then renames it to FILE.\n" +
			"If it is interrupted, keep both files and run it again.",
	}
	path := cmd.Flags().String("member-key", "", memberKeyUsage)
	require(cmd, "member-key")
	return remoteFlags(cmd).changeCommand(cmd, func(ctx context.Context, c *client.Client, _ string) (string, error) {
		oldKey, err := readPrivateKey(cmd, *path)
		if err != nil {
			return "", err
		}
		file, err := filepath.EvalSymlinks(*path)
		if err != nil {
			return "", err
		}
		newKey, err := ledger.EnsureKey(file + ".new")
		if err != nil {
			return "", err
		}
		err = c.RotateMemberKey(ctx, oldKey, newKey)
		if client.Code(err) != "" {
			// An earlier run may have sent the same key, and not have lived to see it taken.
			isNew := func(m op.Member) bool { return m.Key == op.PublicKeyOf(newKey) }
			if network, readErr := c.Network(ctx); readErr == nil && slices.ContainsFunc(network.Members, isNew) {
				err = nil
			}
		}
		if err != nil {
			return "", fmt.Errorf("%w; the next run uses the new key in %s.new again", err, file)
		}
		done := fmt.Sprintf("%s holds the member's new key, %s. Replace every copy of the old one, which is no longer accepted.", *path, op.PublicKeyOf(newKey))
		return done, durable.Rename(file+".new", file)
	})
}
