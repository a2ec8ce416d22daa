package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

const passwordVariable = "WAYBILL_PASSWORD"

// loginPassword is empty if there is neither the variable nor a terminal: a node without passwords needs none.
func loginPassword(cmd *cobra.Command, user string) (string, error) {
	if password, ok := os.LookupEnv(passwordVariable); ok {
		return password, nil
	}
	if fd, ok := terminalInput(cmd); ok {
		return promptSecret(cmd, fd, "Password for "+harmless(user))
	}
	return "", nil
}

func terminalInput(cmd *cobra.Command) (fd int, ok bool) {
	file, ok := cmd.InOrStdin().(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

// promptSecret reads a line without echo. The terminal is raw meanwhile, so Ctrl-C ends the read and it is restored.
func promptSecret(cmd *cobra.Command, fd int, prompt string) (secret string, err error) {
	state, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	secret, err = term.NewTerminal(terminalOf{cmd}, "").ReadPassword(prompt + ": ")
	if restoreErr := term.Restore(fd, state); err == nil {
		err = restoreErr
	}
	if err != nil {
		return "", fmt.Errorf("no password was entered (%w)", err)
	}
	return secret, nil
}

// terminalOf prompts on standard error, which leaves standard output to the command's result.
type terminalOf struct{ cmd *cobra.Command }

func (t terminalOf) Read(p []byte) (int, error)  { return t.cmd.InOrStdin().Read(p) }
func (t terminalOf) Write(p []byte) (int, error) { return t.cmd.ErrOrStderr().Write(p) }
