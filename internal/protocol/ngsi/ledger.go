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
	cursorNote    = "cursor"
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
}

func newAssetTenant(s *Server) *assetTenant {
	t := &assetTenant{Server: s, reader: &auth.Principal{User: mirrorUser}}
	cursor, err := strconv.ParseUint(s.entities.Note(LedgerTenant, cursorNote), 10, 64)
	t.cursor, t.inUse = cursor, err == nil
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
	for end := t.opt.Ledger.Seq(); !t.inUse || t.cursor < end; {
		var reached uint64
		var err error
		if t.inUse {
			reached, err = t.copyEvents(end)
		}
		if refusal, ok := errors.AsType[*op.Refusal](err); !t.inUse || ok && refusal.Code == op.Pruned {
			reached, err = end, t.copyAssets(ctx)
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		t.inUse, t.cursor = true, reached
		t.entities.SetNote(LedgerTenant, cursorNote, strconv.FormatUint(reached, 10))
	}
	return nil
}

// copyEvents takes in a page of events, and returns the seq that it has reached.
func (t *assetTenant) copyEvents(end uint64) (reached uint64, err error) {
	list, err := t.opt.Assets.ListEvents(t.reader, query.EventFilter{}, gateway.Page{After: strconv.FormatUint(t.cursor, 10), Limit: ledgerPage})
	if err = cmp.Or(err, t.copyRecords(list.Items)); err != nil || list.Next == "" {
		return end, err
	}
	return strconv.ParseUint(list.Next, 10, 64)
}

// copyAssets takes in the present state of every asset.
func (t *assetTenant) copyAssets(ctx context.Context) error {
	for page := (gateway.Page{Limit: ledgerPage}); ; {
		list, err := t.opt.Assets.ListAssets(t.reader, query.Filter{}, page)
		if err = cmp.Or(err, t.copyRecords(list.Items), ctx.Err()); err != nil || list.Next == "" {
			return err
		}
		page.After = list.Next
	}
}

func (t *assetTenant) copyRecords(records []query.Record) error {
	for i := range records {
		m, err := mutationOfAsset(&records[i])
		if err != nil {
			t.opt.Log.Warn("an asset cannot be shown as an entity", "asset", records[i].Asset, "error", err)
			continue
		}
		if present, found := t.entities.Peek(LedgerTenant, m.Key.ID); found && versionOf(&present) >= records[i].Version {
			continue
		}
		if _, _, err = t.entities.Write(LedgerTenant, m, &entity.Origin{User: mirrorUser, Correlator: newCorrelator()}); err != nil {
			return err
		}
	}
	return nil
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
	var old *model.Entity
	if present, found := t.entities.Peek(LedgerTenant, m.Key.ID); found && present.Type == m.Key.Type {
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
