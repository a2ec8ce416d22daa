package node

import (
	"errors"
	"reflect"

	"github.com/waybill-broker/waybill/internal/node/config"
)

// onReload adds a part to Reload. prepare changes nothing; apply runs only if no part has failed.
func (n *Node) onReload(prepare func(*config.Config) (apply func(), err error)) {
	n.reloads = append(n.reloads, prepare)
}

// Reload applies a config's passwords, ACLs, roles, certificates and sharing rules, to connected clients too.
// If any of them is bad it changes nothing.
func (n *Node) Reload(cfg *config.Config) error {
	n.changing.Lock()
	defer n.changing.Unlock()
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
	if keys := needRestart(n.cfg, cfg); len(keys) > 0 {
		n.log.Warn("these settings have changed, and take effect only after a restart", "keys", keys)
	}
	return nil
}

func needRestart(old, now *config.Config) (keys []string) {
	note := func(key string, same bool) {
		if !same {
			keys = append(keys, key)
		}
	}
	note("listen", reflect.DeepEqual(old.Listen, now.Listen))
	note("auth.allowed_origins", reflect.DeepEqual(old.Auth.AllowedOrigins, now.Auth.AllowedOrigins))
	note("limits", old.Limits == now.Limits)
	note("geo", reflect.DeepEqual(old.Geo, now.Geo))
	note("mesh.routing", old.Mesh.Routing == now.Mesh.Routing)
	note("mesh.transport", old.Mesh.Transport == now.Mesh.Transport)
	note("mesh.advertise", reflect.DeepEqual(old.Mesh.Advertise, now.Mesh.Advertise))
	kept := now.Audit
	kept.Disclose = old.Audit.Disclose // A reload applies it.
	note("audit", reflect.DeepEqual(old.Audit, kept))
	note("log", old.Log == now.Log)
	return keys
}
