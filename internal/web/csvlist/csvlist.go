// Package csvlist writes lists of assets and events as CSV (RFC 4180), for the HTTP API and the command line alike.
package csvlist

import (
	"encoding/csv"
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/waybill-broker/waybill/client/op"
)

// Writer writes a row of headings, and then a row for each item.
type Writer[T any] struct {
	csv   *csv.Writer
	cells func(*T) []string
}

func newWriter[T any](w io.Writer, headings string, cells func(*T) []string) *Writer[T] {
	out := csv.NewWriter(w)
	out.UseCRLF = true
	_ = out.Write(strings.Split(headings, ",")) // It is buffered, and Flush reports the error.
	return &Writer[T]{csv: out, cells: cells}
}

// Write adds an item.
func (w *Writer[T]) Write(item *T) error { return w.csv.Write(w.cells(item)) }

// Flush writes what is buffered.
func (w *Writer[T]) Flush() error {
	w.csv.Flush()
	return w.csv.Error()
}

// Assets starts a list of assets.
func Assets(w io.Writer) *Writer[op.Asset] {
	const headings = "asset,type,version,state,closed,holder,parent,contains,offered_to,lat,lon,level,created,updated,data"
	return newWriter(w, headings, func(a *op.Asset) []string {
		var offeredTo []string
		if a.Offer != nil {
			for _, to := range a.Offer.To {
				offeredTo = append(offeredTo, string(to))
			}
		}
		lat, lon, level := place(a.Location)
		return []string{
			text(a.Asset), text(a.Type), number(a.Version), text(a.State), strconv.FormatBool(a.Closed), text(a.Holder), text(a.Parent),
			number(a.Contains), text(strings.Join(offeredTo, " ")), lat, lon, level, a.Created.String(), a.Updated.String(), text(string(a.Data)),
		}
	})
}

// Events starts a list of events.
func Events(w io.Writer) *Writer[op.Event] {
	const headings = "seq,time,op,asset,version,type,state,holder,previous_holder,actor,signed_by,op_id,height,hash,body"
	return newWriter(w, headings, func(e *op.Event) []string {
		return []string{
			number(e.Seq), e.Time.String(), text(e.Op), text(e.Asset), number(e.Version), text(e.Type), text(e.State), text(e.Holder),
			text(e.PreviousHolder), text(e.Actor), text(e.SignedBy), text(e.OpID), number(uint64(e.Height)), e.Hash.String(), text(string(e.Body)),
		}
	})
}

// formulaStarts are the characters with which a spreadsheet takes a cell for a formula, and their full-width forms.
// The apostrophe is among them so that a reader can always drop the first one to get the text back.
const formulaStarts = "=+-@＝＋－＠'"

// text puts an apostrophe before what a spreadsheet could take for a formula, even after spaces.
func text[T ~string](value T) string {
	s := string(value)
	if strings.IndexAny(strings.TrimLeftFunc(s, unicode.IsSpace), formulaStarts) == 0 {
		return "'" + s
	}
	return s
}

func number(n uint64) string { return strconv.FormatUint(n, 10) }

func place(l *op.Location) (lat, lon, level string) {
	if l == nil {
		return "", "", ""
	}
	if l.HasLevel {
		level = strconv.Itoa(int(l.Level))
	}
	north, east := l.Degrees()
	return strconv.FormatFloat(north, 'f', -1, 64), strconv.FormatFloat(east, 'f', -1, 64), level
}
