package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/audit"
	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

func auditWhoCommand(r *remote) *cobra.Command {
	l := auditList[query.Tally]{
		route: "who", headings: []string{"NODE", "CLIENT", "USER", "MESSAGES", "FIRST", "LAST"}, none: "Nobody was sent such a message.",
		rows: func(t *table, row *query.Tally) {
			t.row(row.Node, row.Client, row.User, row.Count, auditTime(row.First), auditTime(row.Last))
		},
	}
	return l.command(&cobra.Command{
		Use: "who [MESSAGE_ID | TOPIC_FILTER]", Short: "List who was sent a message, or the messages on a topic", Args: cobra.MaximumNArgs(1),
		Example: "  waybill audit who 'patients/#' --since 24h",
		PreRunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if _, err := mqtt.ParseMessageID(args[0]); err == nil {
				return cmd.Flags().Set("message", args[0])
			}
			return cmd.Flags().Set("topic", args[0])
		},
	}, r, "topic", "message", "recipient", "min")
}

func auditDeniedCommand(r *remote) *cobra.Command {
	l := auditList[query.Tally]{
		route: "denied", none: "Nobody was refused.",
		headings: []string{"COUNT", "CLIENT", "USER", "ACTION", "REASON", "LAST", "ADDRESS", "TOPIC"},
		rows: func(t *table, row *query.Tally) {
			t.row(row.Count, row.Client, row.User, row.Action, row.Reason, auditTime(row.Last), row.Address, row.Topic)
		},
	}
	return l.command(&cobra.Command{Use: "denied", Short: "List the clients whose logins, subscriptions or messages were refused"}, r, "topic", "action", "reason", "min")
}

func auditDropoutsCommand(r *remote) *cobra.Command {
	l := auditList[query.Tally]{
		route: "dropouts", headings: []string{"COUNT", "CLIENT", "USER", "FIRST", "LAST", "ADDRESS"}, none: "Nobody dropped out.",
		rows: func(t *table, row *query.Tally) {
			t.row(row.Count, row.Client, row.User, auditTime(row.First), auditTime(row.Last), row.Address)
		},
	}
	return l.command(&cobra.Command{Use: "dropouts", Short: "List the clients that lost their connections without disconnecting"}, r, "reason", "min")
}

func auditUndeliveredCommand(r *remote) *cobra.Command {
	l := auditList[trail.Record]{
		route: "undelivered", headings: []string{"TIME", "MESSAGE", "FROM", "TOPIC", "TO", "WHY"}, none: "Every message was delivered in full.",
		rows: func(t *table, rec *trail.Record) {
			message := rec.Message
			if message == "" && rec.Count > 0 {
				message = fmt.Sprint("count ", rec.Count)
			}
			for _, s := range query.Shortfalls(rec) {
				t.row(auditTime(rec.Time), message, publisherOf(rec), rec.Topic, s.To, s.Reason)
			}
		},
	}
	return l.command(&cobra.Command{Use: "undelivered", Short: "List the messages that were not delivered in full, and why"}, r, "topic", "message", "recipient")
}

// publisherOf is "" for a replay, whose client is its recipient.
func publisherOf(rec *trail.Record) string {
	if rec.Action == trail.Replay {
		return rec.Origin
	}
	return cmp.Or(rec.Client, rec.Origin)
}

func auditRecordsCommand(r *remote) *cobra.Command {
	l := auditList[trail.Record]{
		route: "records", none: "There is no such record.", rows: recordRow,
		headings: []string{"SEQ", "TIME", "ACTION", "OUTCOME", "REASON", "CLIENT", "USER", "TOPIC", "MESSAGE", "DETAIL"},
	}
	return l.command(&cobra.Command{Use: "records", Short: "List the records of the audit trail"}, r, append(recordFilters(), "order")...)
}

func recordFilters() []string {
	return []string{"topic", "message", "recipient", "action", "outcome", "reason", "after"}
}

func recordRow(t *table, rec *trail.Record) {
	const shown = 3
	var notes []string
	if rec.Count > 0 {
		notes = append(notes, fmt.Sprint("count ", rec.Count))
	}
	for _, to := range rec.Recipients[:min(shown, len(rec.Recipients))] {
		notes = append(notes, cmp.Or(to.Client, to.Group)+" "+string(to.Outcome))
	}
	if more := len(rec.Recipients) - shown; more > 0 {
		notes = append(notes, fmt.Sprint(more, " more"))
	}
	for _, hop := range rec.Hops {
		notes = append(notes, hop.Node+" "+string(hop.Outcome))
	}
	if rec.Detail != "" {
		notes = append(notes, rec.Detail)
	}
	t.row(rec.Seq, auditTime(rec.Time), rec.Action, rec.Outcome, rec.Reason, rec.Client, rec.User, rec.Topic, rec.Message, strings.Join(notes, ", "))
}

