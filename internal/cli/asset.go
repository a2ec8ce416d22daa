package cli

// This file holds the commands that change an asset. Those that read are in assetread.go.

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine/parse"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

func assetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "asset", Short: "Change, read and prove assets in the ledger",
		Long: "An asset is something that the members track together, such as a pallet. It has one holder, and passes to the next\n" +
			"when the holder offers it and the addressee accepts. Each change is an operation (op), which the ledger records as an event.",
	}
	r := remoteFlags(cmd)
	cmd.AddCommand(
		r.opCommand(op.Create, "Create an asset, with you as its holder", `order-17 --type order --state new --data '{"colour":"red"}'`),
		r.opCommand(op.Update, "Change an asset's data, state or location", `order-17 --state painted --if-version 3`),
		r.opCommand(op.Offer, "Offer an asset that you hold to a new holder", `order-17 --to service:m2/painting --lease 30s`),
		r.opCommand(op.Accept, "Accept an offer, and become the asset's holder", `order-17 --user paint1`),
		r.opCommand(op.Decline, "Decline an offer, or an update that needs your confirmation", `order-17 --message 'out of red'`),
		r.opCommand(op.Withdraw, "Withdraw your offer, or your unconfirmed update", `order-17`),
		r.opCommand(op.Confirm, "Confirm an update that needs your approval", `order-17 --user inspector`),
		r.opCommand(op.Reassign, "As an admin, move an asset from one of your member's actors to another", `order-17 --to m2/paint2`),
		r.opCommand(op.Close, "Close an asset permanently, and keep its history", `order-17`),
		r.opCommand(op.Export, "Offer an asset that you hold to someone in a linked network", `pallet-1 --network waybill-3f9c1d2e8a7b6c54 --to port --expires 2h`),
		r.opCommand(op.Pack, "Pack assets that you hold into the container ID", `pallet-1 --assets carton-1,carton-2`),
		r.opCommand(op.Unpack, "Take assets out of the container ID", `pallet-1 --assets carton-2`),
		r.opCommand(op.Erase, "Erase your member's private values and files from every node", `order-17 --private price --files note`),
		r.assetAttachCommand(), r.assetFileCommand(),
		r.assetBatchCommand(), r.assetGetCommand(), r.assetListCommand(), r.assetHistoryCommand(), r.assetWatchCommand(), r.assetReceiptCommand(),
	)
	return cmd
}

// fieldUsage describes the flag that sets a field of an op's body.
func fieldUsage(field string) string {
	return map[string]string{
		"type":       "the asset's `type`, which selects its process model",
		"data":       "the asset's data, as `JSON` or @FILE; an update merges it in, and null removes a field",
		"state":      "the asset's `state`, such as painted",
		"location":   "the asset's location, as `LAT,LON`, WKT, GeoJSON or map:NAME,X,Y; null clears it",
		"confirm_by": "apply the update only when this `addressee` confirms it",
		"lease":      "take the asset back if its new holder makes no update for this `duration`",
		"as":         "hold the asset as this `member` or service:MEMBER/NAME; MEMBER/USER instead names the signer, if several actors share the key",
		"network":    "the `name` of the linked network, as 'waybill status' prints it",
		"assets":     "the `ids` of the contents, separated by commas",
		"op_id":      "an idempotency key: for 24 hours, a retry with the same `id` takes effect only once",
		"if_version": "refuse the change unless the asset is at this `version`",
		"message":    "a comment to record in the event, as `text` or JSON",
	}[field]
}

// opFieldUsage is fieldUsage, but for the fields whose meaning depends on the op.
func opFieldUsage(name op.Name, field string) string {
	return cmp.Or(map[string]string{
		"offer to":       "the `addressees`, separated by commas; each is MEMBER, MEMBER/USER or service:MEMBER/NAME",
		"export to":      "the `addressees` in the other network, separated by commas; each is MEMBER, MEMBER/USER or service:MEMBER/NAME",
		"reassign to":    "the `actor` who becomes the holder, as MEMBER/USER",
		"offer expires":  "cancel the offer after this `duration`",
		"export expires": "cancel the export after this `duration` (default 24h)",
		"update expires": "with --confirm-by, cancel the update if it is not confirmed within this `duration`",
	}[string(name)+" "+field], fieldUsage(field))
}

