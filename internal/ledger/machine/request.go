package machine

// This file reads an entry of a pack, and makes the checks that need no stored state.

import (
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine/directory"
	"github.com/waybill-broker/waybill/internal/ledger/machine/parse"
)

// The ops on the directory. They make no event.
const (
	Register   op.Name = "register" // an op.Registration, for the user that is its subject
	Revoke     op.Name = "revoke"   // bars that user until it is registered again
	PutModel   op.Name = "model"    // an op.Model, for the type that is its subject
	CastVote   op.Name = "vote"     // an op.Vote
	ChangeNode op.Name = "node"     // an op.NodeChange
	AnchorLog  op.Name = "anchor"   // an op.Anchor
	Ready      op.Name = "ready"    // a new node says that it has caught up
)

// Request is an entry that has been read, and checked as far as it can be without the ledger's state.
type Request struct {
	op.Op // for an op on the directory: its name, its subject as Asset, and its op_id
	Actor op.Actor

	rules  *Rules
	rule   *opRule // nil if the op is unknown
	entry  Entry
	object canon.Value   // the body
	signed *parse.Signed // nil if the node vouches for it
	batch  [][]byte      // the entries of an atomic batch; nothing else is set then
}

// Read checks an entry from a node of member. The node does so before it journals the op, and every node again
// when it is in a block. With a refusal, the op_id is still set if it could be read.
func (rules *Rules) Read(e Entry, member string) (q Request, refusal *op.Refusal) {
	q.entry, q.rules = e, rules
	if e.Op == "" {
		signed, refusal := rules.syntax.JWS(e.Body)
		q.Op, q.Actor, q.object, q.signed = signed.Op, signed.Actor, signed.Object, &signed
		q.rule = rules.ops[q.Op.Op]
		return q, refusal
	}
	q.Actor, q.rule = op.Actor(member+"/"+e.User), rules.ops[e.Op]
	syntax := rules.syntax
	if q.rule != nil && q.rule.maxBodyBytes != 0 {
		syntax.MaxBodyBytes = q.rule.maxBodyBytes
	}
	if q.object, refusal = syntax.Object(e.Body); refusal != nil {
		return q, refusal
	}
	if q.rule != nil && !q.rule.onAsset {
		q.Op.Op, q.Asset = e.Op, e.Subject
		q.OpID, refusal = parse.OpID(q.object)
	} else {
		q.Op, refusal = rules.syntax.Op(e.Op, e.Subject, q.object)
	}
	if refusal != nil {
		return q, refusal
	}
	return q, op.RefusalOf(q.Actor.Check())
}

// ReadEntry is Read for an entry as it is in a pack.
func (rules *Rules) ReadEntry(entry []byte, member string) (Request, *op.Refusal) {
	e, err := parseEntry(entry)
	if err != nil {
		return Request{}, op.Refuse(op.Invalid, "the node's entry is malformed")
	}
	if e.Op == Atomic && rules.atomicBatches {
		batch, refusal := readBatch(e.Body)
		return Request{batch: batch}, refusal
	}
	q, refusal := rules.Read(e, member)
	if refusal == nil && q.HasPlace() != (e.Location != nil) {
		refusal = op.Refuse(op.Invalid, "the node did not resolve the op's location")
	}
	return q, refusal
}

// CheckOrder refuses a change of nodes that its member did not sign. Any user may carry one, and the day's cap does
// not hold it back, so its node checks this before it spends the member's bytes on it.
func (q *Request) CheckOrder(d *op.Directory) *op.Refusal {
	if q.Op.Op != ChangeNode {
		return nil
	}
	change, refusal := decode[op.NodeChange](q, q.object.Without("op_id").JSON())
	if refusal != nil {
		return refusal
	}
	return directory.Authenticate(d, change)
}

// HasPlace reports whether the op gives a location that its node must resolve.
func (q *Request) HasPlace() bool { return q.Location != nil && string(q.Location) != "null" }

// Capped reports whether the op is refused once its member has used up the day's bytes.
func (q *Request) Capped() bool { return !q.rule.uncapped }

// OverCap is the refusal for a member that has used up the day's bytes.
func OverCap(member string, dailyBytes uint64) *op.Refusal {
	return op.Refuse(op.Overloaded, "%s has added its %d bytes for today: try again after midnight, UTC", member, dailyBytes)
}
