package private

// This file follows the ledger: it keeps or wants what an event writes for this member, and deletes what one erases.

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	followBatch = 1024
	// saveEvery is how many events without private data may pass before the cursor is stored.
	saveEvery      = 1 << 14
	readRetryDelay = 5 * time.Second
)

// Entries are the private values and files of an event or an asset.
type Entries struct {
	Asset          string
	Private, Files op.PrivateSet
	Pending        *Entries // of an asset's waiting update
}

// MayHaveEntries is quick, and false for nearly all JSON of the ledger that has no private value and no file.
func MayHaveEntries(text []byte) bool { return bytes.Contains(text, []byte(`"writer":"`)) }

func (e *Entries) each(asset string, visit func(Ref, op.Private) error) error {
	for ; e != nil; e = e.Pending {
		for i, set := range [...]op.PrivateSet{e.Private, e.Files} {
			for name, p := range set {
				if err := visit(RefOf([...]Kind{Value, File}[i], asset, name, p), p); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// eachEntry visits the entries in the JSON of an event or an asset, if any may concern this member.
func (v *Vault) eachEntry(text []byte, visit func(Ref, op.Private) error) error {
	if !MayHaveEntries(text) || !bytes.Contains(text, canon.AppendString(nil, v.opt.Member)) && !bytes.Contains(text, []byte(`"erased":true`)) {
		return nil
	}
	var entries Entries
	if err := json.Unmarshal(text, &entries); err != nil {
		return store.Damaged("an event or an asset in the ledger", err)
	}
	return entries.each(entries.Asset, visit)
}

func (v *Vault) follow(ctx context.Context) {
	for ctx.Err() == nil {
		changed, before := v.opt.Ledger.Changed(), v.followed.Load()
		var retry <-chan time.Time
		if err := v.followNext(ctx); err != nil && ctx.Err() == nil {
			v.opt.Log.Error("cannot follow the ledger: private values and files are neither fetched nor erased until it can", "error", err)
			changed, retry = nil, time.After(readRetryDelay)
		} else if v.followed.Load() != before {
			continue
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-retry:
		}
	}
}

func (v *Vault) followNext(ctx context.Context) error {
	seq := v.followed.Load()
	if v.opt.Ledger.Seq() <= seq {
		return nil
	}
	events, err := v.opt.Ledger.Events(seq, followBatch)
	if err != nil {
		return err
	}
	v.writing.Lock()
	defer v.writing.Unlock()
	c := v.newChange()
	if pruned := v.opt.Ledger.PrunedTo(); seq < pruned {
		events, seq, err = nil, pruned, v.catchUpWithState(ctx, c)
	}
	for i := 0; i < len(events) && err == nil; i++ {
		seq = events[i].Seq
		err = v.eachEntry(events[i].Event, func(ref Ref, p op.Private) error {
			if p.Erased {
				return v.applyErase(c, ref, p.Seq)
			}
			return v.applyWrite(c, ref, p)
		})
	}
	if err != nil {
		return err
	}
	if len(c.writes) > 0 || seq >= v.saved+saveEvery {
		v.saved = seq
		c.writes = append(c.writes, func(batch *store.Batch) { batch.Set(v.table(tableCursor), binary.BigEndian.AppendUint64(nil, seq)) })
	}
	if err := c.commit(); err != nil {
		return err
	}
	v.followed.Store(seq)
	v.notifyWaiters()
	return nil
}

// applyWrite notes a version that this member may read, with its content if the op came through this node.
func (v *Vault) applyWrite(c *change, ref Ref, p op.Private) error {
	if p.Erased || !slices.Contains(p.Readers, v.opt.Member) {
		return nil
	}
	old, err := c.item(ref)
	if err != nil {
		return err
	}
	next := &Item{Ref: ref, Seq: p.Seq, Size: p.Size, Readers: p.Readers}
	if old != nil { // The writer has given the same content to more readers, or the event is being followed again.
		next.Seq, next.Readers = max(old.Seq, p.Seq), slices.Compact(slices.Sorted(slices.Values(slices.Concat(old.Readers, p.Readers))))
		if old.HasContent() {
			next.Size, next.Salt, next.Content = old.Size, old.Salt, old.Content
		}
	}
	err = v.scan(tableStaged, ref.append(nil), func(key []byte, staged *Item) error {
		if !next.HasContent() {
			next.Size, next.Salt, next.Content = staged.Size, staged.Salt, staged.Content
			c.writes = append(c.writes, func(batch *store.Batch) { batch.Delete(key) })
		}
		return nil
	})
	c.replace(old, next)
	return err
}

// applyErase deletes the versions in a series that are older than a seq.
func (v *Vault) applyErase(c *change, series Ref, seq uint64) error {
	if c.series[series.Series()] {
		if err := c.commit(); err != nil { // The scan sees only the store.
			return err
		}
	}
	found := false
	err := v.scan(tableItems, series.appendSeries(nil), func(_ []byte, it *Item) error {
		if it.Seq < seq {
			c.replace(it, nil)
			found = true
		}
		return nil
	})
	if !found {
		return err
	}
	c.writes = append(c.writes, func(batch *store.Batch) {
		for _, table := range []byte{tableItems, tableStaged} {
			start := series.appendSeries(v.table(table))
			batch.MarkForPurge(start, store.PrefixEnd(start))
		}
	})
	v.purgeDue, v.collectDue = true, v.collectDue || series.Kind == File
	signal(v.cleanDue)
	return err
}

// catchUpWithState stands in for events that this node lacks, because it pruned them or began at a snapshot.
func (v *Vault) catchUpWithState(ctx context.Context, c *change) error {
	commitSome := func() error {
		if len(c.writes) < followBatch {
			return ctx.Err()
		}
		return c.commit()
	}
	err := v.scan(tableItems, nil, func(_ []byte, it *Item) error {
		erasedAt, err := v.opt.Ledger.ErasedAt(it.Series())
		if err == nil && it.Seq < erasedAt {
			err = v.applyErase(c, it.Ref, erasedAt)
		}
		if err != nil {
			return err
		}
		return commitSome()
	})
	for page := (query.Page{Limit: followBatch}); err == nil; {
		var list query.List
		list, err = v.opt.Ledger.Assets(query.Filter{}, page)
		for i := 0; i < len(list.Items) && err == nil; i++ {
			err = v.eachEntry(list.Items[i].State, func(ref Ref, p op.Private) error { return v.applyWrite(c, ref, p) })
		}
		if err == nil {
			err = commitSome()
		}
		if list.Next == "" {
			break
		}
		page.After = list.Next
	}
	return err
}
