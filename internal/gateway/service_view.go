package gateway

// This file adds to the ledger's JSON what one caller may see besides: private values, and the users behind aliases.

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/private"
)

// fetchTimeout is how long one answer waits for values that the node is still fetching for the first time.
const fetchTimeout = 2 * time.Second

// viewer makes one answer for one caller.
type viewer struct {
	*Service
	who   *auth.Principal
	ctx   context.Context
	close context.CancelFunc
	err   error // the first failure to read
}

func (s *Service) newViewer(who *auth.Principal) *viewer {
	v := &viewer{Service: s, who: who}
	v.ctx, v.close = context.WithTimeout(context.Background(), fetchTimeout)
	return v
}

// asset, assets and events each pass on the result of a query, and close the viewer.

func (v *viewer) asset(r query.Record, err error) (query.Record, error) {
	defer v.close()
	r.State = v.show(r.State)
	return r, cmp.Or(err, v.err)
}

func (v *viewer) assets(list query.List, err error) (query.List, error) {
	defer v.close()
	for i := range list.Items {
		list.Items[i].State = v.show(list.Items[i].State)
	}
	return list, cmp.Or(err, v.err)
}

func (v *viewer) events(list query.List, err error) (query.List, error) {
	defer v.close()
	for i := range list.Items {
		list.Items[i].Event = v.show(list.Items[i].Event)
	}
	return list, cmp.Or(err, v.err)
}

// show returns the JSON of an asset or an event as the caller gets it.
func (v *viewer) show(text []byte) []byte {
	aliases := v.aliasesIn(text)
	if len(aliases.Items) == 0 && !private.MayHaveEntries(text) {
		return text
	}
	object, err := canon.Parse(text, 2*op.MaxDepth)
	if err != nil {
		v.err = cmp.Or(v.err, err)
		return text
	}
	id := object.Field("asset").Text
	v.showEntries(id, object)
	v.showEntries(id, object.Field("pending"))
	if len(aliases.Items) > 0 {
		object.Items = append(object.Items, aliases)
	}
	return object.JSON()
}

func (v *viewer) showEntries(id string, parent canon.Value) {
	for kind, field := range map[private.Kind]string{private.Value: op.PrivateField, private.File: op.FilesField} {
		entries := parent.Field(field).Items
		for i := range entries {
			v.err = cmp.Or(v.err, v.showEntry(kind, id, &entries[i]))
		}
	}
}

func (v *viewer) showEntry(kind private.Kind, id string, entry *canon.Value) error {
	var p op.Private
	if err := json.Unmarshal(entry.JSON(), &p); err != nil || p.Erased {
		return err
	}
	add := func(name, text string) {
		entry.Items = append(entry.Items, canon.Value{Kind: canon.Bool, Name: name, Text: text}) // A scalar's Text is written as it is.
	}
	ref := private.RefOf(kind, id, entry.Name, p)
	erasedAt, err := v.ledger.ErasedAt(ref.Series())
	if p.Seq < erasedAt {
		add("erased", "true")
		return nil
	}
	if err != nil || kind == private.File || !slices.Contains(p.Readers, v.member) || !v.who.CanRead(privateTopic(id, entry.Name)) {
		return err
	}
	it, err := v.vault.Lookup(v.ctx, ref, p.Seq)
	if it.HasContent() {
		add("value", string(it.Content))
	} else {
		add("missing", "true")
	}
	return err
}
