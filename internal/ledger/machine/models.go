package machine

// Storing, compiling and charging for models.

import (
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine/model"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

// maxCachedWork bounds the memory of compiled models by what they cost to compile. It is several thousand ordinary ones.
const maxCachedWork = 128 << 20

// modelCache saves time, and has no say in any verdict or charge.
type modelCache struct {
	models map[string]*model.Compiled // by key
	work   int
}

// ClearCache must follow a block that was run and then dropped, because the models that it put may be in the cache.
func (m *Machine) ClearCache() {
	clear(m.cache.models)
	m.cache.work = 0
}

// add makes room by dropping models at random. Dropping the oldest would miss every time when ops take turns on more
// models than fit.
func (c *modelCache) add(key string, m *model.Compiled) {
	for other, old := range c.models {
		if c.work+m.Work <= maxCachedWork {
			break
		}
		c.work -= old.Work
		delete(c.models, other)
	}
	c.models[key], c.work = m, c.work+m.Work
}

// meter counts a block's work.
type meter struct {
	work     int            // that members pay for, and that of deadlines
	freeWork int            // compiling that is within a member's allowance
	opStart  int            // what work was when the running op on an asset began
	payer    string         // the member whose op is running
	compiled map[string]int // how much of its allowance each member has used
}

// full reports whether the block takes no more ops.
func (r *run) full() bool { return r.work+r.freeWork >= r.rules.limits.blockWork }

func (r *run) chargeCompiling(work int) {
	free := min(work, r.rules.costs.freeCompiling-r.compiled[r.payer])
	r.compiled[r.payer] += free
	r.freeWork += free
	r.work += work - free
}

// Validate implements asset.World.
func (r *run) Validate(m *model.Compiled, data []byte) *op.Refusal {
	steps, refusal := m.Validate(data, r.rules.metersModels)
	r.work += steps * r.rules.costs.schemaStep
	return refusal
}

// Model implements asset.World. A block is charged for compiling each model that it uses, whether the cache has it or not.
func (r *run) Model(assetType string, revision uint64) *model.Compiled {
	if revision == 0 {
		if revision = r.latestRevision(assetType); revision == 0 {
			return nil
		}
	}
	key := row.Models.Key().Name(assetType).Number(revision)
	compiled := r.models[string(key)]
	if compiled != nil {
		return compiled
	}
	if compiled = r.compile(key); compiled != nil && r.rules.metersModels {
		r.models[string(key)] = compiled
		r.chargeCompiling(compiled.Work)
	}
	return compiled
}

func (r *run) compile(key row.Key) *model.Compiled {
	if compiled := r.cache.models[string(key)]; compiled != nil {
		return compiled
	}
	info := row.GetJSON[op.ModelInfo](r.w, key)
	if info == nil {
		return nil
	}
	compiled, refusal := model.Compile(*info)
	if refusal != nil {
		r.w.Fail(key, refusal)
		return nil
	}
	r.cache.add(string(key), compiled)
	return compiled
}

func (r *run) latestRevision(assetType string) uint64 {
	revision, found := r.latest[assetType]
	if !found {
		if info := row.GetJSON[op.ModelInfo](r.w, row.Models.Key().Name(assetType).Number(0)); info != nil {
			revision = info.Revision
		}
		r.latest[assetType] = revision
	}
	return revision
}

func (r *run) putModel(node *op.Node, assetType string, m op.Model) *op.Refusal {
	if m.Type != "" && m.Type != assetType {
		return op.Refuse(op.Invalid, "the model is for the type %s, not %s", canon.Quote(m.Type), canon.Quote(assetType))
	}
	m.Type = assetType
	r.work += r.rules.costs.putModel
	if r.rules.metersModels {
		work, refusal := model.CheckWork(m, r.rules.limits.modelWork)
		if refusal != nil {
			return refusal
		}
		r.work += work
	}
	if _, refusal := model.Compile(op.ModelInfo{Model: m}); refusal != nil {
		return refusal
	}
	info := op.ModelInfo{Model: m, Member: node.Member, Revision: 1}
	if last := r.Model(assetType, 0); last != nil {
		if last.Member != node.Member {
			return op.Refuse(op.Forbidden, "%s put the model of %s, and only it may revise that", last.Member, assetType)
		}
		info.Revision = last.Revision + 1
	}
	revisions := row.Models.Key().Name(assetType)
	r.w.Set(revisions.Number(0), row.SetJSON(r.w, revisions.Number(info.Revision), info))
	r.latest[assetType] = info.Revision
	return nil
}
