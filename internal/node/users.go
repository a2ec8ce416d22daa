package node

// This file wires the managed users, roles and bans.

import (
	"github.com/waybill-broker/waybill/internal/auth/managed"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/web/adminapi"
)

// startUsers comes before anything can change the directory: a client, or another node.
func (n *Node) startUsers(b *broker.Broker) error {
	n.users.OnChange(func(change managed.Change) {
		if change.Everyone {
			b.Reauthorize()
		} else {
			b.ReauthorizeUsers(change.Users)
		}
		n.web.Reauthorize()
	})
	api := &adminapi.API{Guard: n.auth, Directory: n.users, Broker: b, Sync: n.store.Sync}
	n.web.Handle(api.Routes()...)
	return nil
}
