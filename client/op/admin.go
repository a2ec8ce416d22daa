package op

// The bodies of the ops on the directory, and what the ledger keeps of them.

import (
	"crypto/ed25519"
	"strconv"

	"github.com/waybill-broker/waybill/client/op/canon"
)

// Vote is a member's vote for one of these things.
type Vote struct {
	Admit *Card  `json:"admit,omitempty"` // the first node of a new member
	Expel string `json:"expel,omitempty"` // a member
	Rules int    `json:"rules,omitempty"` // a version of the ledger's rules

	Link   *LinkProposal `json:"link,omitempty"`
	Unlink string        `json:"unlink,omitempty"` // a linked network
}

// SignedVote is a vote on a member or a link that the member's own key has signed, which lets a follower carry it.
type SignedVote struct {
	Vote
	Serial    uint64 `json:"serial,omitempty"` // one more than Member.Serial, so that it cannot be replayed
	Signature []byte `json:"signature,omitempty"`
}

// Message is what the member's key signs.
func (v SignedVote) Message(network, member string) []byte {
	var admit []byte
	if v.Admit != nil {
		admit = v.Admit.Message()
	}
	parts := [][]byte{[]byte(network), []byte(member), strconv.AppendUint(nil, v.Serial, 10), admit, []byte(v.Expel)}
	if v.Link != nil || v.Unlink != "" {
		parts = append(parts, []byte(v.Unlink))
	}
	if l := v.Link; l != nil {
		parts = append(parts, []byte(l.Network), l.Genesis[:], strconv.AppendInt(nil, l.Height, 10), l.Trust[:])
	}
	return canon.Message("waybill/vote/1", parts...)
}

// NodeChange is a member's order about its own nodes or key: one of Add, Remove, Rekey and NewKey. Any node may submit it.
type NodeChange struct {
	Network   string `json:"network"`
	Member    string `json:"member"`
	Serial    uint64 `json:"serial"` // one more than Member.Serial, so that it cannot be replayed
	Add       *Card  `json:"add,omitempty"`
	Remove    string `json:"remove,omitempty"`
	Rekey     *Card  `json:"rekey,omitempty"` // a new key, new addresses or a new role for the node of that name
	Signature []byte `json:"signature"`

	NewKey          *PublicKey `json:"new_key,omitempty"`           // replaces the member's key, from rules 2 on
	NewKeySignature []byte     `json:"new_key_signature,omitempty"` // of the same Message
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
	parts := [][]byte{[]byte(c.Network), []byte(c.Member), strconv.AppendUint(nil, c.Serial, 10), add, []byte(c.Remove), rekey}
	if c.NewKey != nil {
		parts = append(parts, c.NewKey[:])
	}
	return canon.Message("waybill/node-change/1", parts...)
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
