package cli

// This file holds the commands that add, remove and list bans.

import (
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/auth/managed"
)

func banCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "ban", Short: "Block a client id, a user or an IP address on all of a member's nodes"}
	r := remoteFlags(cmd)
	cmd.AddCommand(
		banAddCommand(r),
		adminAction(r, banSubjectCommand("remove", "Lift a ban"), removeBan),
		listing[managed.Ban]{
			path: "/v1/bans", headings: []string{"BANNED", "UNTIL", "REASON"},
			cells: func(ban managed.Ban) []any { return []any{ban.Subject(), endOfBan(ban), ban.Reason} },
		}.command(r, &cobra.Command{Use: "list", Short: "List the bans that are in force", Args: cobra.NoArgs}),
	)
	return cmd
}

// banSubjectCommand takes the subject as arguments, because --user is the admin's own login.
func banSubjectCommand(name, short string) *cobra.Command {
	return &cobra.Command{
		Use: name + " client|user|address NAME", Short: short, Args: cobra.ExactArgs(2),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return cobra.NoFileCompletions(cmd, args, typed)
			}
			return completeWords("client", "user", "address")(cmd, args, typed)
		},
	}
}

func banSubject(args []string) (managed.Ban, error) {
	switch args[0] {
	case "client":
		return managed.Ban{Client: args[1]}, nil
	case "user":
		return managed.Ban{User: args[1]}, nil
	case "address":
		return managed.Ban{Address: args[1]}, nil
	default:
		return managed.Ban{}, usagef("cannot ban a %q: write client, user or address", args[0])
	}
}

func endOfBan(ban managed.Ban) string {
	if ban.Until.IsZero() {
		return "it is lifted"
	}
	return ban.Until.Format(time.RFC3339)
}

func banAddCommand(r *remote) *cobra.Command {
	cmd := banSubjectCommand("add", "Add a ban, and disconnect the clients that it matches")
	cmd.Example = "  waybill ban add client sensor-17 --for 2h --reason 'floods dock/#'\n  waybill ban add address 192.0.2.0/24"
	length := cmd.Flags().Duration("for", 0, "end the ban after this `duration`, such as 90m")
	until := cmd.Flags().Time("until", time.Time{}, []string{time.RFC3339, time.DateOnly}, "end the ban at this `time`, such as 2027-01-05T08:00:00Z")
	reason := cmd.Flags().String("reason", "", "explain the ban to other admins with this `text`")
	cmd.MarkFlagsMutuallyExclusive("for", "until")
	return adminAction(r, cmd, func(cmd *cobra.Command, e *endpoint, args []string) (ban managed.Ban, sentence string, err error) {
		if ban, err = banSubject(args); err != nil {
			return ban, "", err
		}
		ban.Until, ban.Reason = *until, *reason
		if cmd.Flags().Changed("for") {
			ban.Until = time.Now().Add(*length)
		}
		err = e.call(cmd.Context(), http.MethodPost, "/v1/bans", ban, &ban)
		return ban, "Banned the " + ban.Subject() + " until " + endOfBan(ban) + ".", err
	})
}

func removeBan(cmd *cobra.Command, e *endpoint, args []string) (acknowledged, string, error) {
	ban, err := banSubject(args)
	if err == nil {
		err = e.call(cmd.Context(), http.MethodDelete, "/v1/bans?"+url.Values{args[0]: {args[1]}}.Encode(), nil, nil)
	}
	return acknowledged{true}, "Lifted the ban of the " + ban.Subject() + ".", err
}
