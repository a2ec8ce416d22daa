package dynsec

// This file has the commands that change something. Each takes effect as a whole or not at all.

import (
	"cmp"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/auth/managed"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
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

func (e editor) createRole(c *command) error {
	switch {
	case c.Rolename == "":
		return errNoRolename
	case e.directory.Role(c.Rolename) != nil:
		return errRoleExists
	}
	created := managed.Role{Name: c.Rolename}
	err := e.modifyRole(c, &created)
	e.tx.PutRole(created)
	return err
}

func (e editor) deleteRole(c *command) error {
	_, err := findRole(e.directory, c.Rolename)
	e.tx.DeleteRole(c.Rolename)
	return err
}

func (editor) modifyRole(c *command, r *managed.Role) (err error) {
	c.setDescription(&r.Description)
	if c.ACLs != nil {
		r.ACLs, err = checkACLs(c.acls())
	}
	return err
}

// checkACLs returns the ACLs with their types in the usual letter case.
func checkACLs(given []managed.ACL) (acls []managed.ACL, err error) {
	types := managed.ACLTypes()
	for _, acl := range given {
		i := slices.IndexFunc(types, func(known managed.ACLType) bool { return strings.EqualFold(string(known), string(acl.Type)) })
		if i < 0 {
			return nil, errUnknownACLType
		}
		if topic.CheckFilter(acl.Topic) != nil {
			return nil, errInvalidACLTopic
		}
		acl.Type = types[i]
		acls = append(acls, acl)
	}
	return acls, nil
}

// findACL returns the ACL that a command describes, and where the role has one of that type and topic, or -1.
func findACL(c *command, r *managed.Role) (described managed.ACL, index int, err error) {
	checked, err := checkACLs([]managed.ACL{{Type: c.ACLType, Topic: c.Topic, Priority: orZero(c.Priority), Allow: c.Allow}})
	if err != nil {
		return described, -1, err
	}
	described = checked[0]
	return described, slices.IndexFunc(r.ACLs, func(acl managed.ACL) bool { return acl.Type == described.Type && acl.Topic == described.Topic }), nil
}

func (editor) addRoleACL(c *command, r *managed.Role) error {
	acl, index, err := findACL(c, r)
	if index >= 0 {
		return errACLExists
	}
	r.ACLs = append(r.ACLs, acl)
	return err
}

func (editor) removeRoleACL(c *command, r *managed.Role) error {
	_, index, err := findACL(c, r)
	if index < 0 {
		return cmp.Or(err, error(errACLNotFound))
	}
	r.ACLs = slices.Delete(r.ACLs, index, index+1)
	return nil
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
