package cli

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/tool/backup"
)

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE --dir DIR --keys-from OLD_DIR",
		Short: "Restore a node from a backup and its keys",
		Long: "Checks the whole backup, and then writes the node's directory. The node must be stopped.\n\n" +
			"The keys come from OLD_DIR. So do the record of the node's votes, its config and the files named there, if it has them.\n" +
			"OLD_DIR may be DIR itself, whose data is then moved aside. The node signs no vote until it has caught up with its peers.",
		Example: "  waybill restore hub.waybill --dir hub --keys-from hub.broken\n" +
			"  waybill restore lone.waybill --dir waybill-data --keys-from waybill-data --accept-history-loss",
		Args: cobra.ExactArgs(1),
	}
	var opt backup.Options
	dir, asJSON := dirFlag(cmd), jsonFlag(cmd)
	cmd.Flags().StringVar(&opt.KeysFrom, "keys-from", "", "the node's old `directory`, or one that holds its node.key")
	cmd.Flags().BoolVar(&opt.AcceptHistoryLoss, "accept-history-loss", false, "restore a network's only validator, although the ledger then loses all events after the backup")
	require(cmd, "keys-from")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if opt.File, opt.Dir = args[0], *dir; opt.Dir == "" || opt.KeysFrom == "" {
			return usagef("--dir and --keys-from must each name a directory")
		}
		show, remove := progressBar(cmd)
		opt.Progress = show
		done, err := backup.Restore(cmd.Context(), opt)
		remove()
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), done)
		}
		printRestored(cmd.OutOrStdout(), &done, harmless(opt.KeysFrom))
		for _, warning := range done.Warnings {
			printLines(cmd.ErrOrStderr(), "", warning)
		}
		return nil
	}
	return cmd
}

func printRestored(w io.Writer, r *backup.Restored, old string) {
	fmt.Fprintf(w, "Restored %s.\n", describeBackup(r.Summary))
	if len(r.Copied) > 0 {
		fmt.Fprintf(w, "Copied from %s: %s.\n", old, harmless(strings.Join(r.Copied, ", ")))
	}
	if r.SetAside != "" {
		fmt.Fprintf(w, "The data that it replaces is in %s. Delete that when you no longer need it.\n", harmless(r.SetAside))
	}
	switch {
	case r.HistoryLost:
		fmt.Fprintln(w, "Its ledger continues from the backup.")
	case r.SignedHeight > 0:
		fmt.Fprintf(w, "Its key last signed at block %d. It signs nothing more until it has caught up with its peers.\n", r.SignedHeight)
	default:
		fmt.Fprintln(w, "No record of its votes was found. It signs nothing until it has caught up with its peers.")
	}
	fmt.Fprintf(w, "Never run another directory with this key again. Next:\n  waybill serve --dir %s\n", harmless(r.Dir))
}

// restoreRows is the last restore's part of the command status.
func restoreRows(t *table, s *node.RestoreStatus) {
	if s == nil {
		return
	}
	t.row("restored", fmt.Sprintf("at %s, from a backup of %s: what this node received between those times may be missing",
		s.At.Format(time.RFC3339), s.Taken.Format(time.RFC3339)))
	if s.Holding {
		t.row("votes", "none until it has caught up with its peers")
	}
}
