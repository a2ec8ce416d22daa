package cli

// This file holds the command that has a node read its config again.

import (
	"net/http"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/node"
)

func reloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "reload", Short: "Reload a node's config, passwords and certificates without a restart", Args: cobra.NoArgs,
		Long: "Makes a node read its config and the files that it names again, as SIGHUP does. If any of them is invalid, nothing changes,\n" +
			"and the errors are printed. The command also names the changed settings that need a restart.",
	}
	return adminAction(remoteFlags(cmd), cmd, func(cmd *cobra.Command, e *endpoint, _ []string) (reloaded node.Reloaded, sentence string, err error) {
		err = e.call(cmd.Context(), http.MethodPost, "/v1/reload", nil, &reloaded)
		if len(reloaded.RestartNeeded) > 0 {
			warn(cmd, "these settings have changed, and take effect only after a restart: "+joined(reloaded.RestartNeeded))
		}
		return reloaded, "Reloaded.", err
	})
}
