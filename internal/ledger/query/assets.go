package query

// This file finds assets by id, by version, by time and by filter.

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

// Asset is an asset's latest record. It has no Event if that has been pruned.
func Asset(v state.View, id string) (Record, error) {
	current, exists := row.GetCurrent(v, id)
	if !exists {
		return Record{}, op.Refuse(op.NotFound, "there is no asset %s", canon.Quote(id))
	}
	return current.Record, nil
}

// AssetVersion is the record of the event that made a version. The last version is always there, as in Asset.
func AssetVersion(v state.View, id string, version uint64) (Record, error) {
	last, err := Asset(v, id)
	if err != nil || version == last.Version {
		return last, err
	}
	if version < 1 || version > last.Version {
		return Record{}, op.Refuse(op.NotFound, "%s has versions 1 to %d, not %d", canon.Quote(id), last.Version, version)
	}
	seq := seqOf(v, id, version)
	if seq == 0 {
		return Record{}, prunedVersion(id, version)
	}
	return row.GetRecord(v, seq), nil
}

// AssetAt is an asset's last record at or before a time.
func AssetAt(v state.View, id string, t op.Time) (Record, error) {
	last, err := Asset(v, id)
	if err != nil || last.Time <= t {
		return last, err
	}
	version := count(last.Version-1, func(version uint64) bool {
		seq := seqOf(v, id, version)
		return seq == 0 || row.GetRecord(v, seq).Time <= t
	})
	if version == 0 {
		return Record{}, op.Refuse(op.NotFound, "%s had not been created at %s", canon.Quote(id), t)
	}
	seq := seqOf(v, id, version)
	if seq == 0 {
		return Record{}, op.Refuse(op.Pruned, "this node no longer has %s as it was at %s: %s", canon.Quote(id), t, askElsewhere)
	}
	return row.GetRecord(v, seq), nil
}

const askElsewhere = "ask a node that keeps more history"

func prunedVersion(id string, version uint64) error {
	return op.Refuse(op.Pruned, "this node no longer has the event that made version %d of %s: %s", version, canon.Quote(id), askElsewhere)
}

// seqOf is 0 if the version has been pruned.
func seqOf(v state.View, id string, version uint64) uint64 {
	return row.Number(v.Get(row.Versions.Key().Name(id).Number(version)))
}

// Filter picks the assets of which all that it sets is true.
type Filter struct {
	IDPrefix    string
	Type, State string
	Holder      string // an actor or a service, or a member for all that it and its actors and services hold
	Parent      string // the asset that it is packed in
	Closed      *bool
	OfferedTo   string            // an addressee of its open offer, as that names it
	Hash        string            // of one of its events
	Data        map[string]string // a dotted path, and the text of the scalar there or of one in the list there
	Within      *geo.Fence
}

// source yields the first id that is not below from. From one call to the next, from never falls.
type source func(from string) (id string, found bool)

// Assets lists assets' latest records by id. The cursors are ids.
func Assets(v state.View, f Filter, page Page) (List, error) {
	sources, err := f.sources(v)
	if err != nil {
		return List{}, err
	}
	p, from := newPager(page), f.IDPrefix
	if page.After != "" {
		from = max(from, page.After+"\x00")
	}
	for {
		id, found := intersect(sources, from)
		if !found || !strings.HasPrefix(id, f.IDPrefix) {
			return p.List, nil
		}
		r, err := Asset(v, id)
		if err != nil || !p.offer(r, id, f.Within.Contains(Place(&r)) && f.matchesData(r)) {
			return p.List, err
		}
		from = id + "\x00"
	}
}

// intersect finds the first id that all sources have, by letting each skip to the highest id so far.
func intersect(sources []source, from string) (string, bool) {
	for i, agreed := 0, 0; agreed < len(sources); i = (i + 1) % len(sources) {
		id, found := sources[i](from)
		if !found {
			return "", false
		}
		if id != from {
			from, agreed = id, 0
		}
		agreed++
	}
	return from, true
}

