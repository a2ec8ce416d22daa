package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

func passwdCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "passwd FILE USER",
		Short: "Add a user to a password file, or change a password",
		Long: "Adds a user to a password file in Mosquitto's format, or changes a password. The file is created if it does not exist.\n\n" +
			"The password comes from " + passwordVariable + ", a prompt, or the first line of standard input.",
		Args: cobra.ExactArgs(2),
	}
	remove := cmd.Flags().Bool("delete", false, "remove the user from the file")
	form := cmd.Flags().String("hash", "pbkdf2", "the hash `algorithm`: pbkdf2, which Mosquitto 2.0 also reads, or argon2id, which is stronger and slower")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		path, user, hashed := args[0], args[1], ""
		if err := auth.CheckUser(user); err != nil {
			return usageError{err}
		}
		if !*remove {
			if hashed, err = newHash(cmd, *form); err != nil {
				return err
			}
		}
		text, err := textfile.Read(path, auth.MaxFileSize)
		if err != nil && (*remove || !errors.Is(err, fs.ErrNotExist)) {
			return err
		}
		text, existed := auth.SetPassword(text, user, hashed)
		done := "Added the user"
		switch {
		case *remove && !existed:
			return fmt.Errorf("%s has no user %s", path, user)
		case *remove:
			done = "Removed the user"
		case existed:
			done = "Changed the password of"
		}
		if err := textfile.Replace(path, text); err != nil {
			return fmt.Errorf("cannot write %s: %w", path, err)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s %s. If the node is running, apply the change with 'waybill reload'.\n", done, harmless(user))
		return nil
	}
	return cmd
}

// hashForms lists the values of --hash.
func hashForms() []string { return []string{"pbkdf2", "argon2id"} }

func checkHashForm(form string) error {
	if !slices.Contains(hashForms(), form) {
		return usagef("--hash must be %s, not %q", strings.Join(hashForms(), " or "), form)
	}
	return nil
}

func newHash(cmd *cobra.Command, form string) (string, error) {
	if err := checkHashForm(form); err != nil {
		return "", err
	}
	password, err := newPassword(cmd)
	switch {
	case err != nil:
		return "", err
	case password == "" || len(password) > auth.MaxPasswordSize:
		return "", fmt.Errorf("a password must have 1 to %d bytes: give one in %s or on standard input", auth.MaxPasswordSize, passwordVariable)
	case form == "argon2id":
		return auth.HashArgon2id(password), nil
	default:
		return auth.HashPBKDF2(password)
	}
}

func newPassword(cmd *cobra.Command) (string, error) {
	if password, ok := os.LookupEnv(passwordVariable); ok {
		return password, nil
	}
	return askNewPassword(cmd)
}

// askNewPassword prompts twice at a terminal, and otherwise reads the first line of standard input.
func askNewPassword(cmd *cobra.Command) (string, error) {
	fd, ok := terminalInput(cmd)
	if !ok {
		lines := bufio.NewScanner(cmd.InOrStdin())
		if lines.Scan(); lines.Err() != nil {
			return "", fmt.Errorf("cannot read a password of at most %d bytes: %w", auth.MaxPasswordSize, lines.Err())
		}
		return strings.TrimPrefix(lines.Text(), "\ufeff"), nil
	}
	password, err := promptSecret(cmd, fd, "New password")
	if err != nil {
		return "", err
	}
	again, err := promptSecret(cmd, fd, "Repeat the password")
	if err == nil && again != password {
		err = errors.New("the two passwords differ: nothing was changed")
	}
	return password, err
}
