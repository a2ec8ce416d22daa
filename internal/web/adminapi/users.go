package adminapi

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/auth/managed"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// User is a managed user, as the routes show it. They never show a password's hash.
type User struct {
	Name        string   `json:"name"`
	Roles       []string `json:"roles"`
	Groups      []string `json:"groups"`
	Disabled    bool     `json:"disabled"`
	HasPassword bool     `json:"has_password"`
	ClientID    string   `json:"client_id,omitempty"`
}

// UserChange is the body of PUT /v1/users/NAME. What it leaves out stays as it is.
type UserChange struct {
	Password     *string   `json:"password,omitempty"` // "" removes it
	PasswordHash *string   `json:"password_hash,omitempty"`
	Roles        *[]string `json:"roles,omitempty"`
	Disabled     *bool     `json:"disabled,omitempty"`
	ClientID     *string   `json:"client_id,omitempty"`
}

// describe is for the audit trail, and so leaves the password out.
func (c *UserChange) describe() string {
	var parts []string
	if c.Password != nil || c.PasswordHash != nil {
		parts = append(parts, "password")
	}
	if c.Roles != nil {
		parts = append(parts, fmt.Sprintf("roles %q", *c.Roles))
	}
	if c.Disabled != nil {
		parts = append(parts, fmt.Sprint("disabled ", *c.Disabled))
	}
	if c.ClientID != nil {
		parts = append(parts, fmt.Sprintf("client id %q", *c.ClientID))
	}
	return strings.Join(parts, ", ")
}

func userOf(directory *managed.Directory, user *managed.User) User {
	return User{
		Name: user.Name, Roles: managed.Names(directory.LiveRoles(user.Roles)), Groups: managed.Names(directory.LiveGroups(user.Groups)),
		Disabled: user.Disabled, HasPassword: user.PasswordHash != "", ClientID: user.ClientID,
	}
}

func (a *API) listUsers(w http.ResponseWriter, r *http.Request, _ *call.Caller) error {
	page, err := call.PageParams(r)
	if err != nil {
		return err
	}
	prefix := r.URL.Query().Get("prefix")
	names := slices.DeleteFunc(a.Directory.UserNames(page.After), func(name string) bool { return !strings.HasPrefix(name, prefix) })
	return writePage(w, page, names, func(name string) string { return name }, func(name string) User {
		return userOf(a.Directory, cmp.Or(a.Directory.User(name), &managed.User{Name: name})) // It may have just been deleted.
	})
}

func noSuchUser(name string) error {
	return call.Refuse("not_found", "there is no managed user %q", name)
}

func (a *API) getUser(w http.ResponseWriter, r *http.Request, _ *call.Caller) error {
	user := a.Directory.User(r.PathValue("name"))
	if user == nil {
		return noSuchUser(r.PathValue("name"))
	}
	return call.JSON(w, http.StatusOK, userOf(a.Directory, user))
}

func (a *API) putUser(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	var change UserChange
	if err := call.ReadJSON(w, r, managed.MaxEntrySize, &change); err != nil {
		return err
	}
	caller.Action = change.describe()
	user, err := PutUser(a.Directory, r.PathValue("name"), change)
	if err != nil {
		return err
	}
	return call.JSON(w, http.StatusOK, user)
}

// PutUser adds or changes a user, as the route does.
func PutUser(directory *managed.Directory, name string, change UserChange) (User, error) {
	user := managed.User{Name: name}
	err := directory.Update(func(tx *managed.Tx) (err error) {
		if old := directory.User(name); old != nil {
			user = *old
		} else if err := auth.CheckUser(name); err != nil {
			return call.Refuse("invalid", "%v", err)
		}
		if user.PasswordHash, err = change.passwordHash(user.PasswordHash); err != nil {
			return err
		}
		if change.Roles != nil {
			if user.Roles, err = roleRefs(directory, tx, *change.Roles, directory.LiveRoles(user.Roles)); err != nil {
				return err
			}
		}
		if change.Disabled != nil {
			user.Disabled = *change.Disabled
		}
		if change.ClientID != nil {
			user.ClientID = *change.ClientID
		}
		tx.PutUser(user)
		return nil
	})
	return userOf(directory, &user), err
}

func (c *UserChange) passwordHash(old string) (string, error) {
	switch {
	case c.Password != nil && c.PasswordHash != nil:
		return "", call.Refuse("invalid", "give password or password_hash, not both")
	case c.PasswordHash != nil:
		if err := auth.CheckHash(*c.PasswordHash); err != nil {
			return "", call.Refuse("invalid", "password_hash: %v", err)
		}
		return *c.PasswordHash, nil
	case c.Password == nil:
		return old, nil
	case *c.Password == "":
		return "", nil
	case len(*c.Password) > auth.MaxPasswordSize:
		return "", call.Refuse("invalid", "a password is at most %d bytes", auth.MaxPasswordSize)
	default:
		return auth.HashIfChanged(old, *c.Password)
	}
}

// roleRefs keeps the priority of each role that the user had before.
func roleRefs(directory *managed.Directory, tx *managed.Tx, names []string, before []managed.Ref) (refs []managed.Ref, err error) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if !directory.HasRole(name) {
			return nil, call.Refuse("invalid", "there is no role %q: make it first, with 'waybill role put'", name)
		}
		priority := managed.DefaultPriority
		if i := slices.IndexFunc(before, func(ref managed.Ref) bool { return ref.Name == name }); i >= 0 {
			priority = before[i].Priority
		}
		refs = append(refs, tx.RoleRef(name, priority))
	}
	return refs, nil
}

func (a *API) deleteUser(w http.ResponseWriter, r *http.Request, _ *call.Caller) error {
	name := r.PathValue("name")
	return writeNoContent(w, a.Directory.Update(func(tx *managed.Tx) error {
		if a.Directory.User(name) == nil {
			return noSuchUser(name)
		}
		tx.DeleteUser(name)
		return nil
	}))
}
