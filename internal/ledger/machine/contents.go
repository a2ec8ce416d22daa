package machine

// Storing what is packed in what. Package asset has the rules of containment.

import (
	"maps"
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/machine/asset"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

// Asset implements asset.World.
func (r *run) Asset(id string) *op.Asset { return r.load(id).asset }

// Load implements asset.World.
func (r *run) Load(id string) row.Load { return row.GetLoad(r.w, id) }

// IsMember implements asset.World.
func (r *run) IsMember(member string) bool { return r.State.Directory.Member(member) != nil }

// Spend implements asset.World. The limits on a container keep an op far below this one, unless its contents have
// many costly models.
func (r *run) Spend(work int) *op.Refusal {
	r.work += work
	if r.work-r.opStart > 2*r.rules.limits.blockWork {
		return op.Refuse(op.TooLarge, "checking this op against the models takes too much work: unpack some assets, or simplify their models")
	}
	return nil
}

// Contents implements asset.World.
func (r *run) Contents(container *op.Asset) (contents []*op.Asset) {
	if container.Contains == 0 {
		return nil
	}
	// A scan sees only earlier blocks. So add what this block has packed, and then keep what is still there.
	var ids []string
	r.w.Scan(row.ContentsKey(container.Asset, ""), nil, func(id, _ []byte) bool {
		ids = append(ids, string(id))
		return true
	})
	for part := r; part != nil; part = part.outer {
		ids = append(ids, part.packed[container.Asset]...)
	}
	slices.Sort(ids)
	r.work += len(ids) * r.rules.costs.op
	for _, id := range slices.Compact(ids) {
		if a := r.Asset(id); a != nil && a.Parent == container.Asset {
			contents = append(contents, a)
		}
	}
	return contents
}

// expireOutermost acts on the deadlines of the container that an asset is in. A packed asset has none of its own.
func (r *run) expireOutermost(id string) {
	if a := r.Asset(id); a != nil && a.Parent != "" {
		r.expire(asset.Outermost(r, a).Asset)
	}
}

// emitContents stores what a step did to the assets around its own. Their events follow the one that caused them.
func (r *run) emitContents(step *asset.Step, cause op.Cause) {
	for _, id := range slices.Sorted(maps.Keys(step.Loads)) {
		row.SetLoad(r.w, id, step.Loads[id])
	}
	if len(step.ContentChanges) == 0 {
		return
	}
	body, err := row.CanonicalJSON(cause)
	if err != nil {
		r.w.Fail(row.Events.Key().Number(cause.Seq), err)
	}
	for _, f := range step.ContentChanges {
		r.emit(op.Event{Op: f.Event, Actor: step.Actor, SignedBy: op.SignedByLedger, Body: body}, r.load(f.After.Asset), f.After)
	}
}

func (r *run) moveParent(before, after *op.Asset) {
	if before != nil && before.Parent == after.Parent {
		return
	}
	if before != nil && before.Parent != "" {
		r.w.Delete(row.ContentsKey(before.Parent, after.Asset))
	}
	if after.Parent != "" {
		r.w.Set(row.ContentsKey(after.Parent, after.Asset), []byte{})
		r.packed[after.Parent] = append(r.packed[after.Parent], after.Asset)
	}
}