const signerUsage = "sign as this `actor`, if several share the key of --sign-with"

func flagOf(field string) string { return strings.ReplaceAll(field, "_", "-") }

func (r *remote) opCommand(name op.Name, short, example string) *cobra.Command {
	cmd := &cobra.Command{
		Use: string(name) + " ID [BODY]", Short: short, Args: cobra.RangeArgs(1, 2),
		Long:    short + ".\nGive the operation's fields as flags or in BODY, which is JSON, @FILE, or - for standard input. Flags override BODY.",
		Example: fmt.Sprintf("  waybill asset %s %s", name, example),
	}
	for _, field := range name.Fields() {
		switch field {
		case "to", "assets":
			cmd.Flags().StringSlice(field, nil, opFieldUsage(name, field))
		case op.PrivateField, op.FilesField:
			addPrivateFlags(cmd, name, field)
		default:
			cmd.Flags().String(flagOf(field), "", opFieldUsage(name, field))
		}
	}
	keyFile := cmd.Flags().String("sign-with", "", "sign as the actor whose private key is in this `file`")
	if cmd.Flag("as") == nil {
		cmd.Flags().String("as", "", signerUsage)
	}
	asJSON, wait := jsonFlag(cmd), waitFlag(cmd)
	cmd.RunE = r.withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		actor := signerOf(cmd, name)
		if actor != "" && *keyFile == "" {
			return usagef("--as MEMBER/USER needs --sign-with: to act without a key, log in with --user instead")
		}
		ctx, stop := wait.context(cmd)
		defer stop()
		var event *op.Event
		o, err := readOp(cmd, name, args)
		if err == nil && name != op.Export { // Its addressees are in another network.
			_ = warnOfNames(ctx, cmd, c, o.Type, append([]op.Addressee{o.ConfirmBy, o.As}, o.To...)...)
		}
		if err == nil {
			event, err = submitOp(ctx, cmd, c, o, *keyFile, actor)
		}
		return printCommit(cmd, event, err, *asJSON)
	})
	return cmd
}

func printCommit(cmd *cobra.Command, event *op.Event, err error, asJSON bool) error {
	if asJSON {
		return printResult(cmd.OutOrStdout(), event, err)
	}
	if err == nil {
		fmt.Fprintln(cmd.OutOrStdout(), harmless(describeCommit(event)))
	}
	return err
}

func describeCommit(e *op.Event) string {
	return fmt.Sprintf("%s is at version %d: %s by %s (event %d, block %d)", e.Asset, e.Version, e.Op, withUser(e.Actor, e.Aliases), e.Seq, e.Height)
}

// signerOf is the actor that --as names. It is empty if the flag sets the op's field "as" to a member or a service.
func signerOf(cmd *cobra.Command, name op.Name) op.Actor {
	actor := op.Actor(cmd.Flag("as").Value.String())
	if slices.Contains(name.Fields(), "as") && actor.Check() != nil {
		return ""
	}
	return actor
}

// checkOpFlags names a flag that an op without a BODY must have. A node would name the body's field instead.
func checkOpFlags(cmd *cobra.Command, name op.Name) error {
	given := cmd.Flags().Changed
	if name == op.Erase && !given(op.PrivateField) && !given(op.FilesField) {
		return op.Refuse(op.Invalid, "erase needs --private or --files, with the names to erase")
	}
	for _, field := range name.Fields() {
		if slices.Contains([]string{"network", "to", "assets"}, field) && !given(field) {
			_, usage := pflag.UnquoteUsage(cmd.Flag(field))
			return op.Refuse(op.Invalid, "%s needs --%s, with %s", name, field, usage)
		}
	}
	return nil
}

