package ngsi

// This file shows the ledger's assets as the entities of one tenant. From the tenant's first use on, the store holds
// a copy of each asset, so that queries and subscriptions work as in any other. A write is an op, and changes the copy
// only once the ledger has committed it.

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/entity"
	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/gateway"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi/wire"
)

// LedgerTenant is the tenant whose entities are the ledger's assets.
const LedgerTenant = "ledger"

const (
	// cursorNote holds the seq of the last event that the copy has taken in.
	cursorNote = "cursor"
	// networkNote holds the id of the network that the cursor belongs to.
	networkNote   = "ledger"
	ledgerPage    = 500
	commitTimeout = 30 * time.Second
	// maxConflicts is how often a write is tried again when another has changed its asset meanwhile.
	maxConflicts = 16
)

// Ledger says how far the ledger's log has got.
type Ledger interface {
	Seq() uint64
	// Changed is closed when the next block has been committed.
	Changed() <-chan struct{}
}

type assetTenant struct {
	*Server
	reader *auth.Principal // reads every asset; a caller's rights are checked when it reads the copy

	mu     sync.Mutex // held while the copy catches up
	inUse  bool
	cursor uint64
	// hasCursor is false until the copy has been compared with all the assets of this ledger.
	hasCursor bool
}

func newAssetTenant(s *Server) *assetTenant {
	t := &assetTenant{Server: s, reader: &auth.Principal{User: auth.NGSIUser}}
	cursor, err := strconv.ParseUint(s.entities.Note(LedgerTenant, cursorNote), 10, 64)
	t.cursor, t.inUse = cursor, err == nil
	t.hasCursor = t.inUse && s.entities.Note(LedgerTenant, networkNote) == s.opt.Network
	return t
}

