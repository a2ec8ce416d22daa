// Package directory holds the rules of membership: votes, a member's changes to its own nodes, and who has power.
//
// Each function returns a new directory and leaves the one that it was given alone, so a directory can be shared.
package directory

import (
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

// Authenticate refuses an order that its member did not sign.
func Authenticate(d *op.Directory, c op.NodeChange) *op.Refusal {
	switch member := d.Member(c.Member); {
	case member == nil:
		return noMember(c.Member)
	case c.Network != d.Network || !member.Key.Verify(c.Message(), c.Signature):
		return op.Refuse(op.Unauthenticated, "the change is not signed for this network by the key of member %s", c.Member)
	}
	return nil
}

// Change applies an order that a member signed with its own key.
func Change(before *op.Directory, c op.NodeChange) (*op.Directory, *op.Refusal) {
	if refusal := Authenticate(before, c); refusal != nil {
		return nil, refusal
	}
	d := clone(before)
	member := d.Member(c.Member)
	if c.Serial != member.Serial+1 {
		return nil, op.Refuse(op.VersionConflict, "the next change of %s has serial %d, not %d: sign it again", c.Member, member.Serial+1, c.Serial)
	}
	member.Serial++
	var refusal *op.Refusal
	switch {
	case c.NewKey != nil && (c.Add != nil || c.Remove != "" || c.Rekey != nil):
		refusal = op.Refuse(op.Invalid, "a change with new_key has none of add, remove and rekey")
	case c.NewKey != nil:
		refusal = rotateKey(d, c)
	case c.Add != nil && c.Remove == "" && c.Rekey == nil:
		refusal = add(d, c.Member, *c.Add)
	case c.Add == nil && c.Remove != "" && c.Rekey == nil:
		_, refusal = remove(d, c.Member, c.Remove)
	case c.Add == nil && c.Remove == "" && c.Rekey != nil:
		refusal = rekey(d, c.Member, *c.Rekey)
	default:
		refusal = op.Refuse(op.Invalid, "a change has exactly one of add, remove and rekey")
	}
	if refusal != nil {
		return nil, refusal
	}
	return settle(d)
}

// rotateKey has the new key sign too, so that a member cannot lock itself out with a key that it does not hold.
func rotateKey(d *op.Directory, c op.NodeChange) *op.Refusal {
	switch {
	case !c.NewKey.Sound() || !c.NewKey.Verify(c.Message(), c.NewKeySignature):
		return op.Refuse(op.Unauthenticated, "the change is not signed by the new key as well")
	case d.NodeByKey(*c.NewKey) != nil || slices.ContainsFunc(d.Members, func(m op.Member) bool { return m.Key == *c.NewKey }):
		return op.Refuse(op.Exists, "the new key is in use already: make a fresh one")
	}
	d.Member(c.Member).Key = *c.NewKey
	return nil
}

func add(d *op.Directory, member string, card op.Card) *op.Refusal {
	if card.Member != member {
		return op.Refuse(op.Forbidden, "the card is for member %s, not %s: a new member is admitted by vote", canon.Quote(card.Member), member)
	}
	return op.RefusalOf(d.Add(card))
}

func remove(d *op.Directory, member, name string) (op.Node, *op.Refusal) {
	node := d.Node(name)
	switch {
	case node == nil:
		return op.Node{}, op.Refuse(op.NotFound, "there is no node %s", canon.Quote(name))
	case node.Member != member:
		return op.Node{}, op.Refuse(op.Forbidden, "%s belongs to %s, not to %s", name, node.Member, member)
	}
	removed := *node
	d.Nodes = slices.DeleteFunc(d.Nodes, func(n op.Node) bool { return n.Name == name })
	return removed, nil
}

func rekey(d *op.Directory, member string, card op.Card) *op.Refusal {
	old, refusal := remove(d, member, card.Node)
	if refusal == nil {
		refusal = add(d, member, card)
	}
	if refusal != nil {
		return refusal
	}
	// A new key must catch up before it votes, unless no other validator is left to commit that it has.
	d.Node(card.Node).Ready = old.Power > 0 && (old.Key == card.Key || !hasValidator(d))
	return nil
}

// Promote gives a node that has caught up its share of the power.
func Promote(before *op.Directory, name string) (*op.Directory, *op.Refusal) {
	d := clone(before)
	d.Node(name).Ready = true
	return settle(d)
}

func settle(d *op.Directory) (*op.Directory, *op.Refusal) {
	if !hasValidator(d) {
		return nil, op.Refuse(op.Forbidden, "that would leave the network without a validator: add one and let it catch up first")
	}
	d.SharePower()
	return d, nil
}

func hasValidator(d *op.Directory) bool {
	return slices.ContainsFunc(d.Nodes, func(n op.Node) bool { return n.Ready && !n.Follower })
}

func noMember(name string) *op.Refusal {
	return op.Refuse(op.NotFound, "there is no member %s", canon.Quote(name))
}

func clone(d *op.Directory) *op.Directory {
	return &op.Directory{
		Network: d.Network, Members: slices.Clone(d.Members), Nodes: slices.Clone(d.Nodes),
		Votes: slices.Clone(d.Votes), Expelled: slices.Clone(d.Expelled),
	}
}

// Power is a key's voting power. Zero takes it out of the validators.
type Power struct {
	Key   op.PublicKey
	Power int64
}

// PowerChanges lists each key whose power differs between two directories.
func PowerChanges(before, after *op.Directory) []Power {
	var changes []Power
	for _, node := range before.Nodes {
		if node.Power > 0 && after.NodeByKey(node.Key) == nil {
			changes = append(changes, Power{Key: node.Key})
		}
	}
	for _, node := range after.Nodes {
		if old := before.NodeByKey(node.Key); old == nil && node.Power > 0 || old != nil && old.Power != node.Power {
			changes = append(changes, Power{node.Key, node.Power})
		}
	}
	return changes
}
