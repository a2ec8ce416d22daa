package node

// This file applies a changed config to a running node.

import (
	"errors"
	"maps"
	"net/http"
	"reflect"
	"time"

	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/web/call"
)

const reloadRetryInterval = 20 * time.Millisecond

// onReload adds a part to Reload. prepare changes nothing; apply runs only if no part has failed.
func (n *Node) onReload(prepare func(*config.Config) (apply func(), err error)) {
	n.reloads = append(n.reloads, prepare)
}

// Reloaded is the answer to POST /v1/reload.
type Reloaded struct {
	RestartNeeded []string `json:"restart_needed"` // keys that have changed, and that a reload does not apply
}

// Reload reads the config again, and applies its passwords, ACLs, roles, keys, certificates and sharing rules, to
// connected clients too. If any of them is bad it changes nothing. It logs the outcome.
func (n *Node) Reload() (Reloaded, error) {
	n.changing.Lock()
	defer n.changing.Unlock()
	return n.reloadLocked()
}

func (n *Node) reloadLocked() (reloaded Reloaded, err error) {
	cfg := n.cfg
	if n.readConfig != nil {
		cfg, err = n.readConfig()
	}
	if err == nil {
		err = n.applyConfig(cfg)
	}
	if err != nil {
		n.log.Error("the reload failed, and the old settings stay", "error", err)
		return reloaded, err
	}
	reloaded.RestartNeeded = append([]string{}, needRestart(n.cfg, cfg)...)
	if len(reloaded.RestartNeeded) > 0 {
		n.log.Warn("these settings have changed, and take effect only after a restart", "keys", reloaded.RestartNeeded)
	}
	n.log.Info("reloaded")
	return reloaded, nil
}

func (n *Node) applyConfig(cfg *config.Config) error {
	var changes []func()
	var errs []error
	for _, prepare := range n.reloads {
		apply, err := prepare(cfg)
		changes, errs = append(changes, apply), append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for _, apply := range changes {
		apply()
	}
	return nil
}

// postReload must not block on the lock, because Stop holds that while it waits for requests to return.
func (n *Node) postReload(w http.ResponseWriter, r *http.Request, _ *call.Caller) error {
	for !n.changing.TryLock() {
		select {
		case <-r.Context().Done():
			return r.Context().Err()
		case <-time.After(reloadRetryInterval):
		}
	}
	reloaded, err := n.reloadLocked()
	n.changing.Unlock()
	if err != nil {
		return call.Refuse("invalid", "the reload failed, and the old settings stay:\n%v", err)
	}
	return call.JSON(w, http.StatusOK, reloaded)
}

func needRestart(old, now *config.Config) (keys []string) {
	compare := func(key string, same bool) {
		if !same {
			keys = append(keys, key)
		}
	}
	compare("listen", reflect.DeepEqual(old.Listen, now.Listen))
	compare("auth.allowed_origins", reflect.DeepEqual(old.Auth.AllowedOrigins, now.Auth.AllowedOrigins))
	compare("auth.managed_users", old.Auth.ManagedUsers == now.Auth.ManagedUsers) // Only $CONTROL waits for the restart.
	compare("limits", old.Limits == now.Limits)
	compare("geo", reflect.DeepEqual(old.Geo, now.Geo))
	compare("mesh.sessions", old.Mesh.Sessions == now.Mesh.Sessions)
	compare("mesh.routing", old.Mesh.Routing == now.Mesh.Routing)
	compare("mesh.transport", old.Mesh.Transport == now.Mesh.Transport)
	compare("mesh.advertise", reflect.DeepEqual(old.Mesh.Advertise, now.Mesh.Advertise))
	kept := now.Audit
	kept.Disclose, kept.Evidence = old.Audit.Disclose, old.Audit.Evidence // A reload applies these.
	compare("audit", reflect.DeepEqual(old.Audit, kept))
	compare("ledger.keep_blocks", old.Ledger.KeepBlocks == now.Ledger.KeepBlocks)
	compare("ledger.keep_events", old.Ledger.KeepEvents == now.Ledger.KeepEvents)
	compare("ngsi.tenants", maps.Equal(old.NGSI.Tenants, now.NGSI.Tenants))
	compare("ngsi.max_size", old.NGSI.MaxSize == now.NGSI.MaxSize)
	compare("console", old.Console == now.Console)
	compare("replication", old.Replication == now.Replication)
	compare("log", old.Log == now.Log)
	return keys
}
