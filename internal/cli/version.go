package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/node"
)

func versionLine() string {
	return fmt.Sprintf("waybill %s (%s, %s/%s)", node.Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print this binary's version", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), struct {
				Version  string `json:"version"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{node.Version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH})
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), versionLine())
		return err
	}
	return cmd
}
