package cli

// This file holds the commands that read assets.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/web/call"
	"github.com/waybill-broker/waybill/internal/web/csvlist"
)

func (r *remote) assetGetCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "get ID", Short: "Show an asset's current or past state", SuggestFor: []string{"show"}, Args: cobra.ExactArgs(1)}
	asJSON := jsonFlag(cmd)
	version := cmd.Flags().Uint64("version", 0, "show the asset as it was at this `version`")
	atText := cmd.Flags().String("at", "", "show the asset as it was at this `time`: "+timeForms)
	cmd.MarkFlagsMutuallyExclusive("version", "at")
	cmd.RunE = r.withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		var asset *op.Asset
		at, err := parseTime("at", *atText)
		switch {
		case err != nil:
		case cmd.Flags().Changed("version"):
			asset, err = c.AssetVersion(cmd.Context(), args[0], *version)
		case !at.IsZero():
			asset, err = c.AssetAt(cmd.Context(), args[0], at)
		default:
			asset, err = c.Asset(cmd.Context(), args[0])
		}
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), asset)
		}
		return printAsset(cmd.OutOrStdout(), asset)
	})
	return cmd
}

func printAsset(w io.Writer, a *op.Asset) error {
	table := newTable(w)
	table.row("asset", a.Asset)
	table.row("type", a.Type)
	table.row("version", a.Version)
	table.row("state", stateOf(a))
	table.row("holder", withUser(a.Holder, a.Aliases))
	if a.Parent != "" {
		table.row("packed in", a.Parent)
	}
	if a.Contains > 0 {
		table.row("contains", counted(a.Contains, "asset"))
	}
	table.row("data", string(a.Data))
	addPrivateRows(table, a)
	if a.Location != nil {
		location, _ := a.Location.MarshalJSON() // It cannot fail.
		table.row("location", string(location))
	}
	if a.Offer != nil {
		table.row("offered to", joined(a.Offer.To)+until(a.Offer.Expires))
	}
	if a.Lease != nil {
		table.row("leased from", string(a.Lease.From)+until(a.Lease.Expires))
	}
	if a.Pending != nil {
		table.row("waits for", string(a.Pending.ConfirmBy)+" to confirm an update"+until(a.Pending.Expires))
	}
	addCrossingRows(table, a)
	table.row("created", a.Created)
	table.row("updated", a.Updated)
	return table.flush()
}

func stateOf(a *op.Asset) string {
	if a.Closed {
		return strings.TrimSpace(a.State + " (closed)")
	}
	return a.State
}

func until(t op.Time) string {
	if t == 0 {
		return ""
	}
	return ", until " + t.String()
}

// listFlags are those of a command that prints a list.
type listFlags struct {
	asJSON *bool
	limit  *uint
}

func addListFlags(cmd *cobra.Command) listFlags {
	return listFlags{jsonFlag(cmd), cmd.Flags().Uint("limit", 0, "print at most this `number` of items (default: all)")}
}

// csvFlag adds --csv to a command that has --json.
func csvFlag(cmd *cobra.Command) *bool {
	asCSV := cmd.Flags().Bool("csv", false, "print CSV")
	cmd.MarkFlagsMutuallyExclusive("csv", "json")
	return asCSV
}

// printCSV prints items as they arrive.
func printCSV[T any](out *csvlist.Writer[T], flags listFlags, items iter.Seq2[T, error]) error {
	printed := uint(0)
	for item, err := range items {
		if err == nil {
			err = out.Write(&item)
		}
		if err != nil {
			return err
		}
		if printed++; printed == *flags.limit {
			break
		}
	}
	return out.Flush()
}

