package private

// This file changes items, and keeps the wants and the counts in step with them.

import (
	"cmp"
	"context"
	"encoding/binary"

	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/store"
)

// change collects the writes of one step. Its owner holds v.writing.
type change struct {
	vault   *Vault
	writes  []func(*store.Batch)
	items   map[Ref]*Item              // as this change leaves them; nil is deleted
	series  map[row.PrivateSeries]bool // of those items
	usage   map[string]int64           // by how much
	missing int64
}

func (v *Vault) newChange() *change {
	return &change{vault: v, items: map[Ref]*Item{}, series: map[row.PrivateSeries]bool{}, usage: map[string]int64{}}
}

func (c *change) item(ref Ref) (*Item, error) {
	if it, changed := c.items[ref]; changed {
		return it, nil
	}
	return c.vault.item(ref)
}

// replace puts next in the place of old. Either may be nil.
func (c *change) replace(old, next *Item) {
	v := c.vault
	c.count(old, -1)
	c.count(next, 1)
	ref := cmp.Or(next, old).Ref
	c.items[ref], c.series[ref.Series()] = next, true
	c.writes = append(c.writes, func(batch *store.Batch) {
		if old != nil && !old.HasContent() {
			batch.Delete(v.wantKey(old))
		}
		if next == nil {
			batch.Delete(old.append(v.table(tableItems)))
			return
		}
		batch.Set(next.append(v.table(tableItems)), next.encode())
		if !next.HasContent() {
			batch.Set(v.wantKey(next), nil)
		} else if next.Kind == Value {
			v.onContent(batch, next)
		}
	})
}

func (c *change) count(it *Item, sign int64) {
	if it.HasContent() {
		c.usage[it.Writer] += sign * it.cost()
	} else if it != nil {
		c.missing += sign
	}
}

// commit writes the change, and empties it. It does not give up with a context, because what is staged will be written.
func (c *change) commit() error {
	if len(c.writes) == 0 {
		return nil
	}
	v := c.vault
	totals := map[string]int64{}
	v.mu.Lock()
	for writer, bytes := range c.usage {
		v.usage[writer] += bytes
		totals[writer] = v.usage[writer]
	}
	v.mu.Unlock()
	v.missing.Add(c.missing)
	err := v.opt.Store.UpdateSync(context.Background(), func(batch *store.Batch) {
		for _, write := range c.writes {
			write(batch)
		}
		for writer, bytes := range totals {
			batch.Set(append(v.table(tableUsage), writer...), binary.BigEndian.AppendUint64(nil, uint64(bytes)))
		}
	})
	newest := v.newestWant
	for ref, it := range c.items {
		if it != nil && !it.HasContent() {
			q := v.queueOf(queueID{ref.Kind, ref.Writer})
			if it.Seq <= v.newestWant {
				q.late.Store(true)
			}
			newest = max(newest, it.Seq)
			signal(q.wake)
		}
	}
	*c, v.newestWant = *v.newChange(), newest
	return err
}
