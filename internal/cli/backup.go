package cli

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/waybill-broker/waybill/internal/tool/backup"
)

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Back up a running node, without its keys",
		Long: "Saves a running node's sessions, queues, retained messages, feeds, ledger, audit trail and config. It needs an admin.\n" +
			"FILE appears only when it is complete, and can replace only an earlier backup. Use - for standard output.\n\n" +
			"The backup contains no key files, password files or certificates. Keep a copy of node.key, because a restore needs it.",
		Example: "  waybill backup --user admin /backups/hub.waybill",
		Args:    cobra.ExactArgs(1),
	}
	remote, asJSON := remoteFlags(cmd), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		path, report := args[0], cmd.OutOrStdout()
		if out, ok := report.(*os.File); ok && path == "-" && term.IsTerminal(int(out.Fd())) {
			return usagef("a backup is binary: name a file, or redirect standard output")
		}
		e, err := remote.connect(cmd)
		if err != nil {
			return err
		}
		source := func() (io.ReadCloser, error) { return e.open(cmd.Context(), http.MethodPost, "/v1/backup", nil) }
		var saved backup.Summary
		if path == "-" {
			path, report = "standard output", cmd.ErrOrStderr()
			saved, err = backup.Copy(cmd.OutOrStdout(), source)
		} else {
			saved, err = backup.Save(path, source)
		}
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(report, saved)
		}
		_, err = fmt.Fprintf(report, "Wrote %s to %s: %s.\nIt holds no keys. A restore needs the node's node.key, so keep a copy of that too.\n",
			humanize.IBytes(uint64(saved.Bytes)), harmless(path), describeBackup(saved))
		return err
	}
	return cmd
}

func describeBackup(s backup.Summary) string {
	return harmless(fmt.Sprintf("%s/%s as of %s, with %d events up to block %d", s.Member, s.Node, s.Taken.Format(time.RFC3339), s.Seq, s.Height))
}