// printList prints items as a table, or in the shape of the API's lists. cursor gives the next of one cut short.
func printList[T any](w io.Writer, flags listFlags, items iter.Seq2[T, error], cursor func(*T) string, headings []string, cells func(*T) []any) error {
	var all []T
	next := ""
	for item, err := range items {
		if err != nil {
			return err
		}
		if *flags.limit > 0 && uint(len(all)) == *flags.limit {
			next = cursor(&all[len(all)-1])
			break
		}
		all = append(all, item)
	}
	if *flags.asJSON {
		return printJSON(w, call.NewList(all, next))
	}
	table := newTable(w, headings...)
	for i := range all {
		table.row(cells(&all[i])...)
	}
	return table.flush()
}

func (r *remote) assetListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "list", Short: "List and search assets", Args: cobra.NoArgs,
		Example: "  waybill asset list --type order --state painted --data colour=red",
	}
	var f client.AssetFilter
	list, flags := addListFlags(cmd), cmd.Flags()
	flags.StringVar(&f.Type, "type", "", "list only assets of this `type`")
	flags.StringVar(&f.State, "state", "", "list only assets in this `state`")
	flags.StringVar((*string)(&f.Holder), "holder", "", "list only assets held by this `actor` or service, or by anyone in this member")
	flags.StringVar(&f.Parent, "parent", "", "list only assets that are packed directly in this `asset`")
	closed, asCSV := flags.Bool("closed", false, "list only closed assets; --closed=false lists only open ones"), csvFlag(cmd)
	flags.StringVar((*string)(&f.OfferedTo), "offered-to", "", "list only assets that are offered to this `addressee`")
	flags.StringVar(&f.Within, "within", "", "list only assets inside this `geofence`")
	flags.StringVar(&f.Hash, "hash", "", "list only the asset that has an event with this `hash`")
	flags.StringToStringVar(&f.Data, "data", nil, "list only assets whose data has this `FIELD=VALUE`; may be repeated")
	flags.Lookup("data").DefValue = "" // The help would show an empty map as a default.
	cmd.RunE = r.withClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
		if flags.Changed("closed") {
			f.Closed = closed
		}
		_ = warnOfNames(cmd.Context(), cmd, c, f.Type, op.Addressee(f.Holder), f.OfferedTo)
		if *asCSV {
			return printCSV(csvlist.Assets(cmd.OutOrStdout()), list, c.Assets(cmd.Context(), f))
		}
		return printList(cmd.OutOrStdout(), list, c.Assets(cmd.Context(), f), func(a *op.Asset) string { return a.Asset },
			[]string{"ASSET", "TYPE", "STATE", "HOLDER", "VERSION", "WAITS FOR", "UPDATED"},
			func(a *op.Asset) []any {
				asked, _ := a.Asks()
				return []any{a.Asset, a.Type, stateOf(a), a.Holder, a.Version, joined(asked), a.Updated}
			})
	})
	return cmd
}

func (r *remote) assetHistoryCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "history [ID]", Short: "List an asset's events, or those of all assets", Args: cobra.MaximumNArgs(1)}
	var f client.EventFilter
	list, asCSV := addListFlags(cmd), csvFlag(cmd)
	cmd.Flags().StringVar(&f.Type, "type", "", "print only the events of assets of this `type`")
	cmd.Flags().StringVar((*string)(&f.Op), "op", "", "print only the events of this `operation`, such as accept")
	sinceText := cmd.Flags().String("since", "", "start at this `time`: "+timeForms)
	untilText := cmd.Flags().String("until", "", "end at this `time`")
	cmd.RunE = r.withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		since, sinceErr := parseTime("since", *sinceText)
		until, untilErr := parseTime("until", *untilText)
		if err := errors.Join(sinceErr, untilErr); err != nil {
			return err
		}
		f.Since, f.Until = since, until
		firstColumn := 0
		if len(args) == 1 {
			if err := op.CheckID(args[0]); err != nil {
				return err
			}
			f.Asset, firstColumn = args[0], 1
		}
		_ = warnOfNames(cmd.Context(), cmd, c, f.Type)
		if *asCSV {
			return printCSV(csvlist.Events(cmd.OutOrStdout()), list, c.Events(cmd.Context(), f))
		}
		return printList(cmd.OutOrStdout(), list, c.Events(cmd.Context(), f), func(e *op.Event) string { return fmt.Sprint(e.Seq) },
			[]string{"ASSET", "VERSION", "TIME", "OP", "ACTOR", "SIGNED BY", "BODY"}[firstColumn:],
			func(e *op.Event) []any {
				return []any{e.Asset, e.Version, e.Time, e.Op, e.Actor, e.SignedBy, string(e.Body)}[firstColumn:]
			})
	})
	return cmd
}

