package cli

// This file holds what the ledger's commands share: their client, their files, and the wait for a commit.

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

// maxLedgerFile is above the genesis file of the largest network.
const maxLedgerFile = 4 << 20

// require marks flags without which a command is wrongly used.
func require(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		_ = cmd.MarkFlagRequired(name) // It fails only for a flag that does not exist.
	}
}

// withClient is the RunE of a command that uses a node's ledger.
func (r *remote) withClient(run func(cmd *cobra.Command, c *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		e, err := r.connect(cmd)
		if err != nil {
			return err
		}
		err = run(cmd, &client.Client{URL: e.url, User: e.user, Password: e.password, HTTP: e.http}, args)
		unsettled, isUnsettled := errors.AsType[*client.UnsettledError](err)
		failed, isTransport := errors.AsType[*url.Error](err)
		switch {
		case isUnsettled && unsettled.Journalled:
			return fmt.Errorf("the op has not committed yet: it is on the node's disk with op_id %s, and commits when the network has a quorum (more than two thirds of the votes); see 'waybill status'",
				unsettled.OpID)
		case isUnsettled && isTransport && !neverSent(failed):
			return fmt.Errorf("the node did not answer (%w): the op may still take effect, with op_id %s", failed.Err, unsettled.OpID)
		case isTransport:
			return e.unreachable(failed)
		}
		return err
	}
}

// neverSent reports whether a request failed before the node could have read it.
func neverSent(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	return ok && failed.Op == "dial" || errors.As(err, new(*tls.CertificateVerificationError)) ||
		errors.Is(err, http.ErrSchemeMismatch) || isRefusedHandshake(err)
}

// commitWait is the flag --wait, of a command that changes the ledger.
type commitWait struct{ timeout *time.Duration }

func waitFlag(cmd *cobra.Command) commitWait {
	return commitWait{cmd.Flags().Duration("wait", 30*time.Second, "how long to wait for the commit; after that the exit status is 1, but the change may still commit")}
}

// context always leaves time to hand the op over.
func (w commitWait) context(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	return context.WithTimeout(cmd.Context(), max(*w.timeout, time.Second))
}

// changeCommand completes a command that changes the directory, with one argument unless it has set Args.
// change returns the sentence that says what it did.
func (r *remote) changeCommand(cmd *cobra.Command, change func(ctx context.Context, c *client.Client, arg string) (string, error)) *cobra.Command {
	asJSON, wait := jsonFlag(cmd), waitFlag(cmd)
	if cmd.Args == nil {
		cmd.Args = cobra.ExactArgs(1)
	}
	cmd.RunE = r.withClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
		ctx, stop := wait.context(cmd)
		defer stop()
		done, err := change(ctx, c, cmd.Flags().Arg(0))
		if *asJSON {
			return printResult(cmd.OutOrStdout(), op.Result{OK: true, Detail: done}, err)
		}
		if err == nil {
			fmt.Fprintln(cmd.OutOrStdout(), harmless(done))
		}
		return err
	})
	return cmd
}

// printResult prints what an op gave as JSON or, if it was refused, the result that says so. It returns err.
func printResult[T any](w io.Writer, done T, err error) error {
	if err == nil {
		return printJSON(w, done)
	}
	if refusal, ok := errors.AsType[*op.Refusal](err); ok {
		return errors.Join(err, printJSON(w, op.Result{Code: refusal.Code, Detail: refusal.Detail}))
	}
	return err
}

// readFile parses a file, however it was saved, and names it in any error.
func readFile[T any](path string, parse func([]byte) (T, error)) (parsed T, err error) {
	text, err := textfile.Read(path, maxLedgerFile)
	if err != nil {
		return parsed, err
	}
	if parsed, err = parse([]byte(text)); err != nil {
		return parsed, fmt.Errorf("%s: %w", path, err)
	}
	return parsed, nil
}

func readPrivateKey(cmd *cobra.Command, path string) (ed25519.PrivateKey, error) {
	warn(cmd, textfile.Exposure(path, textfile.GroupAndOthers))
	return readFile(path, op.ParsePrivateKey)
}

// timeForms is the help for what parseTime accepts.
const timeForms = "2026-01-05T08:00:00Z, 2026-01-05, or how long ago, such as 2h"

// parseTime reads a flag's value in RFC 3339, as a date in UTC, or as a duration before now. "" is the zero time.
func parseTime(flag, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if ago, err := time.ParseDuration(text); err == nil {
		return time.Now().Add(-ago.Abs()), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	return time.Time{}, usagef("--%s %s: write a time as 2026-01-05T08:00:00Z, or how long ago as 90m", flag, text)
}

// joined lists names with commas.
func joined[T ~string](names []T) string {
	texts := make([]string, len(names))
	for i, name := range names {
		texts[i] = string(name)
	}
	return strings.Join(texts, ", ")
}
