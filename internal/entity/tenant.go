package entity

// This file holds one tenant's entities and their indexes.

import (
	"encoding/binary"
	"hash/maphash"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/google/btree"

	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/entity/query"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// About how much memory each of these takes beside its record.
const (
	tenantOverhead   = 2 << 10
	documentOverhead = 2 << 10
	entityOverhead   = 256
	attrOverhead     = 64
)

const indexDegree = 32

// The kinds of row. The package comment has their keys.
const (
	entityRow       = "e"
	noteRow         = "n"
	registrationRow = "r"
	subscriptionRow = "s"

	documentPart = "d"
	progressPart = "p"
	queuePart    = "q"
)

type tenant struct {
	name   string
	prefix string       // of its keys
	seed   maphash.Seed // of the hashes of ids

	mu         sync.Mutex
	slots      slotTable
	byID       map[uint64]slotID // the newest entity for the hash of each id
	index      *btree.BTreeG[posting]
	entities   int
	lastNumber uint64 // of an entity, a subscription or a registration
	lastCommit uint64 // that changed anything here
	notes      map[string]string

	subscriptions map[string]*subscription
	triggers      triggerIndex
	registrations registrationSet

	// These are reused by one write after another.
	previous           model.Entity
	encoded, rowKey    []byte
	oldTerms, newTerms []query.Term
	fired              []*subscription
	lastClient         *mqtt.Client
}

// posting says that an entity has a term. Postings of the same term are in the order of creation.
type posting struct {
	query.Term
	ref
}

func postingLess(a, b posting) bool {
	switch {
	case a.Column != b.Column:
		return a.Column < b.Column
	case a.Key != b.Key:
		return a.Key < b.Key
	default:
		return a.number < b.number
	}
}

func newTenant(name string) *tenant {
	return &tenant{
		name: name, prefix: string(store.Entities.Key(name, "\x00")), seed: maphash.MakeSeed(),
		byID: map[uint64]slotID{}, index: btree.NewG(indexDegree, postingLess),
		notes: map[string]string{}, subscriptions: map[string]*subscription{},
	}
}

func (t *tenant) key(parts ...string) []byte { return []byte(t.prefix + strings.Join(parts, "")) }

// entityKey is valid until rowKey is used again.
func (t *tenant) entityKey(number uint64) []byte {
	t.rowKey = binary.BigEndian.AppendUint64(append(append(t.rowKey[:0], t.prefix...), entityRow...), number)
	return t.rowKey
}

// withID lists the entities that have an id, and their keys, the newest first.
func (t *tenant) withID(id string) iter.Seq2[*slot, model.Key] {
	return func(yield func(*slot, model.Key) bool) {
		for s := t.slots.at(t.byID[maphash.String(t.seed, id)]); s != nil; s = t.slots.at(s.next) {
			if key := model.KeyOf(s.current.Load().record); key.ID == id && !yield(s, key) {
				return
			}
		}
	}
}

// find returns nil if there is no entity with the key.
func (t *tenant) find(key model.Key) *slot {
	for s, other := range t.withID(key.ID) {
		if other == key {
			return s
		}
	}
	return nil
}

func memoryOf(e *model.Entity, record string) int64 {
	return int64(entityOverhead + attrOverhead*len(e.Attrs) + len(record))
}

func (t *tenant) appendAllTerms(e *model.Entity) []query.Term {
	terms := appendDeadlineTerm(query.AppendKeyTerms(t.newTerms[:0], e.Key), e)
	for i := range e.Attrs {
		terms = query.AppendAttrTerms(terms, &e.Attrs[i])
	}
	t.newTerms = terms
	return terms
}

func appendDeadlineTerm(terms []query.Term, e *model.Entity) []query.Term {
	if e.Deadline == 0 {
		return terms
	}
	return append(terms, query.DeadlineTerm(e.Deadline))
}

func (t *tenant) insert(e *model.Entity, v *version) {
	s, hash := t.slots.allocate(), maphash.String(t.seed, e.ID)
	s.current.Store(v)
	s.next, t.byID[hash] = t.byID[hash], s.id
	for _, term := range t.appendAllTerms(e) {
		t.index.ReplaceOrInsert(posting{term, s.ref()})
	}
	t.entities++
	t.lastNumber = max(t.lastNumber, v.number)
}

func (t *tenant) remove(s *slot, e *model.Entity) {
	for _, term := range t.appendAllTerms(e) {
		t.index.Delete(posting{term, s.ref()})
	}
	hash := maphash.String(t.seed, e.ID)
	switch previous := t.slots.at(t.byID[hash]); {
	case previous == s && s.next == 0:
		delete(t.byID, hash)
	case previous == s:
		t.byID[hash] = s.next
	default:
		for previous.next != s.id {
			previous = t.slots.at(previous.next)
		}
		previous.next = s.next
	}
	t.slots.free(s)
	t.entities--
}

// update indexes only the attributes that have changed.
func (t *tenant) update(s *slot, old *model.Entity, change *model.Change, v *version) {
	s.current.Store(v)
	before, after := appendDeadlineTerm(t.oldTerms[:0], old), appendDeadlineTerm(t.newTerms[:0], &change.Entity)
	for i := range change.Touched {
		touch := &change.Touched[i]
		if !touch.Changed() {
			continue
		}
		if a := old.Attr(touch.Name); a != nil {
			before = query.AppendAttrTerms(before, a)
		}
		if a := change.Entity.Attr(touch.Name); a != nil {
			after = query.AppendAttrTerms(after, a)
		}
	}
	t.oldTerms, t.newTerms = before, after
	for _, term := range before {
		if !surelyHas(after, term) {
			t.index.Delete(posting{term, s.ref()})
		}
	}
	for _, term := range after {
		if !surelyHas(before, term) || len(after) > maxComparedTerms {
			t.index.ReplaceOrInsert(posting{term, s.ref()})
		}
	}
}

// maxComparedTerms keeps the search for terms that stay from being quadratic.
const maxComparedTerms = 64

func surelyHas(terms []query.Term, term query.Term) bool {
	return len(terms) <= maxComparedTerms && slices.Contains(terms, term)
}

// visitSpan visits the entities of a span in order, from the one after a number on, until visit returns false.
func visitSpan(index *btree.BTreeG[posting], span query.Span, after uint64, visit func(ref) bool) {
	visitPostings(index, span, after, func(p posting) bool { return visit(p.ref) })
}

func visitPostings(index *btree.BTreeG[posting], span query.Span, after uint64, visit func(posting) bool) {
	from := posting{Term: query.Term{Column: span.Column, Key: span.Low}, ref: ref{number: after + 1}}
	index.AscendGreaterOrEqual(from, func(p posting) bool { return p.Column == span.Column && p.Key <= span.High && visit(p) })
}

func (t *tenant) stats() TenantStats {
	t.mu.Lock()
	defer t.mu.Unlock()
	stats := TenantStats{Tenant: t.name, Entities: t.entities, Subscriptions: len(t.subscriptions), Registrations: len(t.registrations.byID)}
	for _, sub := range t.subscriptions {
		stats.Queued += int64(sub.queue.tail - sub.queue.head)
		stats.QueuedBytes += sub.queue.bytes
		if sub.progress.Failures > 0 {
			stats.Failing++
		}
	}
	return stats
}