func (r *remote) assetWatchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "watch [ID]", Short: "Print events as they commit", Args: cobra.MaximumNArgs(1),
		Long: "Prints each event on a line as it commits. If the connection is lost, the command reconnects and misses no event.",
	}
	var w client.WatchOptions
	asJSON := jsonFlag(cmd)
	cmd.Flags().StringVar(&w.Type, "type", "", "print only the events of assets of this `type`")
	cmd.Flags().StringVar((*string)(&w.Op), "op", "", "print only the events of this `operation`, such as accept")
	cmd.Flags().Uint64Var(&w.After, "after", 0, "start after the event with this sequence `number`; 0 is the beginning (default: the latest)")
	limit := cmd.Flags().Uint("limit", 0, "stop after this `number` of events")
	cmd.RunE = r.withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		status, err := c.Status(cmd.Context())
		if err != nil {
			return err
		}
		if w.Asset = strings.Join(args, ""); !cmd.Flags().Changed("after") {
			w.After = status.Ledger.Seq
		}
		warned := false
		w.OnRetry = func(err error) {
			if !warned {
				fmt.Fprintf(cmd.ErrOrStderr(), "waybill: lost the connection to the node (%s); watching resumes when it is back\n", harmless(oneLine(err.Error())))
			}
			warned = true
		}
		printed := uint(0)
		for event, err := range c.Watch(cmd.Context(), w) {
			if errors.Is(err, context.Canceled) {
				break
			}
			if err == nil {
				err = printEvent(cmd.OutOrStdout(), &event, *asJSON)
			}
			if warned, printed = false, printed+1; err != nil || printed == *limit {
				return err
			}
		}
		return nil
	})
	return cmd
}

func printEvent(w io.Writer, e *op.Event, asJSON bool) error {
	if asJSON {
		return printJSON(w, e)
	}
	_, err := fmt.Fprintln(w, harmless(fmt.Sprintf("%d  %s  %s v%d  %s by %s  %s", e.Seq, e.Time, e.Asset, e.Version, e.Op, e.Actor, e.Body)))
	return err
}

func (r *remote) assetReceiptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "receipt ID", Short: "Print the proof of an asset's state, of its absence, or of one event", Args: cobra.ExactArgs(1),
		Example: "  waybill asset receipt order-17 --version 4 > receipt.json\n  waybill verify receipt.json --genesis genesis.json",
	}
	jsonFlag(cmd) // It prints JSON either way.
	version := cmd.Flags().Uint64("version", 0, "prove the event that gave the asset this `version`")
	disclose := cmd.Flags().String("disclose", "", "also reveal the private value with this `name`, or the salt that proves the file with this name")
	local := cmd.Flags().Bool("local", false, "leave out the proofs of the asset's transfers between networks")
	cmd.RunE = r.withClient(func(cmd *cobra.Command, c *client.Client, args []string) (err error) {
		var proof *receipt.Receipt
		switch {
		case *disclose != "":
			proof, err = c.DisclosingReceipt(cmd.Context(), args[0], *version, *disclose)
		case *version == 0:
			proof, err = c.StateReceipt(cmd.Context(), args[0])
		default:
			proof, err = c.EventReceipt(cmd.Context(), args[0], *version)
		}
		if err != nil {
			return err
		}
		if !*local {
			proof = receiptWithWay(cmd, c, proof, *version)
		}
		return printJSON(cmd.OutOrStdout(), proof)
	})
	return cmd
}
