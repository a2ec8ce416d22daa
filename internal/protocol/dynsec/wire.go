package dynsec

// This file has the JSON of Mosquitto's dynamic security, which its commands and its file share.

import (
	"cmp"
	"slices"

	"github.com/waybill-broker/waybill/internal/auth/managed"
)

// command has the arguments of every command. A pointer is nil if its argument was not given.
type command struct {
	Command         string  `json:"command"`
	CorrelationData *string `json:"correlationData"`

	Username        string  `json:"username"`
	Groupname       string  `json:"groupname"`
	Rolename        string  `json:"rolename"`
	Password        *string `json:"password"`
	ClientID        *string `json:"clientid"`
	TextName        *string `json:"textname"`
	TextDescription *string `json:"textdescription"`

	Roles   *[]reference  `json:"roles"`
	Groups  *[]reference  `json:"groups"`
	Clients *[]reference  `json:"clients"`
	ACLs    *[]commandACL `json:"acls"`

	Priority *int            `json:"priority"`
	ACLType  managed.ACLType `json:"acltype"`
	Topic    string          `json:"topic"`
	Allow    bool            `json:"allow"`

	Verbose bool `json:"verbose"`
	Count   *int `json:"count"`
	Offset  int  `json:"offset"`
}

type commandACL struct {
	managed.ACL
	// Access is "allow" or "deny". mosquitto_ctrl 2.0.11 sends it for the default access, in place of allow.
	Access string `json:"access"`
}

func (c *command) acls() (acls []managed.ACL) {
	for _, given := range orZero(c.ACLs) {
		given.Allow = given.Allow || given.Access == "allow"
		acls = append(acls, given.ACL)
	}
	return acls
}

type response struct {
	Command         string        `json:"command"`
	Error           string        `json:"error,omitempty"`
	Data            *responseData `json:"data,omitempty"`
	CorrelationData *string       `json:"correlationData,omitempty"`
}

// responseData has the results of every command that reads.
type responseData struct {
	Client     *client      `json:"client,omitempty"`
	Group      *group       `json:"group,omitempty"`
	Role       *role        `json:"role,omitempty"`
	ACLs       []defaultACL `json:"acls,omitempty"`
	TotalCount *int         `json:"totalCount,omitempty"`
	Clients    []listItem   `json:"clients,omitzero"`
	Groups     []listItem   `json:"groups,omitzero"`
	Roles      []listItem   `json:"roles,omitzero"`
}

// listItem is a listedName or, in a verbose list, a *client, a *group or a *role.
type listItem interface{ isListItem() }

type listedName string

func (listedName) isListItem() {}
func (*client) isListItem()    {}
func (*group) isListItem()     {}
func (*role) isListItem()      {}

// reference names one role, group or client of another entry.
type reference struct {
	Rolename  string `json:"rolename,omitempty"`
	Groupname string `json:"groupname,omitempty"`
	Username  string `json:"username,omitempty"`
	Priority  *int   `json:"priority,omitempty"`
}

type description struct {
	TextName        string `json:"textname,omitempty"`
	TextDescription string `json:"textdescription,omitempty"`
}

type client struct {
	Username string `json:"username"`
	ClientID string `json:"clientid,omitempty"`
	description
	Disabled bool        `json:"disabled,omitempty"`
	Roles    []reference `json:"roles"`
	Groups   []reference `json:"groups"`
}

type group struct {
	Groupname string `json:"groupname"`
	description
	Clients []reference `json:"clients,omitzero"`
	Roles   []reference `json:"roles,omitzero"`
}

type role struct {
	Rolename string `json:"rolename"`
	description
	ACLs []managed.ACL `json:"acls"`
}

type defaultACL struct {
	Type  managed.ACLType `json:"acltype"`
	Allow bool            `json:"allow"`
}

// priorityOf returns a priority that may have been left out.
func priorityOf(given *int) int {
	if given == nil {
		return managed.DefaultPriority
	}
	return *given
}

// shownPriority leaves the default out.
func shownPriority(ref managed.Ref) *int {
	if ref.Priority == managed.DefaultPriority {
		return nil
	}
	return &ref.Priority
}

func roleReferences(refs []managed.Ref) []reference {
	references := []reference{}
	for _, ref := range refs {
		references = append(references, reference{Rolename: ref.Name, Priority: shownPriority(ref)})
	}
	return references
}

func showClient(directory *managed.Directory, user *managed.User) *client {
	shown := &client{
		Username: user.Name, ClientID: user.ClientID, description: description(user.Description), Disabled: user.Disabled,
		Roles: roleReferences(directory.LiveRoles(user.Roles)), Groups: []reference{},
	}
	for _, ref := range directory.LiveGroups(user.Groups) {
		shown.Groups = append(shown.Groups, reference{Groupname: ref.Name, Priority: shownPriority(ref)})
	}
	return shown
}

// membersByGroup lists the clients of each group, by name.
func membersByGroup(directory *managed.Directory) map[string][]reference {
	members := map[string][]reference{}
	for _, user := range directory.Users(directory.UserNames("")) {
		for _, ref := range directory.LiveGroups(user.Groups) {
			members[ref.Name] = append(members[ref.Name], reference{Username: user.Name})
		}
	}
	return members
}

func showGroup(directory *managed.Directory, g *managed.Group, members []reference) *group {
	return &group{g.Name, description(g.Description), append([]reference{}, members...), roleReferences(directory.LiveRoles(g.Roles))}
}

// showRole lists the ACLs by type, and then in the order in which they are tried.
func showRole(r *managed.Role) *role {
	acls, types := append([]managed.ACL{}, r.ACLs...), managed.ACLTypes()
	slices.SortStableFunc(acls, func(a, b managed.ACL) int {
		return cmp.Or(cmp.Compare(slices.Index(types, a.Type), slices.Index(types, b.Type)), cmp.Compare(b.Priority, a.Priority))
	})
	return &role{r.Name, description(r.Description), acls}
}
