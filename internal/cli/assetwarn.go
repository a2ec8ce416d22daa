package cli

// This file warns of names that are valid, and are probably slips.

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
)

// warnOfNames holds a type and addressees, any of which may be empty, against the network. A command that goes on to
// talk to the node can ignore the error, because it will meet the same one.
func warnOfNames(ctx context.Context, cmd *cobra.Command, c *client.Client, assetType string, addressees ...op.Addressee) error {
	var members []string
	for _, addressee := range addressees {
		if member, _, _ := addressee.Parts(); member != "" && !slices.Contains(members, member) {
			members = append(members, member)
		}
	}
	if assetType == "" && len(members) == 0 {
		return nil
	}
	network, err := c.Network(ctx)
	if err != nil {
		return err
	}
	var known []string
	for _, member := range network.Members {
		known = append(known, member.Name)
	}
	for _, member := range members {
		if !slices.Contains(known, member) {
			warn(cmd, fmt.Sprintf("the network has no member %q; its members are %s", member, joined(known)))
		}
	}
	for _, m := range network.Models {
		if m.Type != assetType && strings.EqualFold(m.Type, assetType) {
			warn(cmd, fmt.Sprintf("the type %q differs only in letter case from %q, whose model does not apply to it", assetType, m.Type))
		}
	}
	return nil
}
