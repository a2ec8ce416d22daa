package dynsec

// This file has the commands that change a role.

import (
	"cmp"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/auth/managed"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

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
