package cli

import (
	"net/http"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/node"
)

func reloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "reload", Short: "Have a node read its config and files again", Args: cobra.NoArgs,
		Long: "Have a node read its config and files again, as SIGHUP does. If any is bad, nothing changes, and the errors are printed.",
	}
	return adminAction(remoteFlags(cmd), cmd, func(cmd *cobra.Command, e *endpoint, _ []string) (reloaded node.Reloaded, sentence string, err error) {
		err = e.call(cmd.Context(), http.MethodPost, "/v1/reload", nil, &reloaded)
		if len(reloaded.RestartNeeded) > 0 {
			warn(cmd, "these settings have changed, and take effect only after a restart: "+joined(reloaded.RestartNeeded))
		}
		return reloaded, "Reloaded.", err
	})
}
