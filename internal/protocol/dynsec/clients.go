package dynsec

// This file has the commands that change a client, which is a managed user here.

import (
	"cmp"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/auth/managed"
)

func (e editor) createClient(c *command) error {
	switch {
	case c.Username == "":
		return errNoUsername
	case e.directory.User(c.Username) != nil:
		return errClientExists
	}
	user := managed.User{Name: c.Username}
	err := e.modifyClient(c, &user)
	e.tx.PutUser(user)
	return err
}

func (e editor) deleteClient(c *command) error {
	_, err := findUser(e.directory, c.Username)
	e.tx.DeleteUser(c.Username)
	return err
}

func (e editor) modifyClient(c *command, user *managed.User) (err error) {
	c.setDescription(&user.Description)
	setIfGiven(&user.ClientID, c.ClientID)
	if orZero(c.Password) != "" {
		err = e.setClientPassword(c, user)
	}
	if c.Groups != nil {
		user.Groups = nil
	}
	for _, l := range orZero(c.Groups) {
		err = cmp.Or(err, e.joinGroup(user, l.Groupname, l.Priority))
	}
	return cmp.Or(err, e.replaceRoles(&user.Roles, c))
}

func setDisabled(disabled bool) func(editor, *command, *managed.User) error {
	return func(_ editor, _ *command, user *managed.User) error {
		user.Disabled = disabled
		return nil
	}
}

func (editor) setClientID(c *command, user *managed.User) error {
	user.ClientID = orZero(c.ClientID)
	return nil
}

func (editor) setClientPassword(c *command, user *managed.User) (err error) {
	switch {
	case c.Password == nil:
		return errNoPassword
	case *c.Password == "":
		return errEmptyPassword
	}
	user.PasswordHash, err = auth.HashIfChanged(user.PasswordHash, *c.Password)
	return err
}

func (e editor) addClientRole(c *command, user *managed.User) error {
	return e.addRole(&user.Roles, c.Rolename, c.Priority)
}

func (e editor) removeClientRole(c *command, user *managed.User) error {
	return e.removeRole(&user.Roles, c.Rolename)
}

func (e editor) addGroupClient(c *command, user *managed.User) error {
	if hasRef(user.Groups, c.Groupname) {
		return errAlreadyInGroup
	}
	return e.joinGroup(user, c.Groupname, c.Priority)
}

func (e editor) removeGroupClient(c *command, user *managed.User) error {
	_, err := findGroup(e.directory, c.Groupname)
	user.Groups = withoutRef(user.Groups, c.Groupname)
	return err
}
