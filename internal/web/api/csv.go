package api

// This file serves a list as one page of JSON, or whole as CSV.

import (
	"cmp"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/gateway"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/web/call"
	"github.com/waybill-broker/waybill/internal/web/csvlist"
)

const (
	// csvPage is how many records a CSV export reads at a time.
	csvPage = 1000
	// nextHeader holds the cursor of the next page of a CSV export that has a limit.
	nextHeader = "Waybill-Next"
)

// listFormat says how the records of a list are written.
type listFormat[T any] struct {
	jsonOf func(query.Record) []byte
	newCSV func(io.Writer) *csvlist.Writer[T]
	log    *slog.Logger
}

func (h *handlers) assetList() listFormat[op.Asset] {
	return listFormat[op.Asset]{stateJSON, csvlist.Assets, h.log}
}

func (h *handlers) eventList() listFormat[op.Event] {
	return listFormat[op.Event]{eventJSON, csvlist.Events, h.log}
}

type pageReader func(gateway.Page) (query.List, error)

// serve writes the list in the format that the request asks for.
func (f listFormat[T]) serve(w http.ResponseWriter, r *http.Request, page gateway.Page, read pageReader) error {
	format := cmp.Or(r.URL.Query().Get("format"), "json")
	if format != "json" && format != "csv" {
		return op.Refuse(op.Invalid, "format is %s: it must be json or csv", canon.Quote(format))
	}
	whole := format == "csv" && r.URL.Query().Get("limit") == ""
	if whole {
		page.Limit = csvPage
	}
	list, err := read(page)
	if err != nil {
		return err
	}
	if format == "json" {
		return writeList(w, list, f.jsonOf)
	}
	if !whole && list.Next != "" {
		w.Header().Set(nextHeader, list.Next)
	}
	return call.Stream(w, f.log, "text/csv; charset=utf-8; header=present", func(body io.Writer) error {
		out := f.newCSV(body)
		for {
			err := cmp.Or(r.Context().Err(), f.writeRows(out, list))
			if err != nil || !whole || list.Next == "" {
				return err
			}
			page.After = list.Next
			if list, err = read(page); err != nil {
				return err
			}
		}
	})
}

func (f listFormat[T]) writeRows(out *csvlist.Writer[T], list query.List) error {
	for _, record := range list.Items {
		var item T
		if err := json.Unmarshal(f.jsonOf(record), &item); err != nil {
			return err
		}
		if err := out.Write(&item); err != nil {
			return err
		}
	}
	return out.Flush()
}
