package dynsec

// This file has the commands that only read.

import (
	"sync"

	"github.com/waybill-broker/waybill/internal/auth/managed"
)

type query func(*managed.Directory, *command) (*responseData, error)

// queryNamed takes a name in lower case, and returns nil for any other command.
func queryNamed(name string) query {
	return map[string]query{
		"getclient": getClient, "getgroup": getGroup, "getrole": getRole,
		"listclients": listClients, "listgroups": listGroups, "listroles": listRoles,
		"getanonymousgroup": getAnonymousGroup, "getdefaultaclaccess": getDefaultACLAccess,
	}[name]
}

// find returns a copy of an entry, which shares its lists with the original.
func find[T any](lookup func(string) *T, name string, missing, notFound refusal) (entry T, err error) {
	if name == "" {
		return entry, missing
	}
	found := lookup(name)
	if found == nil {
		return entry, notFound
	}
	return *found, nil
}

func findUser(d *managed.Directory, name string) (managed.User, error) {
	return find(d.User, name, errNoUsername, errClientNotFound)
}

func findGroup(d *managed.Directory, name string) (managed.Group, error) {
	return find(d.Group, name, errNoGroupname, errGroupNotFound)
}

func findRole(d *managed.Directory, name string) (managed.Role, error) {
	if d.Role(name) == nil && managed.IsBuiltInRole(name) {
		return managed.Role{Name: name}, nil
	}
	return find(d.Role, name, errNoRolename, errRoleNotFound)
}

func getClient(d *managed.Directory, c *command) (*responseData, error) {
	user, err := findUser(d, c.Username)
	if err != nil {
		return nil, err
	}
	return &responseData{Client: showClient(d, &user)}, nil
}

func getGroup(d *managed.Directory, c *command) (*responseData, error) {
	found, err := findGroup(d, c.Groupname)
	if err != nil {
		return nil, err
	}
	return &responseData{Group: showGroup(d, &found, membersByGroup(d)[found.Name])}, nil
}

func getRole(d *managed.Directory, c *command) (*responseData, error) {
	found, err := findRole(d, c.Rolename)
	if err != nil {
		return nil, err
	}
	return &responseData{Role: showRole(&found)}, nil
}

// page returns the entries that a command's offset and count select.
func page[T any](c *command, entries []T) []T {
	entries = entries[min(max(c.Offset, 0), len(entries)):]
	if c.Count != nil && *c.Count >= 0 {
		entries = entries[:min(*c.Count, len(entries))]
	}
	return entries
}

// listItems lists entries by name or, if the command is verbose, in full.
func listItems[T any](c *command, entries []T, name func(T) string, show func(T) listItem) []listItem {
	items := make([]listItem, len(entries))
	for i, entry := range entries {
		if c.Verbose {
			items[i] = show(entry)
		} else {
			items[i] = listedName(name(entry))
		}
	}
	return items
}

func listClients(d *managed.Directory, c *command) (*responseData, error) {
	names := d.UserNames("")
	items := listItems(c, d.Users(page(c, names)),
		func(u *managed.User) string { return u.Name }, func(u *managed.User) listItem { return showClient(d, u) })
	return &responseData{TotalCount: new(len(names)), Clients: items}, nil
}

func listGroups(d *managed.Directory, c *command) (*responseData, error) {
	groups, members := d.Groups(""), sync.OnceValue(func() map[string][]reference { return membersByGroup(d) })
	items := listItems(c, page(c, groups),
		func(g *managed.Group) string { return g.Name }, func(g *managed.Group) listItem { return showGroup(d, g, members()[g.Name]) })
	return &responseData{TotalCount: new(len(groups)), Groups: items}, nil
}

func listRoles(d *managed.Directory, c *command) (*responseData, error) {
	roles := d.Roles("")
	items := listItems(c, page(c, roles), func(r *managed.Role) string { return r.Name }, func(r *managed.Role) listItem { return showRole(r) })
	return &responseData{TotalCount: new(len(roles)), Roles: items}, nil
}

func getAnonymousGroup(d *managed.Directory, _ *command) (*responseData, error) {
	shown := &group{}
	if live := d.LiveGroups([]managed.Ref{d.Defaults().AnonymousGroup}); len(live) > 0 {
		shown.Groupname = live[0].Name
	}
	return &responseData{Group: shown}, nil
}

// The types of default access that are no type of ACL.
const (
	defaultSubscribe   managed.ACLType = "subscribe"
	defaultUnsubscribe managed.ACLType = "unsubscribe"
)

func getDefaultACLAccess(d *managed.Directory, _ *command) (*responseData, error) {
	defaults := d.Defaults()
	return &responseData{ACLs: []defaultACL{
		{managed.PublishSend, defaults.Send}, {managed.PublishReceive, defaults.Receive},
		{defaultSubscribe, defaults.Subscribe}, {defaultUnsubscribe, defaults.Unsubscribe},
	}}, nil
}