func auditWatchCommand(r *remote) *cobra.Command {
	cmd := &cobra.Command{Use: "watch", Short: "Print each audit record as it is written", Args: cobra.NoArgs}
	f, asJSON := auditFilterFlags(cmd, r, recordFilters()...), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		e, q, err := f.connect(cmd)
		if err != nil {
			return err
		}
		if q.Has("after") || q.Has("since") {
			if err := reportAuditGaps(cmd, e, q); err != nil {
				return err
			}
		}
		stream, err := e.open(cmd.Context(), http.MethodGet, "/v1/audit/stream?"+q.Encode(), nil)
		if err != nil {
			return err
		}
		defer stream.Close()
		var resume string
		for decoder, t := json.NewDecoder(stream), newTable(cmd.OutOrStdout()); err == nil; {
			var rec trail.Record
			if err := decoder.Decode(&rec); err != nil {
				if cmd.Context().Err() == nil {
					return fmt.Errorf("the node ended the stream (%w)%s", err, resume)
				}
				break
			}
			if resume = fmt.Sprint(": resume with --after ", rec.Seq); *asJSON {
				err = printJSON(cmd.OutOrStdout(), rec)
			} else {
				recordRow(t, &rec)
				err = t.flush()
			}
		}
		return err
	}
	return cmd
}

func auditCheckCommand(r *remote) *cobra.Command {
	cmd := &cobra.Command{Use: "check --policy FILE", Short: "List the deliveries that violated a data-sharing policy, and exit with 1 if any did", Args: cobra.NoArgs}
	path := cmd.Flags().String("policy", "", "the YAML or JSON `file` with the policy")
	f, asJSON := auditFilterFlags(cmd, r, "topic", "message", "recipient"), jsonFlag(cmd)
	l := auditList[query.Breach]{
		route: "check", headings: []string{"TIME", "MESSAGE", "TOPIC", "NODE", "CLIENT", "USER", "BREAKS"}, none: "No delivery broke the policy.",
		rows: func(t *table, b *query.Breach) {
			for _, to := range b.Recipients {
				t.row(auditTime(b.Time), b.Message, b.Topic, to.Node, to.Client, to.User, strings.Join(b.Rules, ", "))
			}
			for _, hop := range b.Hops {
				t.row(auditTime(b.Time), b.Message, b.Topic, hop.Node, "", "", strings.Join(b.Rules, ", "))
			}
		},
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *path == "" {
			return usagef("name the policy with --policy FILE")
		}
		text, err := textfile.Read(*path, query.MaxPolicy)
		if err != nil {
			return err
		}
		l.body = rawBody(text)
		if _, err := query.ParsePolicy(l.body); err != nil {
			return fmt.Errorf("%s: %w", *path, err)
		}
		breaches, err := l.print(cmd, f, *asJSON)
		if err == nil && breaches > 0 {
			return errReported
		}
		return err
	}
	return cmd
}

func auditTraceCommand(r *remote) *cobra.Command {
	cmd := &cobra.Command{Use: "trace MESSAGE_ID", Short: "Follow one message across nodes", Args: cobra.ExactArgs(1)}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if _, err := mqtt.ParseMessageID(args[0]); err != nil {
			return usagef("%v; 'waybill audit records' lists message ids", err)
		}
		e, err := r.connect(cmd)
		if err != nil {
			return err
		}
		var trace audit.Trace
		if err := e.call(cmd.Context(), http.MethodGet, "/v1/audit/messages/"+url.PathEscape(args[0]), nil, &trace); err != nil {
			return err
		}
		var inconclusive error
		if !slices.ContainsFunc(trace.Answers, func(a audit.Answer) bool { return a.Known }) {
			inconclusive = errors.New("no node that answered has a record of the message: try again when the others can be reached")
		}
		if *asJSON {
			return errors.Join(printJSON(cmd.OutOrStdout(), trace), inconclusive)
		}
		return errors.Join(printTrace(cmd.OutOrStdout(), &trace), inconclusive)
	}
	return cmd
}

func printTrace(out io.Writer, trace *audit.Trace) error {
	t := newTable(out, "NODE", "STEP", "WHO", "USER", "OUTCOME", "REASON", "TIME", "TOPIC")
	for _, a := range trace.Answers {
		node := a.Member + "/" + a.Node
		if a.Incomplete {
			t.row(node, "no record", "", "", "", "its trail has gaps", "", "")
		} else if !a.Known {
			t.row(node, "no record", "", "", "", "", "", "")
		} else if !a.Disclosed {
			t.row(node, "received", "", "", "", "", "", "")
			for _, outcome := range []trail.Outcome{trail.Queued, trail.Sent, trail.Acknowledged, trail.Dropped} {
				if n := a.Outcomes[outcome]; n > 0 {
					t.row(node, "to", fmt.Sprint(n, " not named"), "", outcome, "", "", "")
				}
			}
		}
		for _, rec := range a.Records {
			t.row(node, rec.Action, cmp.Or(rec.Client, rec.Origin), rec.User, rec.Outcome, rec.Reason, auditTime(rec.Time), rec.Topic)
			for _, to := range rec.Recipients {
				t.row(node, "to", cmp.Or(to.Client, to.Group), to.User, to.Outcome, to.Reason, "", "")
			}
			for _, hop := range rec.Hops {
				t.row(node, "to peer", hop.Node, "", hop.Outcome, hop.Reason, "", "")
			}
		}
	}
	for _, s := range trace.Unanswered {
		t.row(s.Node, "no answer", "", "", "", s.Reason, "", "")
	}
	return t.flush()
}
