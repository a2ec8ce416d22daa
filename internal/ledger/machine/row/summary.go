package row

// Reading single fields of a record without parsing all of its JSON. That is safe because this package wrote the JSON:
// the fields that are sought come before any that a user shapes, and inside a string every quote is escaped.

import (
	"bytes"
	"encoding/json"

	"github.com/waybill-broker/waybill/client/op"
)

// Op is the name of the record's event.
func (r *Record) Op() op.Name {
	_, rest, _ := bytes.Cut(r.Event, []byte(`,"op":"`))
	name, _, _ := bytes.Cut(rest, []byte(`"`))
	return op.Name(name)
}

// Summary is the part of an asset that comes before its data.
type Summary struct {
	Type, State string
	Closed      bool
	Holder      op.Actor
}

// ReadSummary reads the summary of a record's asset.
func ReadSummary(from Reader, r *Record) (s Summary) {
	head, _, _ := bytes.Cut(r.State, []byte(`,"data":`))
	if err := json.Unmarshal(append(bytes.Clone(head), '}'), &s); err != nil {
		from.Fail(Events.Key().Number(r.Seq), err)
	}
	return s
}

// PreviousSummary is the summary of the version before a record's. It is zero if there is none, or if it was pruned.
func PreviousSummary(from Reader, r *Record) Summary {
	previous, found := FindRecord(from, Number(from.Get(Versions.Key().Name(r.Asset).Number(r.Version-1))))
	if !found {
		return Summary{}
	}
	return ReadSummary(from, &previous)
}

// HandsOver reports whether an event of rules 1 with this name can change the holder.
func HandsOver(name op.Name) bool {
	return name == op.Accept || name == op.Reassign || name == op.LeaseExpired
}

// FullEvent is a record's event as a node serves it. To one that rules 1 committed it adds the fields that later rules
// store. The event's hash and its receipt cover only what was committed.
func FullEvent(from Reader, r *Record) []byte {
	head, _, found := bytes.Cut(r.Event, []byte(`,"body":`))
	if !found || bytes.Contains(head, []byte(`,"holder":`)) {
		return r.Event
	}
	now := ReadSummary(from, r)
	var previous op.Actor
	if HandsOver(r.Op()) {
		previous = PreviousSummary(from, r).Holder
	}
	if previous == now.Holder {
		previous = ""
	}
	full := append(make(object, 0, len(r.Event)+128), head...).summary(now.Type, now.State, now.Holder, previous)
	return append(full, r.Event[len(head):]...)
}

func (o object) summary(assetType, state string, holder, previous op.Actor) object {
	return o.text("type", assetType).text("state", state).text("holder", string(holder)).optional("previous_holder", string(previous))
}
