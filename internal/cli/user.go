package cli

// This file holds the commands that manage users.

import (
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/web/adminapi"
)

// newPasswordVariable is apart from passwordVariable, which holds the password of the admin who runs the command.
const newPasswordVariable = "WAYBILL_NEW_PASSWORD"

func userCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "user", Short: "Manage the users that a member's nodes share",
		Long: "Managed users are stored in the nodes instead of in a password file. They need auth.managed_users: true in the config.\n" +
			"For single sign-on with OpenID Connect, set auth.jwt instead.",
	}
	r := remoteFlags(cmd)
	list := &cobra.Command{Use: "list", Short: "List the managed users", Args: cobra.NoArgs}
	cmd.AddCommand(
		userPutCommand(r),
		namedAction(r, "delete NAME", "Delete a user, and disconnect its clients", http.MethodDelete, "/v1/users/%s", "Deleted the user %s."),
		listing[adminapi.User]{
			path: "/v1/users", query: prefixQuery(list, "list only the users whose names start with this `text`"),
			headings: []string{"USER", "ROLES", "GROUPS", "LOGIN"},
			cells:    func(u adminapi.User) []any { return []any{u.Name, joined(u.Roles), joined(u.Groups), loginOf(u)} },
		}.command(r, list),
	)
	return cmd
}

func loginOf(user adminapi.User) string {
	switch {
	case user.Disabled:
		return "disabled"
	case user.HasPassword:
		return "password"
	default:
		return "no password"
	}
}

func userPutCommand(r *remote) *cobra.Command {
	cmd := &cobra.Command{
		Use: "put NAME", Short: "Add or change a user", Args: cobra.ExactArgs(1),
		Long: "Adds or changes a user. A setting that you leave out does not change.\n\n" +
			"The new password comes from " + newPasswordVariable + ", a prompt, or the first line of standard input.\n" +
			"An empty one leaves the password as it is.\n\n" +
			"With --dir, it writes to the store of a node that is not running, and needs no login. Use that to create the first admin.",
		Example: "  waybill user put ada --role admin --dir /var/lib/waybill\n  waybill user put dock7 --role dock --user ada\n" +
			"  waybill user put dock7 --disabled --keep-password --user ada",
	}
	flags := cmd.Flags()
	roles := flags.StringSlice("role", nil, "the `names` of all the user's roles; \"\" for none")
	disabled := flags.Bool("disabled", false, "refuse the user's logins; --disabled=false allows them again")
	clientID := flags.String("client-id", "", "the only client `id` with which the user may log in; \"\" for any")
	keepPassword := flags.Bool("keep-password", false, "keep the current password, and do not ask for one")
	form := flags.String("hash", "pbkdf2", "the hash `algorithm`: pbkdf2, or argon2id, which is stronger and slower")
	dir := flags.String("dir", "", "write to the stopped node in this `directory`, instead of calling --url")
	return adminAction(r, cmd, func(cmd *cobra.Command, e *endpoint, args []string) (user adminapi.User, sentence string, err error) {
		var change adminapi.UserChange
		if flags.Changed("role") {
			change.Roles = new(append([]string{}, *roles...))
		}
		if flags.Changed("disabled") {
			change.Disabled = disabled
		}
		if flags.Changed("client-id") {
			change.ClientID = clientID
		}
		if !*keepPassword {
			if err := readUserPassword(cmd, *form, &change); err != nil {
				return user, "", err
			}
		}
		if *dir != "" {
			user, err = node.PutUserWhileStopped(*dir, args[0], change)
		} else {
			err = e.call(cmd.Context(), http.MethodPut, "/v1/users/"+pathSegment(args[0]), change, &user)
		}
		return user, fmt.Sprintf("Stored the user %s (%s).", user.Name, strings.Join(append([]string{loginOf(user)}, user.Roles...), ", ")), err
	})
}

func readUserPassword(cmd *cobra.Command, form string, change *adminapi.UserChange) (err error) {
	if err := checkHashForm(form); err != nil {
		return err
	}
	password, isSet := os.LookupEnv(newPasswordVariable)
	if !isSet {
		password, err = askNewPassword(cmd)
	}
	switch {
	case err != nil || password == "":
	case len(password) > auth.MaxPasswordSize:
		err = fmt.Errorf("the password is too long: use at most %d bytes", auth.MaxPasswordSize)
	case form == "argon2id":
		change.PasswordHash = new(auth.HashArgon2id(password))
	default:
		change.Password = &password
	}
	return err
}
