package dynsec

// This file finds the commands that change something, and has those that change the defaults. Each command takes effect
// as a whole or not at all.

import (
	"cmp"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/auth/managed"
)

// editor reads a directory, and writes to an update of it.
type editor struct {
	directory *managed.Directory
	tx        *managed.Tx
}

type change func(editor, *command) error

// changeNamed takes a name in lower case, and returns nil for any other command.
func changeNamed(name string) change {
	return map[string]change{
		"createclient":      editor.createClient,
		"deleteclient":      editor.deleteClient,
		"modifyclient":      onUser(editor.modifyClient),
		"enableclient":      onUser(setDisabled(false)),
		"disableclient":     onUser(setDisabled(true)),
		"setclientid":       onUser(editor.setClientID),
		"setclientpassword": onUser(editor.setClientPassword),
		"addclientrole":     onUser(editor.addClientRole),
		"removeclientrole":  onUser(editor.removeClientRole),
		"addgroupclient":    onUser(editor.addGroupClient),
		"removegroupclient": onUser(editor.removeGroupClient),

		"creategroup":     editor.createGroup,
		"deletegroup":     editor.deleteGroup,
		"modifygroup":     onGroup(editor.modifyGroup),
		"addgrouprole":    onGroup(editor.addGroupRole),
		"removegrouprole": onGroup(editor.removeGroupRole),

		"createrole":    editor.createRole,
		"deleterole":    editor.deleteRole,
		"modifyrole":    onRole(editor.modifyRole),
		"addroleacl":    onRole(editor.addRoleACL),
		"removeroleacl": onRole(editor.removeRoleACL),

		"setanonymousgroup":   editor.setAnonymousGroup,
		"setdefaultaclaccess": editor.setDefaultACLAccess,
	}[name]
}

// onUser makes a command that changes the user it names. edit gets a copy, whose lists it may change in place.
func onUser(edit func(editor, *command, *managed.User) error) change {
	return func(e editor, c *command) error {
		user, err := findUser(e.directory, c.Username)
		if err != nil {
			return err
		}
		user.Roles, user.Groups = e.directory.LiveRoles(user.Roles), e.directory.LiveGroups(user.Groups)
		err = edit(e, c, &user)
		e.tx.PutUser(user)
		return err
	}
}

// onGroup is onUser for a group.
func onGroup(edit func(editor, *command, *managed.Group) error) change {
	return func(e editor, c *command) error {
		found, err := findGroup(e.directory, c.Groupname)
		if err != nil {
			return err
		}
		found.Roles = e.directory.LiveRoles(found.Roles)
		err = edit(e, c, &found)
		e.tx.PutGroup(found)
		return err
	}
}

// onRole is onUser for a role.
func onRole(edit func(editor, *command, *managed.Role) error) change {
	return func(e editor, c *command) error {
		found, err := findRole(e.directory, c.Rolename)
		if err != nil {
			return err
		}
		found.ACLs = slices.Clone(found.ACLs)
		err = edit(e, c, &found)
		e.tx.PutRole(found)
		return err
	}
}

func hasRef(refs []managed.Ref, name string) bool {
	return slices.ContainsFunc(refs, func(ref managed.Ref) bool { return ref.Name == name })
}

func withoutRef(refs []managed.Ref, name string) []managed.Ref {
	return slices.DeleteFunc(refs, func(ref managed.Ref) bool { return ref.Name == name })
}

func (e editor) addRole(refs *[]managed.Ref, name string, priority *int) error {
	_, err := findRole(e.directory, name)
	*refs = append(withoutRef(*refs, name), e.tx.RoleRef(name, priorityOf(priority)))
	return err
}

func (e editor) removeRole(refs *[]managed.Ref, name string) error {
	_, err := findRole(e.directory, name)
	*refs = withoutRef(*refs, name)
	return err
}

func (e editor) joinGroup(user *managed.User, name string, priority *int) error {
	_, err := findGroup(e.directory, name)
	user.Groups = append(withoutRef(user.Groups, name), e.tx.GroupRef(name, priorityOf(priority)))
	return err
}

// replaceRoles does nothing if the command has no roles.
func (e editor) replaceRoles(refs *[]managed.Ref, c *command) (err error) {
	if c.Roles != nil {
		*refs = nil
	}
	for _, l := range orZero(c.Roles) {
		err = cmp.Or(err, e.addRole(refs, l.Rolename, l.Priority))
	}
	return err
}

func (c *command) setDescription(d *managed.Description) {
	setIfGiven(&d.TextName, c.TextName)
	setIfGiven(&d.TextDescription, c.TextDescription)
}

func (e editor) setAnonymousGroup(c *command) error {
	_, err := findGroup(e.directory, c.Groupname)
	defaults := e.directory.Defaults()
	defaults.AnonymousGroup = e.tx.GroupRef(c.Groupname, managed.DefaultPriority)
	e.tx.PutDefaults(defaults)
	return err
}

func (e editor) setDefaultACLAccess(c *command) error {
	if c.ACLs == nil {
		return errNoDefaultACLs
	}
	defaults := e.directory.Defaults()
	for _, acl := range c.acls() {
		if err := setDefault(&defaults, acl.Type, acl.Allow); err != nil {
			return err
		}
	}
	e.tx.PutDefaults(defaults)
	return nil
}

func setDefault(defaults *managed.Defaults, aclType managed.ACLType, allow bool) error {
	for name, field := range map[managed.ACLType]*bool{
		managed.PublishSend: &defaults.Send, managed.PublishReceive: &defaults.Receive,
		defaultSubscribe: &defaults.Subscribe, defaultUnsubscribe: &defaults.Unsubscribe,
	} {
		if strings.EqualFold(string(name), string(aclType)) {
			*field = allow
			return nil
		}
	}
	return errUnknownACLType
}