// follow keeps the copy up to date, so that subscriptions fire, until ctx ends.
func (t *assetTenant) follow(ctx context.Context) {
	for failing := false; t.opt.Assets != nil; {
		changed := t.opt.Ledger.Changed()
		t.mu.Lock()
		inUse := t.inUse
		t.mu.Unlock()
		if inUse {
			err := t.catchUp(ctx)
			if err != nil && !failing && ctx.Err() == nil {
				t.opt.Log.Error("the NGSI tenant of the ledger is falling behind", "error", err)
			}
			failing = err != nil
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
	}
}

// catchUp returns once the copy has every event that was committed before the call.
func (t *assetTenant) catchUp(ctx context.Context) error {
	if t.opt.Assets == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for end := t.opt.Ledger.Seq(); !t.hasCursor || t.cursor < end; {
		var reached uint64
		var err error
		if t.hasCursor {
			reached, err = t.copyEvents(end)
		}
		if refusal, ok := errors.AsType[*op.Refusal](err); !t.hasCursor || ok && refusal.Code == op.Pruned {
			reached, err = end, t.copyAssets(ctx)
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		t.entities.SetNote(LedgerTenant, cursorNote, strconv.FormatUint(reached, 10))
		if !t.hasCursor {
			t.entities.SetNote(LedgerTenant, networkNote, t.opt.Network)
		}
		t.inUse, t.hasCursor, t.cursor = true, true, reached
	}
	return nil
}

// copyEvents takes in a page of events, and returns the seq that it has reached.
func (t *assetTenant) copyEvents(end uint64) (reached uint64, err error) {
	list, err := t.opt.Assets.ListEvents(t.reader, query.EventFilter{}, gateway.Page{After: strconv.FormatUint(t.cursor, 10), Limit: ledgerPage})
	isOld := func(present *model.Entity, record *query.Record, _ *model.Mutation) bool {
		return versionOf(present) >= record.Version
	}
	if err = cmp.Or(err, t.copyRecords(list.Items, isOld)); err != nil || list.Next == "" {
		return end, err
	}
	return strconv.ParseUint(list.Next, 10, 64)
}

// copyAssets makes the copy equal to the present state of every asset. It may be of another ledger, if the node has
// joined a network, so its versions prove nothing, and it may have assets that this ledger lacks.
func (t *assetTenant) copyAssets(ctx context.Context) error {
	surplus := map[model.Key]bool{}
	if err := t.entities.Each(ctx, LedgerTenant, &entity.Search{}, func(e *model.Entity) { surplus[e.Key] = true }); err != nil {
		return err
	}
	isSame := func(present *model.Entity, record *query.Record, m *model.Mutation) bool {
		delete(surplus, m.Key)
		return present.Key == m.Key && versionOf(present) == record.Version && present.Modified == m.Modified
	}
	for page, more := (gateway.Page{Limit: ledgerPage}), true; more; {
		list, err := t.opt.Assets.ListAssets(t.reader, query.Filter{}, page)
		if err = cmp.Or(err, t.copyRecords(list.Items, isSame), ctx.Err()); err != nil {
			return err
		}
		page.After, more = list.Next, list.Next != ""
	}
	for key := range surplus {
		if err := t.store(&model.Mutation{Key: key, Mode: model.Delete}); err != nil {
			return err
		}
	}
	return nil
}

// copyRecords stores each record, unless the copy has an entity with its id and skip is true of the two.
func (t *assetTenant) copyRecords(records []query.Record, skip func(*model.Entity, *query.Record, *model.Mutation) bool) error {
	for i := range records {
		m, err := mutationOfAsset(&records[i])
		if err != nil {
			t.opt.Log.Warn("an asset cannot be shown as an entity", "asset", records[i].Asset, "error", err)
			continue
		}
		if present, found := t.entities.Peek(LedgerTenant, m.Key.ID); found && skip(&present, &records[i], m) {
			continue
		}
		if err := t.store(m); err != nil {
			return err
		}
	}
	return nil
}

func (t *assetTenant) store(m *model.Mutation) error {
	_, _, err := t.entities.Write(LedgerTenant, m, &entity.Origin{User: auth.NGSIUser, Correlator: newCorrelator()})
	return err
}

// write turns a mutation into an op, and returns once that has been committed.
func (t *assetTenant) write(ctx context.Context, who *auth.Principal, m *model.Mutation) (change *model.Change, err error) {
	switch {
	case m.Mode == model.Delete:
		return nil, wire.Errorf(wire.Forbidden, "an asset cannot be deleted from the ledger: close it with the op close")
	case m.Key.Path != "/":
		return nil, wire.Invalid("the tenant %s has only the service path /", LedgerTenant)
	case t.opt.Assets == nil:
		return nil, wire.Errorf(wire.ServiceUnavailable, "this node has no ledger")
	}
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	for range maxConflicts {
		change, err = t.writeOnce(ctx, who, m)
		refusal, ok := errors.AsType[*op.Refusal](err)
		if !ok || refusal.Code != op.VersionConflict && refusal.Code != op.Exists {
			break
		}
	}
	return change, err
}

func (t *assetTenant) writeOnce(ctx context.Context, who *auth.Principal, m *model.Mutation) (*model.Change, error) {
	if err := t.catchUp(ctx); err != nil {
		return nil, err
	}
	present, found := t.entities.Peek(LedgerTenant, m.Key.ID)
	name := op.Update
	if m.Mode == model.Create || m.Mode.Creates() && !found {
		name = op.Create
	}
	// The ledger checks this right only if there is an op, and whether there is one tells what the asset holds.
	if topic := "$asset/" + m.Key.ID + "/" + string(name); !who.CanWrite(topic) {
		return nil, errNoRight("write", topic)
	}
	var old *model.Entity
	if found && present.Type == m.Key.Type {
		old = &present
	} else if found && m.Mode.Creates() {
		return nil, wire.Errorf(wire.Unprocessable, "an asset of another type has this id")
	}
	change, err := model.Apply(old, m, time.Now().UnixMilli())
	if err != nil {
		return nil, err
	}
	request, isNeeded, err := opOfChange(old, m.Mode, change)
	if err != nil || !isNeeded {
		return change, err
	}
	authorized, refusal := t.opt.Assets.Prepare(who, request)
	if refusal != nil {
		return nil, refusal
	}
	outcomes, err := t.opt.Assets.Submit(ctx, authorized)
	switch {
	case err != nil:
		return nil, err
	case outcomes[0].Waiting:
		return nil, wire.Errorf(wire.ServiceUnavailable, "the ledger has no quorum: the write is on this node's disk, and commits when there is one")
	default:
		return change, outcomes[0].Err()
	}
}
