package cli

// This file holds what the asset commands need for private values and files.

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"mime"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

const readersUsage = "the other `members` (companies) that may read it, separated by commas (default: only your own)"

// addPrivateFlags adds the flags for the field private or files of an op.
func addPrivateFlags(cmd *cobra.Command, name op.Name, field string) {
	switch {
	case name == op.Erase:
		erased := map[string]string{op.PrivateField: "private values", op.FilesField: "files"}[field]
		cmd.Flags().StringSlice(field, nil, "the `names` of the "+erased+" to erase, separated by commas")
	case field == op.PrivateField:
		cmd.Flags().StringArray(field, nil, "store a private value, as `NAME=JSON` or NAME=@FILE; the ledger gets only its hash; may be repeated")
		cmd.Flags().StringSlice("readers", nil, readersUsage)
	}
}

// privateFlagValue is the field private of a create or an update. A flag that holds a JSON object is that field itself.
func privateFlagValue(cmd *cobra.Command) (canon.Value, error) {
	assignments, _ := cmd.Flags().GetStringArray(op.PrivateField)
	field := canon.Value{Kind: canon.Object}
	for _, assignment := range assignments {
		if whole, err := canon.Parse([]byte(assignment), op.MaxDepth); err == nil && whole.Kind == canon.Object {
			field.Items = append(field.Items, whole.Items...)
			continue
		}
		name, text, _ := strings.Cut(assignment, "=")
		text, err := readArgument(cmd, text)
		if err != nil {
			return field, err
		}
		value, err := canon.Parse([]byte(text), op.MaxDepth)
		if err != nil {
			return field, usagef(`--private must be NAME=JSON, such as price=120 or 'terms="net 30"': %v`, err)
		}
		readers := listFlagValue(cmd, "readers")
		value.Name, readers.Name, name = "value", "readers", strings.TrimSpace(name)
		field = field.Without(name)
		field.Items = append(field.Items, canon.Value{Kind: canon.Object, Name: name, Items: []canon.Value{value, readers}})
	}
	return field, nil
}

func listFlagValue(cmd *cobra.Command, flag string) canon.Value {
	names, _ := cmd.Flags().GetStringSlice(flag)
	list := canon.Value{Kind: canon.Array}
	for _, name := range names {
		list.Items = append(list.Items, canon.Value{Kind: canon.String, Text: strings.TrimSpace(name)})
	}
	return list
}

func (r *remote) assetAttachCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "attach ID [NAME] FILE", Short: "Attach a private file to an asset", Args: cobra.RangeArgs(2, 3),
		Long: "Attaches a file of up to 256 MiB. Only your member and the --readers receive it, and the ledger stores only its hash.\n" +
			"FILE may be - for standard input. NAME defaults to the file's own name.",
		Example: "  waybill asset attach order-17 note note.pdf --readers m2,m3",
	}
	readers := cmd.Flags().StringSlice("readers", nil, readersUsage)
	mediaType := cmd.Flags().String("type", "", "the file's media `type` (default: from its extension)")
	opID := cmd.Flags().String("op-id", "", fieldUsage("op_id"))
	ifVersion := cmd.Flags().Uint64("if-version", 0, fieldUsage("if_version"))
	keyFile := cmd.Flags().String("sign-with", "", "sign as the actor whose private key is in this `file`")
	actor := cmd.Flags().String("as", "", signerUsage)
	asJSON := jsonFlag(cmd)
	wait := commitWait{cmd.Flags().Duration("wait", 10*time.Minute,
		"how long to wait for the upload and the commit; after that the exit status is 1, but the change may still commit")}
	cmd.RunE = r.withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		path := args[len(args)-1]
		a := client.Attachment{Asset: args[0], Name: args[1], Content: cmd.InOrStdin(), OpID: *opID}
		switch {
		case *actor != "" && *keyFile == "":
			return usagef("--as MEMBER/USER needs --sign-with: to act without a key, log in with --user instead")
		case len(args) == 2 && path == "-":
			return usagef("a file from standard input needs a NAME")
		case len(args) == 2:
			a.Name = filepath.Base(path)
		}
		for _, reader := range *readers {
			a.Readers = append(a.Readers, strings.TrimSpace(reader))
		}
		var err error
		a.Type, _, err = mime.ParseMediaType(cmp.Or(*mediaType, mime.TypeByExtension(filepath.Ext(path))))
		if err != nil && *mediaType != "" {
			return usagef("--type %s: it must be a media type, such as application/pdf", *mediaType)
		}
		if cmd.Flags().Changed("if-version") {
			a.IfVersion = ifVersion
		}
		if path != "-" {
			file, err := os.Open(path)
			if err != nil {
				return err
			}
			defer file.Close()
			a.Content = file
		}
		ctx, stop := wait.context(cmd)
		defer stop()
		event, err := attach(ctx, cmd, c, a, *keyFile, op.Actor(*actor))
		return printCommit(cmd, event, err, *asJSON)
	})
	return cmd
}

func attach(ctx context.Context, cmd *cobra.Command, c *client.Client, a client.Attachment, keyFile string, actor op.Actor) (*op.Event, error) {
	if keyFile == "" {
		return c.Attach(ctx, a)
	}
	signer, err := findSigner(ctx, cmd, c, keyFile, actor)
	if err != nil {
		return nil, err
	}
	return c.AttachAs(ctx, signer, a)
}

func (r *remote) assetFileCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "file ID NAME", Short: "Download a file that is attached to an asset", Args: cobra.ExactArgs(2),
		Example: "  waybill asset file order-17 note > note.pdf",
	}
	version := cmd.Flags().Uint64("version", 0, "download the file as it was at this `version` of the asset")
	output := cmd.Flags().StringP("output", "o", "", "write to this `file`, which appears only when the download is complete")
	cmd.RunE = r.withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		content, err := c.File(cmd.Context(), args[0], args[1], *version)
		if err != nil {
			return err
		}
		defer content.Close()
		copyTo := func(out io.Writer) error {
			if _, err := io.Copy(out, content); err != nil {
				return fmt.Errorf("the download is incomplete (%w): see the node's log, and try again", err)
			}
			return nil
		}
		if *output == "" {
			return copyTo(cmd.OutOrStdout())
		}
		return durable.Replace(*output, func(file *os.File) error { return copyTo(file) })
	})
	return cmd
}

func privateRows(t *table, s *node.Status) {
	if p := s.Private; p.Missing > 0 {
		t.row("private", fmt.Sprintf("values and files not fetched yet: %d. %s", p.Missing, p.Problem))
	}
}

func addPrivateRows(t *table, a *op.Asset) {
	for _, name := range a.Private.Names() {
		p := a.Private[name]
		shown := cmp.Or(string(p.Value), "hidden from this node or user")
		if p.Missing {
			shown = "not fetched yet"
		}
		t.row("private", describePrivate(name, shown, p))
	}
	for _, name := range a.Files.Names() {
		t.row("file", describePrivate(name, counted(a.Files[name].Size, "byte"), a.Files[name]))
	}
}

func describePrivate(name, shown string, p op.Private) string {
	if p.Erased {
		return fmt.Sprintf("%s: erased by %s", name, p.Writer)
	}
	return fmt.Sprintf("%s: %s (written by %s; readers: %s)", name, shown, p.Writer, joined(p.Readers))
}

// withUser adds to an alias the actor behind it, if the node has said who that is.
func withUser(actor op.Actor, aliases map[op.Actor]op.Actor) string {
	if user, found := aliases[actor]; found {
		return fmt.Sprintf("%s (%s)", actor, user)
	}
	return string(actor)
}
