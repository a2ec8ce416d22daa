package cli

// This file holds the commands that manage roles.

import (
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/auth/managed"
	"github.com/waybill-broker/waybill/internal/web/adminapi"
)

func roleCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "role", Short: "Manage the roles that give users access to topics (role-based access control)"}
	r := remoteFlags(cmd)
	cmd.AddCommand(
		rolePutCommand(r),
		namedAction(r, "delete NAME", "Delete a role, and remove it from its users", http.MethodDelete, "/v1/roles/%s", "Deleted the role %s."),
		listing[adminapi.Role]{
			path: "/v1/roles", headings: []string{"ROLE", "RULES"},
			cells: func(role adminapi.Role) []any { return []any{role.Name, joined(describeRules(role))} },
		}.command(r, &cobra.Command{Use: "list", Short: "List the managed roles", Args: cobra.NoArgs}),
	)
	return cmd
}

func describeRules(role adminapi.Role) (rules []string) {
	for _, rule := range role.Rules {
		rules = append(rules, rule.Access+" "+rule.Topic)
	}
	for _, acl := range role.ACLs {
		verdict := "deny"
		if acl.Allow {
			verdict = "allow"
		}
		rules = append(rules, fmt.Sprint(verdict, " ", acl.Type, " ", acl.Topic))
	}
	return rules
}

func rolePutCommand(r *remote) *cobra.Command {
	cmd := &cobra.Command{
		Use: "put NAME", Short: "Add a role, or replace its rules", Args: cobra.ExactArgs(1),
		Long:    "Adds a role, or replaces its rules. In a filter, %u stands for the user name and %c for the client id.",
		Example: "  waybill role put dock --readwrite 'dock/%u/#' --read 'plan/#' --deny 'plan/payroll/#'",
	}
	accesses := []auth.Access{auth.Read, auth.Write, auth.ReadWrite, auth.Deny}
	filters := map[auth.Access]*[]string{}
	for _, access := range accesses {
		filters[access] = cmd.Flags().StringArray(string(access), nil, fmt.Sprintf("add a %s rule for the topics that this `filter` matches; may be repeated", access))
	}
	return adminAction(r, cmd, func(cmd *cobra.Command, e *endpoint, args []string) (role adminapi.Role, sentence string, err error) {
		rules := []managed.Rule{}
		for _, access := range accesses {
			for _, filter := range *filters[access] {
				rules = append(rules, managed.Rule{Topic: filter, Access: string(access)})
			}
		}
		err = e.call(cmd.Context(), http.MethodPut, "/v1/roles/"+pathSegment(args[0]), adminapi.RoleChange{Rules: &rules}, &role)
		return role, fmt.Sprintf("Stored the role %s, with %s.", role.Name, counted(len(role.Rules), "rule")), err
	})
}
