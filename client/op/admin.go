package op

// The bodies of the ops on the directory, and what the ledger keeps of them.

import (
	"crypto/ed25519"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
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
	return Message("waybill/node-change/1", []byte(c.Network), []byte(c.Member), strconv.AppendUint(nil, c.Serial, 10),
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

// Services lists the services that these actors provide, by name.
func Services(actors []ActorInfo) []Service {
	providers := map[Addressee][]Actor{}
	for _, info := range actors {
		for _, name := range info.Services {
			service := ServiceOf(info.Actor.Member(), name)
			providers[service] = append(providers[service], info.Actor)
		}
	}
	services := []Service{}
	for _, service := range slices.Sorted(maps.Keys(providers)) {
		services = append(services, Service{Service: service, Actors: providers[service]})
	}
	return services
}

// Model is the process that assets of one type follow.
type Model struct {
	Type        string          `json:"type"`
	Schema      json.RawMessage `json:"schema,omitempty"` // a JSON Schema for data
	Initial     string          `json:"initial,omitempty"`
	Transitions []Transition    `json:"transitions,omitempty"`
}

// Transition is an allowed change of state.
type Transition struct {
	From      string     `json:"from"`
	To        string     `json:"to"`
	By        Addressees `json:"by,omitempty"`         // who makes it, in place of the holder
	ConfirmBy Addressee  `json:"confirm_by,omitempty"` // it waits for this addressee
}

// ModelInfo is one revision of a model.
type ModelInfo struct {
	Model
	Member   string `json:"member"` // only this one revises it
	Revision uint64 `json:"revision"`
}

// Anchor is the head of a node's audit log.
type Anchor struct {
	Epoch uint64 `json:"epoch,string"`
	Seq   uint64 `json:"seq"`
	Hash  Hash   `json:"hash"`
}

// Anchored is an anchor in the ledger, with the key that its node had then.
type Anchored struct {
	Member string    `json:"member"`
	Node   string    `json:"node"`
	Key    PublicKey `json:"key"`
	Anchor
	Before Hash  `json:"before"` // stands for the node's earlier anchors, or is zero: see Anchor.Chain
	Height int64 `json:"height"`
	Time   Time  `json:"time"`
}
