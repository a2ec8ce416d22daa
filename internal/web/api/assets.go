package api

// This file reads assets.

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/gateway"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// dataPrefix starts the name of a parameter that tests a field of data.
const dataPrefix = "data."

func mayRead(caller *call.Caller, topic string) error {
	if !caller.CanRead(topic) {
		return op.Refuse(op.Forbidden, "this needs the right to read %s: ask the node's operator for an ACL rule", topic)
	}
	return nil
}

// readableID is the asset in the path, if the caller may read that topic of it.
func readableID(r *http.Request, caller *call.Caller, topicOf func(string) string) (string, error) {
	id := r.PathValue("id")
	if err := op.CheckID(id); err != nil {
		return "", err
	}
	return id, mayRead(caller, topicOf(id))
}

func (l *Ledger) getAsset(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	id, idErr := readableID(r, caller, gateway.StateTopic)
	version, versionErr := version(r)
	at, atErr := call.Time(r, "at")
	err := cmp.Or(idErr, versionErr, atErr)
	var record query.Record
	switch {
	case err != nil:
	case version != 0 && !at.IsZero():
		err = op.Refuse(op.Invalid, "give version or at, not both")
	case version != 0:
		record, err = l.Ledger.AssetVersion(id, version)
	case !at.IsZero():
		record, err = l.Ledger.AssetAt(id, op.TimeOf(at))
	default:
		record, err = l.Ledger.Asset(id)
	}
	if err != nil {
		return err
	}
	return writeRaw(w, http.StatusOK, record.State)
}

func (l *Ledger) listAssets(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	page, pageErr := call.PageOf(r)
	within, withinErr := call.Within(r, l.Atlas)
	if err := cmp.Or(pageErr, withinErr); err != nil {
		return err
	}
	given := r.URL.Query()
	filter := query.Filter{
		IDPrefix: given.Get("prefix"), Type: given.Get("type"), State: given.Get("state"), Holder: given.Get("holder"),
		OfferedTo: given.Get("offered_to"), Hash: given.Get("hash"), Data: map[string]string{}, Within: within,
	}
	for name := range given {
		if field, ok := strings.CutPrefix(name, dataPrefix); ok {
			filter.Data[field] = given.Get(name)
		}
	}
	list, err := l.Ledger.Assets(filter, query.Page{After: page.After, Limit: page.Limit, Keep: func(record *query.Record) bool {
		return caller.CanRead(gateway.StateTopic(record.Asset))
	}})
	if err != nil {
		return err
	}
	return writeList(w, list, func(record query.Record) []byte { return record.State })
}

func writeList(w http.ResponseWriter, list query.List, part func(query.Record) []byte) error {
	next := []byte("null")
	if list.Next != "" {
		next = canon.AppendString(nil, list.Next)
	}
	return writeRaw(w, http.StatusOK, slices.Concat([]byte(`{"items":`), jsonArray(list.Items, part), []byte(`,"next":`), next, []byte("}")))
}

func (l *Ledger) getReceipt(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	version, versionErr := version(r)
	wait, waitErr := waitOf(r)
	topicOf := gateway.StateTopic
	if version != 0 {
		topicOf = gateway.EventsTopic
	}
	id, idErr := readableID(r, caller, topicOf)
	err := cmp.Or(versionErr, waitErr, idErr)
	if err != nil {
		return err
	}
	ctx, stop := context.WithTimeout(r.Context(), wait)
	defer stop()
	var proof *receipt.Receipt
	if version != 0 {
		proof, err = l.Ledger.EventReceipt(ctx, id, version)
	} else {
		proof, err = l.Ledger.StateReceipt(ctx, id)
	}
	if err != nil && errors.Is(err, ctx.Err()) {
		return call.Refuse("unavailable", "the block that proves it has not been signed yet: ask again when the network has a quorum")
	}
	if err != nil {
		return err
	}
	return call.JSON(w, http.StatusOK, proof)
}
