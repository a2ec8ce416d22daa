package gateway

// This file defines the asset service and its access rules. The service_*.go files hold its methods.

import (
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/private"
	"github.com/waybill-broker/waybill/internal/private/alias"
)

// Service is how every protocol submits ops and reads the ledger on a caller's behalf. It checks the caller's rights,
// so an adapter only translates. Rights are expressed as MQTT topics, so that one ACL serves all protocols:
//
//	submit an op on an asset           write $asset/ID/OP
//	pack or unpack an asset            the same, for it and for its container
//	read an asset, or its receipt      read  $asset/ID/state
//	read an event, or its receipt      read  $asset/ID/events
//	read a private value or a file     read  $asset/ID/private/NAME
//	fetch a linked network's proofs    read  $link/NETWORK
//	change the directory               be an admin
//
// An error that the caller can correct is an *op.Refusal. A Service is safe for concurrent use.
type Service struct {
	ledger  *ledger.Ledger
	vault   *private.Vault
	aliases *alias.Table
	member  string
}

// ActorOf returns the actor as which a caller's unsigned ops are submitted.
func (s *Service) ActorOf(who *auth.Principal) op.Actor {
	return op.Actor(s.toAlias(string(mqtt.ActorOf(s.member, who.User))))
}

// authorizeOp checks that the caller may submit an op. For a signed op, name and subject are those that were signed.
func authorizeOp(who *auth.Principal, name op.Name, subject string) *op.Refusal {
	switch {
	case name == op.Create && topic.CheckCharacters(subject) != nil:
		return op.Refuse(op.Invalid, "an asset id is part of MQTT topics: %v", topic.CheckCharacters(subject))
	case name.OnAsset():
		if topic := opTopic(subject, name); !who.CanWrite(topic) {
			return op.Refuse(op.Forbidden, "this op needs the right to write %s: ask the node's operator for an ACL rule", topic)
		}
	case name == machine.ChangeNode:
		// Any user may carry this op, because the member's signature authorises it.
	case !who.IsAdmin():
		return op.Refuse(op.Forbidden, "only an admin may do that: name the user in auth.admins")
	}
	return nil
}

// authorizeRead checks that id is valid and that the caller may read the asset's topic that topicOf returns.
// It does not look the asset up, so a refusal does not reveal whether the asset exists.
func authorizeRead(who *auth.Principal, id string, topicOf func(asset string) string) error {
	if err := op.CheckID(id); err != nil {
		return err
	}
	if topic := topicOf(id); !who.CanRead(topic) {
		return op.Refuse(op.Forbidden, "this needs the right to read %s: ask the node's operator for an ACL rule", topic)
	}
	return nil
}
