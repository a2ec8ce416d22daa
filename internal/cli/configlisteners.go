package cli

// This file is what "config check" says of the listeners.

import (
	"fmt"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/node/config"
)

type checkedListener struct {
	node.ListenerStatus
	Anonymous bool        `json:"anonymous"`
	Users     []string    `json:"users,omitzero"` // of its own password file
	Rules     []auth.Rule `json:"rules,omitzero"` // of its own ACL file
}

func checkListeners(cfg *config.Config, policy *auth.Policy) (listeners []checkedListener) {
	for _, l := range cfg.Listen.Clients() {
		conn := l.ConnInfo()
		checked := checkedListener{ListenerStatus: node.ListenerStatus{Kind: string(l.Kind), Address: l.Address}, Anonymous: policy.AllowsAnonymous(conn)}
		if l.PasswordFile != "" {
			checked.Users = policy.On(conn).Users()
		}
		if l.ACLFile != "" {
			checked.Rules = append([]auth.Rule{}, policy.On(conn).Rules()...)
		}
		listeners = append(listeners, checked)
	}
	return listeners
}

func (l checkedListener) describe() string {
	text := l.Address + ", login needed"
	if l.Anonymous {
		text = l.Address + ", open to anonymous clients"
	}
	if l.Users != nil {
		text += ", " + counted(uint64(len(l.Users)), "user") + " of its own"
	}
	if l.Rules != nil {
		text += ", " + counted(uint64(len(l.Rules)), "rule") + " of its own"
	}
	return text
}

// sharedUserNames has a warning for each password file that repeats a name from another.
func sharedUserNames(cfg *config.Config, policy *auth.Policy) (warnings []string) {
	fileOf, seen := map[string]string{}, map[string]bool{}
	add := func(path string, users []string) {
		if path == "" || seen[path] {
			return
		}
		seen[path] = true
		warned := false
		for _, user := range users {
			if other := fileOf[user]; other != "" && !warned {
				warnings = append(warnings, fmt.Sprintf("%s and %s both have the user %q, so either password gives that user's sessions and rights: "+
					"if they are different people, rename one", other, path, user))
				warned = true
			}
			fileOf[user] = path
		}
	}
	add(cfg.Path(cfg.Auth.PasswordFile), policy.Users())
	for _, l := range cfg.Listen.Clients() {
		add(cfg.Path(l.PasswordFile), policy.On(l.ConnInfo()).Users())
	}
	return warnings
}
