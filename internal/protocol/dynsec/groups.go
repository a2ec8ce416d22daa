package dynsec

// This file has the commands that change a group.

import (
	"github.com/waybill-broker/waybill/internal/auth/managed"
)

func (e editor) createGroup(c *command) error {
	switch {
	case c.Groupname == "":
		return errNoGroupname
	case e.directory.Group(c.Groupname) != nil:
		return errGroupExists
	}
	created := managed.Group{Name: c.Groupname}
	c.setDescription(&created.Description)
	err := e.replaceRoles(&created.Roles, c)
	e.tx.PutGroup(created)
	return err
}

func (e editor) deleteGroup(c *command) error {
	_, err := findGroup(e.directory, c.Groupname)
	e.tx.DeleteGroup(c.Groupname)
	return err
}

func (e editor) modifyGroup(c *command, g *managed.Group) error {
	c.setDescription(&g.Description)
	if err := e.replaceRoles(&g.Roles, c); err != nil || c.Clients == nil {
		return err
	}
	// A later write of the same user replaces an earlier one, so those who stay are first removed and then added.
	for _, l := range membersByGroup(e.directory)[g.Name] {
		if err := onUser(editor.removeGroupClient)(e, &command{Username: l.Username, Groupname: g.Name}); err != nil {
			return err
		}
	}
	for _, l := range *c.Clients {
		join := onUser(func(e editor, _ *command, user *managed.User) error { return e.joinGroup(user, g.Name, l.Priority) })
		if err := join(e, &command{Username: l.Username}); err != nil {
			return err
		}
	}
	return nil
}

func (e editor) addGroupRole(c *command, g *managed.Group) error {
	if hasRef(g.Roles, c.Rolename) {
		return errGroupHasRole
	}
	return e.addRole(&g.Roles, c.Rolename, c.Priority)
}

func (e editor) removeGroupRole(c *command, g *managed.Group) error {
	return e.removeRole(&g.Roles, c.Rolename)
}
