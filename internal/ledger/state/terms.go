package state

// The indexes. They follow from the events, and are no part of the app hash.

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"strconv"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

// HashKeyBytes is how much of an event's hash its index keeps.
const HashKeyBytes = 16

// maxDataTerms is how many of an asset's fields are indexed. One with more has the term Wide instead.
const maxDataTerms = 64

// Term is something that is true of an asset, such as that it has a certain holder. The index lists the assets of
// each term by id.
type Term [12]byte

// Facet is a kind of term.
type Facet byte

// The facets.
const (
	ByType    Facet = 't'
	ByState   Facet = 's'
	ByHolder  Facet = 'h'
	ByMember  Facet = 'm' // the holder's
	ByClosed  Facet = 'e' // "true" or "false"
	ByOffered Facet = 'o'
	ByData    Facet = 'd' // its value is a Field
	ByCell    Facet = 'c' // see CellTerm
	ByLevel   Facet = 'l' // see LevelTerm
	Wide      Facet = 'w' // its value is empty
)

// Term is the term that the facet has this value.
func (f Facet) Term(value string) Term {
	sum := sha256.Sum256(append(append(make([]byte, 0, 128), byte(f)), value...))
	return Term(sum[:])
}

// Key is where the term's assets are listed.
func (t Term) Key() row.Key { return row.Terms.Key().Bytes(t[:]) }

// Field is a scalar in an asset's data, by its dotted path and its text.
func Field(path, text string) string { return path + "\x00" + text }

// Fields visits each Field of some data, until visit returns false. A list's scalars all have the list's path.
func Fields(data []byte, visit func(field string) bool) {
	value, _ := canon.Parse(data, op.MaxDepth)
	if value.Kind == canon.Object {
		for i := 0; i < len(value.Items) && fields(value.Items[i].Name, value.Items[i], visit); i++ {
			continue
		}
	}
}

func fields(path string, v canon.Value, visit func(string) bool) bool {
	if v.Kind != canon.Object && v.Kind != canon.Array {
		return visit(Field(path, v.Text))
	}
	for _, item := range v.Items {
		below := path
		if v.Kind == canon.Object {
			below += "." + item.Name
		}
		if !fields(below, item, visit) {
			return false
		}
	}
	return true
}

// terms lists an asset's terms, with or without those of its data.
func terms(a *op.Asset, withData bool) []Term {
	if a == nil {
		return nil
	}
	list := append(make([]Term, 0, 10), ByHolder.Term(string(a.Holder)))
	list = append(list, custodyTerms(a.Holder, a.Closed)...)
	if a.Type != "" {
		list = append(list, ByType.Term(a.Type))
	}
	if a.State != "" {
		list = append(list, ByState.Term(a.State))
	}
	if a.Offer != nil {
		for _, to := range a.Offer.To {
			list = append(list, ByOffered.Term(string(to)))
		}
	}
	if plain := len(list); withData {
		Fields(a.Data, func(field string) bool {
			if len(list) == plain+maxDataTerms {
				list = append(list[:plain], Wide.Term(""))
				return false
			}
			list = append(list, ByData.Term(field))
			return true
		})
	}
	return list
}

func custodyTerms(holder op.Actor, closed bool) []Term {
	return []Term{ByMember.Term(holder.Member()), ByClosed.Term(strconv.FormatBool(closed))}
}

func opKey(name op.Name, seq uint64) row.Key {
	return row.OpEvents.Key().Name(string(name)).Number(seq)
}

// historyKeys lists where an event is indexed: by version, by hash and, unless that is nil, by type.
func historyKeys(seq uint64, hash op.Hash, id, assetType string, version uint64) (byVersion, byHash, byType row.Key) {
	if assetType != "" {
		byType = row.TypeEvents.Key().Name(assetType).Number(seq)
	}
	return row.Versions.Key().Name(id).Number(version), row.Hashes.Key().Bytes(hash[:HashKeyBytes]), byType
}

func (b *Batch) index(c *machine.Change) {
	byVersion, byHash, byType := historyKeys(c.Event.Seq, c.Event.Hash, c.After.Asset, c.After.Type, c.After.Version)
	seq := row.Key{}.Number(c.Event.Seq)
	b.write(byVersion, seq)
	b.write(byHash, seq)
	b.write(opKey(c.Event.Op, c.Event.Seq), []byte{})
	if byType != nil {
		b.write(byType, []byte{})
	}
	b.indexAsset(c)
}

// indexAsset moves an asset in the indexes of the present state.
func (b *Batch) indexAsset(c *machine.Change) {
	id := c.After.Asset
	dataChanged := c.Before == nil || !bytes.Equal(c.Before.Data, c.After.Data)
	before, after := terms(c.Before, dataChanged), terms(c.After, dataChanged)
	before, after = append(before, cellTerms(c.Before, c.After)...), append(after, cellTerms(c.After, c.Before)...)
	b.moveTerms(id, before, after)

	for _, key := range asks(c.Before) {
		b.write(key, nil)
	}
	for _, key := range asks(c.After) {
		b.write(key, []byte{})
	}
}

func (b *Batch) moveTerms(id string, before, after []Term) {
	for _, term := range before {
		if !slices.Contains(after, term) {
			b.write(b.termKey(term, id), nil)
		}
	}
	for _, term := range after {
		if !slices.Contains(before, term) {
			b.write(b.termKey(term, id), []byte{})
		}
	}
}

func (b *Batch) termKey(term Term, id string) row.Key {
	return b.key([]byte{byte(row.Terms)}, term[:], []byte(id))
}

func asks(a *op.Asset) (keys []row.Key) {
	if a == nil || a.Offer == nil && a.Pending == nil {
		return nil
	}
	asked, seq := a.Asks()
	for _, to := range append(slices.Clip(asked), "") {
		keys = append(keys, row.Asks.Key().Name(string(to)).Number(seq))
	}
	return keys
}
