package op

// The bodies of the ops on the directory, and what the ledger keeps of them.

import (
	"crypto/ed25519"
	"strconv"

	"github.com/waybill-broker/waybill/client/op/canon"
)

// Vote is a member's vote for one of two things.
type Vote struct {
	Admit *Card  `json:"admit,omitempty"` // the first node of a new member
	Expel string `json:"expel,omitempty"` // a member
}

// NodeChange is a member's order about one of its own nodes: one of Add, Remove and Rekey. Any node may submit it.
type NodeChange struct {
	Network   string `json:"network"`
	Member    string `json:"member"`
	Serial    uint64 `json:"serial"` // one more than Member.Serial, so that it cannot be replayed
	Add       *Card  `json:"add,omitempty"`
	Remove    string `json:"remove,omitempty"`
	Rekey     *Card  `json:"rekey,omitempty"` // a new key, new addresses or a new role for the node of that name
	Signature []byte `json:"signature"`
}

// Sign returns the change, signed with the member's key.
func (c NodeChange) Sign(memberKey ed25519.PrivateKey) NodeChange {
	c.Signature = ed25519.Sign(memberKey, c.Message())
	return c
}

// Message is what the member's key signs.
func (c NodeChange) Message() []byte {
	var add, rekey []byte
	if c.Add != nil {
		add = c.Add.Message()
	}
	if c.Rekey != nil {
		rekey = c.Rekey.Message()
	}
	return canon.Message("waybill/node-change/1", []byte(c.Network), []byte(c.Member), strconv.AppendUint(nil, c.Serial, 10),
		add, []byte(c.Remove), rekey)
}

// Registration sets an actor's key or services. What is left out stays as it is; an empty list ends all services.
type Registration struct {
	Key      *PublicKey `json:"key,omitempty"`
	Services []string   `json:"services,omitzero"`
}

// ActorInfo is a registered actor. Others may act too, vouched for by their member's nodes.
type ActorInfo struct {
	Actor    Actor      `json:"actor"`
	Key      *PublicKey `json:"key"`
	Services []string   `json:"services"`
	Revoked  bool       `json:"revoked"`
}

// Service is a service and who provides it.
type Service struct {
	Service Addressee `json:"service"`
	Actors  []Actor   `json:"actors"`
}
