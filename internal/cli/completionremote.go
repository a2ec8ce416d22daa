package cli

// This file completes the names that only a node knows. It never prompts, and says nothing if the node does not answer.

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// completionTimeout is how long a shell may stand still.
const completionTimeout = 2 * time.Second

func fromNode(ask func(ctx context.Context, e *endpoint, typed string) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		flag := func(name string) string {
			value, _ := cmd.Flags().GetString(name)
			return value
		}
		r := remote{url: flag("url"), user: flag("user"), caCert: flag("cacert"), cert: flag("cert"), certKey: flag("cert-key")}
		cmd.SetIn(strings.NewReader(""))
		e, err := r.connect(cmd)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, stop := context.WithTimeout(cmd.Context(), completionTimeout)
		defer stop()
		names, _ := ask(ctx, e, typed)
		slices.Sort(names)
		return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
			return !strings.HasPrefix(name, typed) || strings.ContainsFunc(name, meansSomethingToAShell) || strings.HasPrefix(name, "-")
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

// meansSomethingToAShell keeps a name that another member chose from being run as a command.
func meansSomethingToAShell(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.:/@", r)
}

// assetIDs reads one page, from just before the first id that starts as typed.
func assetIDs(ctx context.Context, e *endpoint, typed string) (ids []string, err error) {
	query := url.Values{}
	if last, size := utf8.DecodeLastRuneInString(typed); size > 0 {
		query.Set("after", typed[:len(typed)-size]+string(last-1)+string(utf8.MaxRune))
	}
	var page call.List[op.Asset]
	err = e.call(ctx, http.MethodGet, "/v1/assets?"+query.Encode(), nil, &page)
	for _, asset := range page.Items {
		ids = append(ids, asset.Asset)
	}
	return ids, err
}

func fromDirectory(pick func(*client.Network) []string) cobra.CompletionFunc {
	return fromNode(func(ctx context.Context, e *endpoint, _ string) ([]string, error) {
		var network client.Network
		err := e.call(ctx, http.MethodGet, "/v1/network", nil, &network)
		return pick(&network), err
	})
}

func memberNames(n *client.Network) (names []string) {
	for _, member := range n.Members {
		names = append(names, member.Name)
	}
	return names
}

func nodeNames(n *client.Network) (names []string) {
	for _, node := range n.Nodes {
		names = append(names, node.Name)
	}
	return names
}

func actorNames(n *client.Network) (names []string) {
	for _, a := range n.Actors {
		names = append(names, string(a.Actor))
	}
	return names
}

func modelTypes(n *client.Network) (types []string) {
	for _, m := range n.Models {
		types = append(types, m.Type)
	}
	return types
}

func addressees(n *client.Network) []string {
	names := slices.Concat(memberNames(n), actorNames(n))
	for _, a := range n.Actors {
		for _, service := range a.Services {
			names = append(names, "service:"+a.Actor.Member()+"/"+service)
		}
	}
	return names
}
