package api

// This file writes responses from JSON that the ledger has already encoded, so that callers get it byte for byte.

import (
	"bytes"
	"net/http"
	"slices"

	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/query"
)

func writeRawJSON(w http.ResponseWriter, status int, body []byte) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(slices.Clip(bytes.TrimSpace(body)), '\n')) // It fails only if the caller has gone.
	return nil
}

// writeList writes a page in the form of a call.List. Each item is what jsonOf returns for a record.
func writeList(w http.ResponseWriter, list query.List, jsonOf func(query.Record) []byte) error {
	next := []byte("null")
	if list.Next != "" {
		next = canon.AppendString(nil, list.Next)
	}
	body := slices.Concat([]byte(`{"items":`), jsonArray(list.Items, jsonOf), []byte(`,"next":`), next, []byte("}"))
	return writeRawJSON(w, http.StatusOK, body)
}

func stateJSON(record query.Record) []byte { return record.State }
func eventJSON(record query.Record) []byte { return record.Event }

func jsonArray[T any](items []T, jsonOf func(T) []byte) []byte {
	b := []byte{'['}
	for i, item := range items {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(b, jsonOf(item)...)
	}
	return append(b, ']')
}