// readOp lays the flags over the body, and checks the whole as a node would.
func readOp(cmd *cobra.Command, name op.Name, args []string) (op.Op, error) {
	if err := checkOpFlags(cmd, name); err != nil && len(args) == 1 {
		return op.Op{}, err
	}
	body, err := readArgument(cmd, strings.Join(args[1:], ""))
	if err != nil {
		return op.Op{}, err
	}
	object, refusal := parse.Object([]byte(body))
	if refusal != nil {
		return op.Op{}, refusal
	}
	if cmd.Flags().Changed("readers") && !cmd.Flags().Changed(op.PrivateField) {
		return op.Op{}, usagef("--readers needs --private: every member can read an asset's ordinary data")
	}
	for _, field := range name.Fields() {
		namesSigner := field == "as" && cmd.Flag("as").Value.String() == string(signerOf(cmd, name))
		if !cmd.Flags().Changed(flagOf(field)) || namesSigner {
			continue
		}
		value, err := fieldValue(cmd, field)
		if err != nil {
			return op.Op{}, err
		}
		value.Name, object = field, object.Without(field)
		object.Items = append(object.Items, value)
	}
	o, refusal := parse.Op(name, args[0], object)
	if refusal != nil {
		return o, refusal
	}
	return o, nil
}

func fieldValue(cmd *cobra.Command, field string) (canon.Value, error) {
	text := cmd.Flag(flagOf(field)).Value.String()
	switch field {
	case "to", "assets", op.FilesField:
		return listFlagValue(cmd, field), nil
	case op.PrivateField:
		if cmd.Name() == string(op.Erase) {
			return listFlagValue(cmd, field), nil
		}
		return privateFlagValue(cmd)
	case "if_version":
		if _, err := strconv.ParseUint(text, 10, 64); err != nil {
			return canon.Value{}, usagef("--if-version %s: it must be a whole number", text)
		}
		return canon.Value{Kind: canon.Number, Text: text}, nil
	case "data":
		text, err := readArgument(cmd, text)
		if err != nil {
			return canon.Value{}, err
		}
		value, err := canon.Parse([]byte(text), op.MaxDepth)
		if err != nil {
			return value, op.Refuse(op.Invalid, `--data must be JSON, such as '{"colour":"red"}': %v`, err)
		}
		return value, nil
	case "message", "location":
		if json.Valid([]byte(text)) {
			return canon.Parse([]byte(text), op.MaxDepth)
		}
	}
	return canon.Value{Kind: canon.String, Text: text}, nil
}

// readArgument is the text itself, unless that is @FILE, or - for standard input.
func readArgument(cmd *cobra.Command, text string) (string, error) {
	if path, ok := strings.CutPrefix(text, "@"); ok {
		return textfile.Read(path, maxLedgerFile)
	}
	if text != "-" {
		return text, nil
	}
	return textfile.ReadFrom(cmd.InOrStdin(), "standard input", maxLedgerFile)
}

func submitOp(ctx context.Context, cmd *cobra.Command, c *client.Client, o op.Op, keyFile string, actor op.Actor) (*op.Event, error) {
	if keyFile == "" {
		return c.Submit(ctx, o)
	}
	signer, err := findSigner(ctx, cmd, c, keyFile, actor)
	if err != nil {
		return nil, err
	}
	return c.SubmitAs(ctx, signer, o)
}

// findSigner finds the actor by its key, unless it is named.
func findSigner(ctx context.Context, cmd *cobra.Command, c *client.Client, keyFile string, actor op.Actor) (op.Signer, error) {
	key, err := readPrivateKey(cmd, keyFile)
	if err != nil {
		return op.Signer{}, err
	}
	network, err := c.Network(ctx)
	if err != nil {
		return op.Signer{}, err
	}
	var owners []op.Actor
	for _, a := range network.Actors {
		if a.Key != nil && *a.Key == op.PublicKeyOf(key) {
			owners = append(owners, a.Actor)
		}
	}
	switch {
	case actor != "":
	case len(owners) == 0:
		return op.Signer{}, op.Refuse(op.Unauthenticated, "no actor has the key in %[1]s: ask an admin to register it with 'waybill actor register USER --key %[1]s'", keyFile)
	case len(owners) > 1:
		return op.Signer{}, usagef("%s all have the key in %s: name one with --as", joined(owners), keyFile)
	default:
		actor = owners[0]
	}
	return op.Signer{Actor: actor, Key: key, Network: network.Network}, nil
}
