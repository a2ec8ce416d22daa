package machine

// Remembering who wrote and erased which private values and files. Package asset has their rules.

import (
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine/asset"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

// Wrote implements asset.World.
func (r *run) Wrote(member, id, field, name string) bool {
	return r.w.Get(row.PrivateSeries{Asset: id, Field: field, Name: name, Writer: member}.Key()) != nil
}

// recordPrivate gives an event the values and files of its op. It stores a row for each erase, and for each series that
// the asset may cease to show: one that another member has replaced, or one that waits for a confirmation.
func (r *run) recordPrivate(step *asset.Step, before, after *op.Asset, event *op.Event) {
	if len(step.Private)+len(step.Files)+len(after.Private)+len(after.Files) == 0 {
		return
	}
	event.Private, event.Files = step.Private, step.Files
	if before == nil {
		return
	}
	record := func(field string, written, old, present op.PrivateSet) {
		for name, p := range written {
			if p.Erased || present[name].Seq != p.Seq {
				r.recordSeries(row.PrivateSeries{Asset: after.Asset, Field: field, Name: name, Writer: p.Writer}, p)
			}
		}
		for name, p := range old {
			if present[name].Writer != p.Writer && !p.Erased {
				r.recordSeries(row.PrivateSeries{Asset: after.Asset, Field: field, Name: name, Writer: p.Writer}, p)
			}
		}
	}
	record(op.PrivateField, step.Private, before.Private, after.Private)
	record(op.FilesField, step.Files, before.Files, after.Files)
}

func (r *run) recordSeries(w row.PrivateSeries, p op.Private) {
	key := w.Key()
	r.work += len(key) + r.rules.costs.op
	if p.Erased {
		r.w.Set(key, row.Key{}.Number(p.Seq))
	} else if r.w.Get(key) == nil {
		r.w.Set(key, row.Key{}.Number(0))
	}
}

// withoutDigests is an op's body for the comparison with an earlier op of the same op_id. Each try has salts of its own,
// so the ledger cannot compare the values. The node that holds both does.
func (j *job) withoutDigests(body []byte) []byte {
	if len(j.Private)+len(j.Files) == 0 {
		return body
	}
	object := j.object.Without("op_id")
	object.Items = slices.Clone(object.Items)
	for i, field := range object.Items {
		if field.Name != op.PrivateField && field.Name != op.FilesField {
			continue
		}
		entries := make([]canon.Value, len(field.Items))
		for k, entry := range field.Items {
			entries[k] = entry.Without("digest")
		}
		object.Items[i].Items = entries
	}
	return object.JSON()
}
