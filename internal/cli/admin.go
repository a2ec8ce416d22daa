package cli

// This file holds what an admin's commands share: printing a list, and the outcome of a change.

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/web/call"
)

// listing says how to print a route's list.
type listing[T any] struct {
	path     string
	query    func(args []string) url.Values // may be nil
	headings []string
	cells    func(T) []any
}

// command makes cmd print the list, with all of its pages.
func (l listing[T]) command(r *remote, cmd *cobra.Command) *cobra.Command {
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		e, err := r.connect(cmd)
		if err != nil {
			return err
		}
		query := url.Values{}
		if l.query != nil {
			query = l.query(args)
		}
		query.Set("limit", strconv.Itoa(call.MaxLimit))
		var items []T
		for {
			var page call.List[T]
			if err := e.call(cmd.Context(), http.MethodGet, l.path+"?"+query.Encode(), nil, &page); err != nil {
				return err
			}
			items = append(items, page.Items...)
			if page.Next == nil {
				break
			}
			query.Set("after", *page.Next)
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), call.NewList(items, ""))
		}
		t := newTable(cmd.OutOrStdout(), l.headings...)
		for _, item := range items {
			t.row(l.cells(item)...)
		}
		return t.flush()
	}
	return cmd
}

// prefixQuery adds --prefix, and returns the query that it makes.
func prefixQuery(cmd *cobra.Command, usage string) func([]string) url.Values {
	prefix := cmd.Flags().String("prefix", "", usage)
	return func([]string) url.Values { return url.Values{"prefix": {*prefix}} }
}

// acknowledged is what --json prints for a change whose route answers with no body.
type acknowledged struct {
	OK bool `json:"ok"`
}

// adminAction makes cmd call act, and print its sentence or, with --json, its result.
func adminAction[T any](r *remote, cmd *cobra.Command, act func(cmd *cobra.Command, e *endpoint, args []string) (result T, sentence string, err error)) *cobra.Command {
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		e, err := r.connect(cmd)
		if err != nil {
			return err
		}
		result, sentence, err := act(cmd, e, args)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), result)
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), harmless(sentence))
		return err
	}
	return cmd
}

// namedAction makes a command that calls a route without a body. path and sentence have a %s for its one argument.
func namedAction(r *remote, use, short, method, path, sentence string) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(1)}
	return adminAction(r, cmd, func(cmd *cobra.Command, e *endpoint, args []string) (acknowledged, string, error) {
		err := e.call(cmd.Context(), method, fmt.Sprintf(path, pathSegment(args[0])), nil, nil)
		return acknowledged{true}, fmt.Sprintf(sentence, args[0]), err
	})
}

// pathSegment escapes a name, also one that a server would take for a step in the path.
func pathSegment(name string) string {
	switch name {
	case ".":
		return "%2E"
	case "..":
		return "%2E%2E"
	default:
		return url.PathEscape(name)
	}
}
