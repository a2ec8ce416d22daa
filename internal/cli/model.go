package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	cmd := &cobra.Command{Use: "model", Short: "Check, put and list process models"}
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
		// With a stray space, a type would match no asset and say nothing.
		m.Type, m.Initial = strings.TrimSpace(m.Type), strings.TrimSpace(m.Initial)
		for i, t := range m.Transitions {
			m.Transitions[i].From, m.Transitions[i].To = strings.TrimSpace(t.From), strings.TrimSpace(t.To)
		}
		return m, model.Check(m)
	})
}

func modelCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "check FILE", Short: "Look for a bad schema and unreachable states, without a node", Args: cobra.ExactArgs(1),
		Long: "Looks for a bad schema and unreachable states in a model, which is JSON or YAML. With --json it prints the model as it was read.",
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		m, err := readModel(args[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), m)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "The model of %s is sound.\n", harmless(m.Type))
		if len(m.Transitions) == 0 {
			return nil
		}
		table := newTable(cmd.OutOrStdout(), "FROM", "TO", "BY", "CONFIRMED BY")
		for _, t := range m.Transitions {
			table.row(t.From, t.To, cmp.Or(joined(t.By), "the holder"), t.ConfirmBy)
		}
		return table.flush()
	}
	return cmd
}

func modelPutCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "put FILE", Short: "Set or revise the model of a type",
		Long: "Sets or revises the model of a type. Assets that exist keep the revision that they were created under.",
	}
	return remoteFlags(cmd).changeCommand(cmd, func(ctx context.Context, c *client.Client, path string) (string, error) {
		m, err := readModel(path)
		if err != nil {
			return "", err
		}
		return "New assets of type " + m.Type + " now follow this model.", c.PutModel(ctx, m)
	})
}

func modelListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the latest model of each type", Args: cobra.NoArgs}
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

// statesOf lists the initial state, and then the others as the transitions name them.
func statesOf(m op.Model) []string {
	states := []string{m.Initial}
	for _, t := range m.Transitions {
		if !slices.Contains(states, t.To) {
			states = append(states, t.To)
		}
	}
	return states
}
