package query

// Actors, models and anchors.

import (
	"encoding/json"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

// Actors lists the registered actors of present members, by name.
func Actors(v state.View) []op.ActorInfo {
	return all[op.ActorInfo](v, row.Actors.Key(), func(actor []byte) bool {
		return v.Directory.Member(op.Actor(actor).Member()) != nil
	})
}

// Actor finds a registered actor.
func Actor(v state.View, actor op.Actor) (op.ActorInfo, error) {
	if info := row.GetJSON[op.ActorInfo](v, row.Actors.Key().Text(string(actor))); info != nil {
		return *info, nil
	}
	return op.ActorInfo{}, op.Refuse(op.NotFound, "no actor %s is registered", canon.Quote(actor))
}

// Models lists the latest revision of each model, by type.
func Models(v state.View) []op.ModelInfo {
	return all[op.ModelInfo](v, row.Models.Key(), func(rest []byte) bool { return row.Number(rest[len(rest)-8:]) == 0 })
}

// Model finds one revision of a type's model, or with 0 the latest.
func Model(v state.View, assetType string, revision uint64) (op.ModelInfo, error) {
	if err := op.CheckLabel("a type", assetType); err != nil {
		return op.ModelInfo{}, err
	}
	if info := row.GetJSON[op.ModelInfo](v, row.Models.Key().Name(assetType).Number(revision)); info != nil {
		return *info, nil
	}
	if revision == 0 {
		return op.ModelInfo{}, op.Refuse(op.NotFound, "the type %s has no model", canon.Quote(assetType))
	}
	return op.ModelInfo{}, op.Refuse(op.NotFound, "the type %s has no model of revision %d", canon.Quote(assetType), revision)
}

// Anchors lists at most limit of a node's anchors, in order, from the one after a place.
func Anchors(v state.View, node string, after op.Anchor, limit int) (list []op.Anchored) {
	prefix := row.Anchors.Key().Name(node)
	v.Scan(prefix, row.Key{}.Number(after.Epoch).Number(after.Seq+1), func(rest, value []byte) bool {
		var a op.Anchored
		if err := json.Unmarshal(value, &a); err != nil {
			v.Fail(prefix.Bytes(rest), err)
		}
		list = append(list, a)
		return len(list) < limit
	})
	return list
}

func all[T any](v state.View, prefix row.Key, keep func(rest []byte) bool) []T {
	list := []T{}
	v.Scan(prefix, nil, func(rest, value []byte) bool {
		if keep(rest) {
			var item T
			if err := json.Unmarshal(value, &item); err != nil {
				v.Fail(prefix.Bytes(rest), err)
			}
			list = append(list, item)
		}
		return true
	})
	return list
}
