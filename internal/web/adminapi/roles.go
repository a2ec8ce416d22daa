package adminapi

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/auth/managed"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// Role is a managed role, as the routes show it.
type Role struct {
	Name  string         `json:"name"`
	Rules []managed.Rule `json:"rules"`
	ACLs  []managed.ACL  `json:"acls"`
}

// RoleChange is the body of PUT /v1/roles/NAME. A list that it leaves out stays as it is.
type RoleChange struct {
	Rules *[]managed.Rule `json:"rules,omitempty"`
	ACLs  *[]managed.ACL  `json:"acls,omitempty"`
}

func roleOf(role *managed.Role) Role {
	return Role{role.Name, append([]managed.Rule{}, role.Rules...), append([]managed.ACL{}, role.ACLs...)}
}

func (a *API) listRoles(w http.ResponseWriter, r *http.Request, _ *call.Caller) error {
	page, err := call.PageParams(r)
	if err != nil {
		return err
	}
	return writePage(w, page, a.Directory.Roles(page.After), func(role *managed.Role) string { return role.Name }, roleOf)
}

func noSuchRole(name string) error {
	return call.Refuse("not_found", "there is no managed role %q", name)
}

func (a *API) getRole(w http.ResponseWriter, r *http.Request, _ *call.Caller) error {
	role := a.Directory.Role(r.PathValue("name"))
	if role == nil {
		return noSuchRole(r.PathValue("name"))
	}
	return call.JSON(w, http.StatusOK, roleOf(role))
}

func (a *API) putRole(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	var change RoleChange
	if err := call.ReadJSON(w, r, managed.MaxEntrySize, &change); err != nil {
		return err
	}
	role := managed.Role{Name: r.PathValue("name")}
	err := a.Directory.Update(func(tx *managed.Tx) error {
		if old := a.Directory.Role(role.Name); old != nil {
			role = *old
		}
		if change.Rules != nil {
			role.Rules = *change.Rules
			for i, rule := range role.Rules {
				role.Rules[i].Access = cmp.Or(strings.ToLower(strings.TrimSpace(rule.Access)), string(auth.ReadWrite))
			}
		}
		if change.ACLs != nil {
			role.ACLs = *change.ACLs
		}
		tx.PutRole(role)
		return nil
	})
	if err != nil {
		return err
	}
	caller.Action = fmt.Sprintf("rules %q, %d ACLs", role.Rules, len(role.ACLs))
	return call.JSON(w, http.StatusOK, roleOf(&role))
}

func (a *API) deleteRole(w http.ResponseWriter, r *http.Request, _ *call.Caller) error {
	name := r.PathValue("name")
	return writeNoContent(w, a.Directory.Update(func(tx *managed.Tx) error {
		if a.Directory.Role(name) == nil {
			return noSuchRole(name)
		}
		tx.DeleteRole(name)
		return nil
	}))
}
