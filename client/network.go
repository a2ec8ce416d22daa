package client

// This file reads and changes the directory. Each change waits for its commit, as Submit does.

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

// Network is who and what is in a network, as one node has it.
type Network struct {
	op.Directory
	Actors   []op.ActorInfo `json:"actors"`
	Services []op.Service   `json:"services"`
	Models   []op.ModelInfo `json:"models"`
}

// Status is the part of a node's status that concerns the ledger.
type Status struct {
	Node   string          `json:"node"`
	Member string          `json:"member"`
	Ledger op.LedgerStatus `json:"ledger"`
}

// Status says who the node is and how its ledger stands.
func (c *Client) Status(ctx context.Context) (*Status, error) {
	return get[Status](ctx, c, "/v1/status", nil)
}

// Network lists members, nodes, open votes, actors, services and models.
func (c *Client) Network(ctx context.Context) (*Network, error) {
	return get[Network](ctx, c, "/v1/network", nil)
}

// Genesis is the node's genesis file. To check receipts against a node's word, get it from someone you trust instead.
func (c *Client) Genesis(ctx context.Context) (op.Genesis, error) {
	a, err := c.do(ctx, http.MethodGet, c.address("/v1/network/genesis", nil), nil)
	if err != nil {
		return op.Genesis{}, err
	}
	return op.ParseGenesis(a.body)
}

// Register sets the key or the services of a user of the node's member. It takes an admin.
func (c *Client) Register(ctx context.Context, user string, r op.Registration) error {
	return change(ctx, c, http.MethodPut, "/v1/actors/"+url.PathEscape(user), r)
}

// Revoke bars a user of the node's member until it is registered again. It takes an admin.
func (c *Client) Revoke(ctx context.Context, user string) error {
	return change(ctx, c, http.MethodDelete, "/v1/actors/"+url.PathEscape(user), struct{}{})
}

// PutModel sets or revises the model of a type. It takes an admin.
func (c *Client) PutModel(ctx context.Context, m op.Model) error {
	return change(ctx, c, http.MethodPut, "/v1/models/"+url.PathEscape(m.Type), m)
}

// Vote casts the vote of the node's member. It takes an admin, and from rules 2 on a node that is no follower.
func (c *Client) Vote(ctx context.Context, v op.Vote) error {
	return change(ctx, c, http.MethodPost, "/v1/votes", v)
}

// VoteSigned casts a vote on a member or a link that the member's key signs, which a follower of that member may carry.
// The key is not sent. It takes an admin, and rules 2.
func (c *Client) VoteSigned(ctx context.Context, memberKey ed25519.PrivateKey, v op.Vote) error {
	network, member, err := c.memberWithKey(ctx, memberKey)
	if err != nil {
		return err
	}
	signed := op.SignedVote{Vote: v, Serial: member.Serial + 1}
	signed.Signature = ed25519.Sign(memberKey, signed.Message(network, member.Name))
	return change(ctx, c, http.MethodPost, "/v1/votes", signed)
}

// RotateMemberKey replaces a member's key. Both keys sign here, and neither is sent. Save the new one first.
// Any user may carry the order, through any node. It takes rules 2.
func (c *Client) RotateMemberKey(ctx context.Context, oldKey, newKey ed25519.PrivateKey) error {
	network, member, err := c.memberWithKey(ctx, oldKey)
	if err != nil {
		return err
	}
	nc := op.NodeChange{Network: network, Member: member.Name, Serial: member.Serial + 1, NewKey: new(op.PublicKeyOf(newKey))}
	nc.NewKeySignature = ed25519.Sign(newKey, nc.Message())
	return change(ctx, c, http.MethodPost, "/v1/nodes", nc.Sign(oldKey))
}

// AddNode adds a node to the member that owns this key. The key signs here, and is not sent. Any user may carry the
// order, through any node.
func (c *Client) AddNode(ctx context.Context, memberKey ed25519.PrivateKey, card op.Card) error {
	return c.changeNode(ctx, memberKey, op.NodeChange{Add: &card})
}

// RekeyNode gives the node that the card names its new key, addresses or role. The member's key signs as for AddNode.
func (c *Client) RekeyNode(ctx context.Context, memberKey ed25519.PrivateKey, card op.Card) error {
	return c.changeNode(ctx, memberKey, op.NodeChange{Rekey: &card})
}

// RemoveNode takes a node out of the network. The member's key signs as for AddNode.
func (c *Client) RemoveNode(ctx context.Context, memberKey ed25519.PrivateKey, node string) error {
	return c.changeNode(ctx, memberKey, op.NodeChange{Remove: node})
}

func (c *Client) changeNode(ctx context.Context, memberKey ed25519.PrivateKey, nc op.NodeChange) error {
	network, member, err := c.memberWithKey(ctx, memberKey)
	if err != nil {
		return err
	}
	nc.Network, nc.Member, nc.Serial = network, member.Name, member.Serial+1
	return change(ctx, c, http.MethodPost, "/v1/nodes", nc.Sign(memberKey))
}

// memberWithKey returns the network's name, and the member that owns a key.
func (c *Client) memberWithKey(ctx context.Context, key ed25519.PrivateKey) (string, op.Member, error) {
	network, err := c.Network(ctx)
	if err != nil {
		return "", op.Member{}, err
	}
	for _, member := range network.Members {
		if member.Key == op.PublicKeyOf(key) {
			return network.Network, member, nil
		}
	}
	return "", op.Member{}, op.Refuse(op.Forbidden,
		"no member of this network has that key: use the member.key that waybill init made for the member's first node, or that replaced it")
}

func change[T any](ctx context.Context, c *Client, method, path string, body T) error {
	var object canon.Value
	encoded, err := json.Marshal(body)
	if err == nil {
		object, err = canon.Parse(encoded, op.MaxDepth)
	}
	if err != nil {
		return op.Refuse(op.Invalid, "%v", err)
	}
	opID := rand.Text()
	_, err = c.commit(ctx, method, path, opID, object.With("op_id", opID).JSON())
	return err
}