func (f Filter) sources(v state.View) (sources []source, err error) {
	holderFacet := state.ByHolder
	if op.Actor(f.Holder).Member() == f.Holder {
		holderFacet = state.ByMember
	}
	if f.Closed != nil {
		sources = append(sources, openOrClosed(v, *f.Closed))
	}
	if f.Parent != "" {
		if err := op.CheckID(f.Parent); err != nil {
			return nil, err
		}
		sources = append(sources, listed(v, row.ContentsKey(f.Parent, "")))
	}
	for facet, value := range map[state.Facet]string{
		state.ByType: f.Type, state.ByState: f.State, holderFacet: f.Holder, state.ByOffered: f.OfferedTo,
	} {
		if value != "" {
			sources = append(sources, listed(v, facet.Term(value).Key()))
		}
	}
	for path, text := range f.Data {
		sources = append(sources, listed(v, state.ByData.Term(state.Field(path, text)).Key(), state.Wide.Term("").Key()))
	}
	if f.Within != nil {
		sources = append(sources, around(v, f.Within)...)
	}
	if f.Hash != "" {
		var hash op.Hash
		if err := hash.UnmarshalText([]byte(f.Hash)); err != nil {
			return nil, op.Refuse(op.Invalid, "%v", err)
		}
		id := assetOfEvent(v, hash)
		sources = append(sources, func(from string) (string, bool) { return id, id != "" && id >= from })
	}
	if sources == nil {
		sources = append(sources, listed(v, row.Assets.Key()))
	}
	return sources, nil
}

func openOrClosed(v state.View, closed bool) source {
	return listed(v, state.ByClosed.Term(strconv.FormatBool(closed)).Key())
}

// maxReadAhead is the most ids that one scan of an index takes.
const maxReadAhead = 64

// idList reads the ids that follow one prefix in a key.
type idList struct {
	prefix row.Key
	ahead  []string
	asked  int  // for how many the last scan was
	ended  bool // there are none after ahead
}

// first is the first id that is not below from, or "". Opening a scan costs a seek in every level of the store, so
// each takes twice as many ids as the last.
func (l *idList) first(v state.View, from string) string {
	skipped, _ := slices.BinarySearch(l.ahead, from)
	if l.ahead = l.ahead[skipped:]; len(l.ahead) == 0 && !l.ended {
		l.asked = min(max(8, 2*l.asked), maxReadAhead)
		v.Scan(l.prefix, []byte(from), func(rest, _ []byte) bool {
			l.ahead = append(l.ahead, string(rest))
			return len(l.ahead) < l.asked
		})
		l.ended = len(l.ahead) < l.asked
	}
	if len(l.ahead) == 0 {
		return ""
	}
	return l.ahead[0]
}

// listed is the source of the ids that follow any of these prefixes in a key.
func listed(v state.View, prefixes ...row.Key) source {
	lists := make([]idList, len(prefixes))
	for i, prefix := range prefixes {
		lists[i].prefix = prefix
	}
	return func(from string) (id string, found bool) {
		for i := range lists {
			if head := lists[i].first(v, from); head != "" && (!found || head < id) {
				id, found = head, true
			}
		}
		return id, found
	}
}

func assetOfEvent(v state.View, hash op.Hash) string {
	var event op.Event
	seq := row.Number(v.Get(row.Hashes.Key().Bytes(hash[:state.HashKeyBytes])))
	if seq == 0 || json.Unmarshal(row.GetRecord(v, seq).Event, &event) != nil || event.Hash != hash {
		return ""
	}
	return event.Asset
}

// matchesData is needed because the index yields every wide asset, whatever its data.
func (f Filter) matchesData(r Record) bool {
	if len(f.Data) == 0 {
		return true
	}
	var missing []string
	for path, text := range f.Data {
		missing = append(missing, state.Field(path, text))
	}
	asset, _ := canon.Parse(r.State, 2*op.MaxDepth)
	state.Fields(asset.Field("data").JSON(), func(field string) bool {
		missing = slices.DeleteFunc(missing, func(wanted string) bool { return wanted == field })
		return len(missing) > 0
	})
	return len(missing) == 0
}
