package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/machine/model"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
	"github.com/waybill-broker/waybill/internal/web/call"
)

func modelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "model", Short: "Manage the process models that the ledger enforces",
		Long: "A process model sets the rules for one type of asset: the schema of its data, its states, and who may change or receive it.",
	}
	cmd.AddCommand(modelCheckCommand(), modelPutCommand(), modelListCommand())
	return cmd
}

func readModel(path string) (op.Model, error) {
	return readFile(path, func(file []byte) (op.Model, error) {
		text := textfile.YAMLSpaces(string(file))
		if strings.HasPrefix(strings.TrimSpace(text), "/") {
			return op.Model{}, errors.New("it starts with a comment, and JSON has none: remove it, or write YAML with # comments")
		}
		if !strings.HasPrefix(strings.TrimSpace(text), "{") {
			if err := textfile.CheckYAML(text); err != nil {
				return op.Model{}, err
			}
		}
		m, err := model.Read([]byte(text))
		if err != nil {
			return m, err
		}
		trimNames(&m)
		return m, model.Check(m)
	})
}

// trimNames drops stray spaces, with which a name would match nothing and say nothing.
func trimNames(m *op.Model) {
	trim(&m.Type, &m.Initial)
	trimEach(m.WriteOnce, m.CloseIn)
	for i := range m.Transitions {
		t := &m.Transitions[i]
		trim(&t.From, &t.To)
		trim(&t.ConfirmBy, &t.Holder)
		trimEach(t.By)
		trimEach(t.Fields)
	}
	for i := range m.Custody {
		h := &m.Custody[i]
		trim(&h.State, &h.Sets)
		trimEach(h.From, h.To)
	}
}

func trim[T ~string](names ...*T) {
	for _, name := range names {
		*name = T(strings.TrimSpace(string(*name)))
	}
}

func trimEach[L ~[]T, T ~string](lists ...L) {
	for _, list := range lists {
		for i := range list {
			trim(&list[i])
		}
	}
}

func modelCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "check FILE", Short: "Validate a process model, without a node", Args: cobra.ExactArgs(1),
		Long: "Checks a model, in JSON or YAML, for an invalid schema and unreachable states. With --json, it prints the model as it was read.\n" +
			"With --url, it also warns of members that the network lacks, and of a type that differs from an existing one only in letter case.",
	}
	asJSON, r := jsonFlag(cmd), remoteFlags(cmd)
	cmd.Flag("url").DefValue = "" // Without it, no node is asked.
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		m, err := readModel(args[0])
		if err != nil {
			return err
		}
		warn(cmd, strings.Join(model.Warnings(m), "\n"))
		if cmd.Flags().Changed("url") {
			err = r.withClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
				return warnOfNames(cmd.Context(), cmd, c, m.Type, model.Addressees(m)...)
			})(cmd, args)
		}
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), m)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "The model of %s is valid.\n", harmless(m.Type))
		if !cmd.Flags().Changed("url") && len(model.Addressees(m)) > 0 {
			fmt.Fprintln(cmd.OutOrStdout(), "To check that its members exist, name a node with --url.")
		}
		return errors.Join(printTransitions(cmd.OutOrStdout(), m), printCustody(cmd.OutOrStdout(), m))
	}
	return cmd
}

func printTransitions(w io.Writer, m op.Model) error {
	if len(m.Transitions) == 0 {
		return nil
	}
	table := newTable(w, "FROM", "TO", "BY", "CONFIRMED BY", "MAY CHANGE")
	for _, t := range m.Transitions {
		by, fields := cmp.Or(joined(t.By), "the holder"), "anything"
		if t.Holder != "" {
			by = string(t.Holder) + ", as the holder"
		}
		if t.Fields != nil {
			fields = cmp.Or(joined(t.Fields), "only the state")
		}
		table.row(t.From, t.To, by, t.ConfirmBy, fields)
	}
	return table.flush()
}

func printCustody(w io.Writer, m op.Model) error {
	table := newTable(w)
	for _, h := range m.Custody {
		rule := fmt.Sprintf("from %s to %s, in %s", joined(h.From), joined(h.To), cmp.Or(h.State, "any state"))
		if h.Sets != "" {
			rule += "; accepting sets " + h.Sets
		}
		table.row("handover", rule)
	}
	if m.Custody != nil && len(m.Custody) == 0 {
		table.row("handover", "none")
	}
	if len(m.WriteOnce) > 0 {
		table.row("written once", joined(m.WriteOnce))
	}
	if m.CloseIn != nil {
		table.row("closes in", cmp.Or(joined(m.CloseIn), "no state"))
	}
	return table.flush()
}

func modelPutCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "put FILE", Short: "Set or revise the process model of an asset type",
		Long: "Sets or revises the process model of an asset type. Existing assets keep the revision under which they were created.",
	}
	return remoteFlags(cmd).changeCommand(cmd, func(ctx context.Context, c *client.Client, path string) (string, error) {
		m, err := readModel(path)
		if err != nil {
			return "", err
		}
		warn(cmd, strings.Join(model.Warnings(m), "\n"))
		_ = warnOfNames(ctx, cmd, c, m.Type, model.Addressees(m)...)
		return "New assets of type " + m.Type + " now follow this model.", c.PutModel(ctx, m)
	})
}

func modelListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the latest process model of each asset type", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	cmd.RunE = remoteFlags(cmd).withClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
		network, err := c.Network(cmd.Context())
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), call.NewList(network.Models, ""))
		}
		table := newTable(cmd.OutOrStdout(), "TYPE", "REVISION", "MEMBER", "STATES")
		for _, m := range network.Models {
			table.row(m.Type, m.Revision, m.Member, joined(statesOf(m.Model)))
		}
		return table.flush()
	})
	return cmd
}

// statesOf lists the initial state, and then the others as the transitions and handovers name them.
func statesOf(m op.Model) []string {
	states := []string{m.Initial}
	for _, t := range m.Transitions {
		if !slices.Contains(states, t.To) {
			states = append(states, t.To)
		}
	}
	for _, h := range m.Custody {
		if h.Sets != "" && !slices.Contains(states, h.Sets) {
			states = append(states, h.Sets)
		}
	}
	return states
}
