package node

// This file wires the managed users, roles and bans: to their routes, to $CONTROL, and to the member's other nodes.

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/auth/managed"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/private/forget"
	"github.com/waybill-broker/waybill/internal/protocol/dynsec"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/replica"
	"github.com/waybill-broker/waybill/internal/web/adminapi"
)

// openControl returns nil on a node without managed users, where $CONTROL is an ordinary topic.
func (n *Node) openControl(hooks *broker.Hooks) *dynsec.Handler {
	if !n.cfg.Auth.ManagedUsers {
		return nil
	}
	handler := dynsec.NewHandler(n.users)
	hooks.Handlers[auth.ControlLevel] = handler
	return handler
}

func (n *Node) runControl(handler *dynsec.Handler, b *broker.Broker) {
	out := dynsec.Output{
		Deliver: func(m *mqtt.Message) { n.store.Update(func(batch *store.Batch) { b.Inject(batch, m) }) },
		Record:  n.recordCommand,
	}
	n.run(func(ctx context.Context) { handler.Run(ctx, out) })
}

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
	n.onForget(func(_ context.Context, user string, result *forget.Result) error {
		result.Count("console_sessions", n.web.EndSessionsOf(user))
		return nil
	})
	syncer := managed.NewSyncer(n.users, n.mesh, n.log)
	n.mesh.HandleSiblings(managed.Service, syncer.Answer)
	n.run(syncer.Run)
	return nil
}

func (n *Node) recordCommand(from *mqtt.Client, description string, refused bool) {
	action := mqtt.Action{Kind: trail.KindAdmin, Time: mqtt.MillisOf(time.Now()), Client: from, Detail: description, Refused: refused}
	if refused {
		action.Cause = mqtt.CauseInvalid
	} else {
		n.log.Info("an admin acted", "user", from.User, "client", from.ID, "command", description)
	}
	if n.audit.recorder != nil {
		n.audit.recorder.Observe(&action)
	}
}

// PutUserWhileStopped adds or changes a managed user in the directory of a node that is not running.
func PutUserWhileStopped(dir, name string, change adminapi.UserChange) (user adminapi.User, err error) {
	if err := replica.CheckNotReplica(dir); err != nil {
		return user, err
	}
	st, err := store.Open(filepath.Join(dir, BrokerStore), store.Options{})
	if err != nil {
		return user, err
	}
	directory, err := managed.Open(st)
	if err == nil {
		user, err = adminapi.PutUser(directory, name, change)
	}
	return user, errors.Join(err, st.Close())
}
