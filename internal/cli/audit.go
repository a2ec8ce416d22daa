package cli

// This file holds the audit command, and what its questions share: the filters and the paging.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/web/auditapi"
	"github.com/waybill-broker/waybill/internal/web/call"
)

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "audit", Short: "Search a node's audit trail",
		Long: "The audit trail is a node's tamper-evident log of logins, subscriptions, messages and deliveries.\n" +
			"These commands need an auditor or an admin.",
	}
	r := remoteFlags(cmd)
	cmd.AddCommand(
		auditWhoCommand(r), auditTraceCommand(r), auditUndeliveredCommand(r), auditDeniedCommand(r), auditDropoutsCommand(r),
		auditCheckCommand(r), auditRecordsCommand(r), auditWatchCommand(r), auditExportCommand(r), auditPlansCommand(r), auditVerifyCommand(r),
		auditReceiptCommand(r),
	)
	return cmd
}

// auditFilter is the flags that select records.
type auditFilter struct {
	remote  *remote
	values  map[string]*string // by parameter
	payload string
}

// auditFilterFlags adds the filters that all questions take, and those named.
func auditFilterFlags(cmd *cobra.Command, r *remote, more ...string) *auditFilter {
	f := &auditFilter{remote: r, values: map[string]*string{}}
	usage := map[string]string{
		"since":     "start at this `time`: " + timeForms,
		"until":     "end at this `time`",
		"client":    "select what the client with this `id` did",
		"by":        "select what this `user` did",
		"topic":     "select the topics that this `filter` matches",
		"message":   "select the message with this `id`",
		"recipient": "select the messages for the client with this `id`",
		"action":    "select these `actions`, such as publish,will",
		"outcome":   "select this `outcome`: done or refused",
		"reason":    "select this `reason`, such as forbidden",
		"after":     "start after the record with this sequence `number`",
		"order":     "the sort `order`: oldest (the default) or newest first",
		"min":       "leave out the rows with a lower `count`",
	}
	for _, name := range append([]string{"since", "until", "client", "by"}, more...) {
		parameter := name
		if name == "by" { // --user is who asks.
			parameter = "user"
		}
		f.values[parameter] = cmd.Flags().String(name, "", usage[name])
		if name == "message" {
			cmd.Flags().StringVar(&f.payload, "payload", "", "select the messages whose payload is this `file`")
		}
	}
	return f
}

// connect returns the node, and the flags as the parameters of a route.
func (f *auditFilter) connect(cmd *cobra.Command) (*endpoint, url.Values, error) {
	q := url.Values{}
	for name, value := range f.values {
		if *value != "" {
			q.Set(name, *value)
		}
	}
	for _, name := range []string{"since", "until"} {
		if ago, err := time.ParseDuration(q.Get(name)); err == nil {
			q.Set(name, time.Now().Add(-ago.Abs()).UTC().Format(time.RFC3339Nano))
		}
	}
	e, err := f.remote.connect(cmd)
	if err != nil || f.payload == "" {
		return e, q, err
	}
	payload, err := os.ReadFile(f.payload)
	if err != nil {
		return nil, nil, fmt.Errorf("--payload: %w", err)
	}
	var answer auditapi.Digest
	err = e.call(cmd.Context(), http.MethodPost, "/v1/audit/digest", rawBody(payload), &answer)
	q.Set("digest", answer.Digest)
	return e, q, err
}

// auditList is a question whose answer is a list of T.
type auditList[T any] struct {
	route    string
	body     rawBody // posted, unless it is nil
	headings []string
	rows     func(*table, *T)
	none     string // is printed in place of an empty table
}

// print writes the answer page by page, as a table or as one JSON list, and returns the number of items.
func (l *auditList[T]) print(cmd *cobra.Command, f *auditFilter, asJSON bool) (count int, err error) {
	e, q, err := f.connect(cmd)
	if err != nil {
		return 0, err
	}
	out, asked := cmd.OutOrStdout(), maps.Clone(q)
	var t *table
	var gaps auditGaps
	for {
		page, err := l.page(cmd.Context(), e, q)
		if err != nil {
			return count, err
		}
		gaps.add(page.Gaps)
		for i := range page.Items {
			if asJSON {
				err = printItem(out, &page.Items[i], count == 0)
			} else {
				if t == nil {
					t = newTable(out, l.headings...)
				}
				l.rows(t, &page.Items[i])
			}
			if count++; err != nil {
				return count, err
			}
		}
		if t != nil {
			if err := t.flush(); err != nil {
				return count, err
			}
		}
		if page.Next == nil {
			return count, errors.Join(l.end(out, count, gaps, asJSON), gaps.report(cmd, asked, count == 0))
		}
		q.Set("after", *page.Next)
	}
}

func (l *auditList[T]) page(ctx context.Context, e *endpoint, q url.Values) (page auditapi.List[T], err error) {
	q.Set("limit", strconv.Itoa(call.MaxLimit))
	path := "/v1/audit/" + l.route + "?" + q.Encode()
	if l.body != nil {
		err = e.call(ctx, http.MethodPost, path, l.body, &page)
	} else {
		err = e.call(ctx, http.MethodGet, path, nil, &page)
	}
	return page, err
}

func printItem[T any](out io.Writer, item *T, first bool) error {
	if first {
		fmt.Fprintln(out, `{"items":[`)
	} else {
		fmt.Fprint(out, ",")
	}
	return printJSON(out, item)
}

func (l *auditList[T]) end(out io.Writer, count int, gaps auditGaps, asJSON bool) (err error) {
	switch {
	case asJSON && count == 0:
		err = printJSON(out, auditapi.List[T]{List: call.NewList[T](nil, ""), Gaps: gaps})
	case asJSON && len(gaps) > 0:
		fmt.Fprint(out, `],"next":null,"gaps":`)
		err = printJSON(out, gaps)
		fmt.Fprintln(out, "}")
	case asJSON:
		_, err = fmt.Fprintln(out, `],"next":null}`)
	case count == 0 && len(gaps) > 0:
		_, err = fmt.Fprintln(out, "Nothing was found in the part of the trail that can be searched.")
	case count == 0:
		_, err = fmt.Fprintln(out, l.none)
	}
	return err
}

// command makes cmd ask the question, with the filters named.
func (l *auditList[T]) command(cmd *cobra.Command, r *remote, filters ...string) *cobra.Command {
	f, asJSON := auditFilterFlags(cmd, r, filters...), jsonFlag(cmd)
	if cmd.Args == nil {
		cmd.Args = cobra.NoArgs
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		_, err := l.print(cmd, f, *asJSON)
		return err
	}
	return cmd
}

func auditTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }
