// Package cli is the command line: flags and printing only, a file for each command.
package cli

//go:generate go test -run TestReferencePagesAreCurrent -update

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The exit statuses.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

const rootHelp = `Waybill is an MQTT broker for companies that work together, where each runs its own nodes.

A node is one broker. A member is a company that runs nodes, and the members form a network.
Their nodes forward the topics that they choose to share, and keep a common ledger of assets,
such as pallets or production orders. Each node also keeps an audit trail of its messages.

TLS, single sign-on, shared topics, bridges and webhooks are set in the node's waybill.yaml.`

// errReported ends a command with status 1 when it has already said why.
var errReported = errors.New("failed")

// usageError ends a command with status 2.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// addCommands sorts them under the headings of the help.
func addCommands(root *cobra.Command) {
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Run a node:", serveCommand(), statusCommand(), passwdCommand(), configCommand(), backupCommand(), restoreCommand(), replicaCommand(), ngsiCommand())
	group("Manage a running node:", userCommand(), roleCommand(), clientCommand(), banCommand(), retainedCommand(), reloadCommand())
	group("Form a network:", testnetCommand(), initCommand(), networkCommand())
	group("Use the ledger and the audit trail:", assetCommand(), actorCommand(), modelCommand(), auditCommand(), verifyCommand(), forgetCommand())
	group("Publish, subscribe and measure:", pubCommand(), subCommand(), demoCommand(), probeCommand(), simCommand())
	root.AddCommand(versionCommand())
}

// Main runs the process's command line and returns its exit status.
// The first SIGINT or SIGTERM cancels the command's context, and a second ends the process.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	return Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
}

// rootCommand returns the tree of all commands, connected to the given streams.
func rootCommand(stdin io.Reader, stdout, stderr io.Writer) *cobra.Command {
	root := &cobra.Command{
		Use:           "waybill",
		Short:         "An MQTT broker for companies that work together, where each runs its own nodes",
		Long:          rootHelp,
		Example:       "  waybill serve   # run a broker on 127.0.0.1:1883\n  waybill demo    # watch a network of four companies",
		Version:       versionLine(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("{{.Version}}\n")
	addCommands(root)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	addCompletion(root)
	return root
}

// Run runs one command line and returns its exit status.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := rootCommand(stdin, stdout, stderr)
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra would read the process's own.
	started := false
	prepare(root, &started)

	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return exitDone
	case errors.Is(err, errReported):
		return exitFailed
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		fmt.Fprintln(stderr, "waybill:", harmless(line))
	}
	printLines(stderr, "waybill: ", loginRemedy(cmd, err))
	if started && !errors.As(err, new(usageError)) {
		return exitFailed
	}
	fmt.Fprintf(stderr, "Usage: %s\nRun '%s --help' for details.\n", cmd.UseLine(), cmd.CommandPath())
	return exitUsage
}

// prepare makes every command note that it has started: cobra's errors before that are about usage.
// It words the errors for a wrong number of arguments and for missing flags. A command that only groups others
// gets to refuse a name that is not among them.
func prepare(cmd *cobra.Command, started *bool) {
	if checkCount := cmd.Args; checkCount != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			if checkCount(cmd, args) != nil {
				return usagef("wrong number of arguments (%d given): follow the usage below", len(args))
			}
			return missingFlags(cmd)
		}
	}
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*started = true
			return run(cmd, args)
		}
	} else if !cmd.Runnable() {
		cmd.Args, cmd.RunE = cobra.ArbitraryArgs, refuseUnknown
		cmd.FParseErrWhitelist.UnknownFlags = true
		cmd.SuggestionsMinimumDistance = 2
	}
	for _, child := range cmd.Commands() {
		prepare(child, started)
	}
}

// missingFlags names the required flags that were not given.
func missingFlags(cmd *cobra.Command) error {
	var missing []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if _, required := f.Annotations[cobra.BashCompOneRequiredFlag]; required && !f.Changed {
			missing = append(missing, "--"+f.Name)
		}
	})
	if len(missing) > 0 {
		return usagef("this command needs %s", joined(missing))
	}
	return nil
}

func refuseUnknown(cmd *cobra.Command, args []string) error {
	var names []string
	for _, child := range cmd.Commands() {
		if child.IsAvailableCommand() {
			names = append(names, child.Name())
		}
	}
	if len(args) == 0 {
		return usagef("name a command: %s", strings.Join(names, ", "))
	}
	if section := strings.TrimSuffix(args[0], "s") + "s"; !cmd.HasParent() && (section == "bridges" || section == "webhooks") {
		return usagef("unknown command %q: list %s in waybill.yaml, apply them with 'waybill reload', and watch them with 'waybill status'", args[0], section)
	}
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return usagef("unknown command %q: did you mean %s?", args[0], strings.Join(near, " or "))
	}
	return usagef("unknown command %q: the commands are %s", args[0], strings.Join(names, ", "))
}

// dirFlag adds --dir.
func dirFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("dir", "./waybill-data", "the `directory` with the node's config, keys and data")
}
