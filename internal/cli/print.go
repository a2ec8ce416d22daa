package cli

// This file prints. Names, topics and payloads come from other people, so nothing reaches the terminal as an escape.

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

// jsonFlag adds --json.
func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print the result as JSON")
}

// printJSON writes v on one line.
func printJSON(w io.Writer, v any) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	var line strings.Builder
	for _, r := range strings.TrimSuffix(encoded.String(), "\n") {
		if steersTerminal(r) {
			fmt.Fprintf(&line, `\u%04x`, r)
		} else {
			line.WriteRune(r)
		}
	}
	_, err := fmt.Fprintln(w, line.String())
	return err
}

// warn prints a warning, unless it is empty.
func warn(cmd *cobra.Command, warning string) {
	printLines(cmd.ErrOrStderr(), "waybill: warning: ", warning)
}

// printLines prints each line of a message, such as joined errors, after a prefix.
func printLines(w io.Writer, prefix, message string) {
	for line := range strings.Lines(message) {
		fmt.Fprintln(w, prefix+harmless(strings.TrimSuffix(line, "\n")))
	}
}

// oneLine joins the lines of a message, such as joined errors, for a place that has room for only one.
func oneLine(message string) string { return strings.ReplaceAll(message, "\n", "; ") }

// counted is "1 event" or "2 events".
func counted[N int | int64 | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func steersTerminal(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// harmless spells out the characters that would steer a terminal or break a line.
func harmless(s string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if steersTerminal(r) || r == utf8.RuneError && size == 1 {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(s[:size]), `"`))
		} else {
			out.WriteString(s[:size])
		}
		s = s[size:]
	}
	return out.String()
}

// table prints aligned columns of harmless text.
type table struct{ w *tabwriter.Writer }

// newTable starts a table, with a row of headings if any are given.
func newTable(w io.Writer, headings ...string) *table {
	t := &table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	if len(headings) > 0 {
		fmt.Fprintln(t.w, strings.Join(headings, "\t"))
	}
	return t
}

// row adds cells, each as fmt.Print shows it. An empty one is a dash.
func (t *table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		if texts[i] = harmless(fmt.Sprint(cell)); texts[i] == "" {
			texts[i] = "-"
		}
	}
	fmt.Fprintln(t.w, strings.Join(texts, "\t"))
}

// flush writes the table.
func (t *table) flush() error { return t.w.Flush() }
