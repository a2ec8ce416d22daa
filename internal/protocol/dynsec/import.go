package dynsec

// This file loads the file in which Mosquitto keeps its dynamic security.

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/auth/managed"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/store"
)

type file struct {
	DefaultACLAccess map[managed.ACLType]bool `json:"defaultACLAccess"`
	AnonymousGroup   string                   `json:"anonymousGroup"`
	Clients          []fileClient             `json:"clients"`
	Groups           []group                  `json:"groups"`
	Roles            []role                   `json:"roles"`
}

type fileClient struct {
	client
	Password   string `json:"password"`
	Salt       string `json:"salt"`
	Iterations int    `json:"iterations"`
	// EncodedPassword stands for the three above in the files of Mosquitto 2.1.
	EncodedPassword string `json:"encoded_password"`
}

// Imported says what Import has stored.
type Imported struct {
	Users, Groups, Roles int
	// Notes are sentences for the operator, about who is an admin here.
	Notes []string
}

// Import loads the text of a dynamic security file into the broker's store of a node that is not running. Entries of
// the same names are replaced. It stores all or nothing, and returns once that is on disk. The node needs
// auth.managed_users to use them.
func Import(st *store.Store, text string) (Imported, error) {
	var f file
	if err := json.Unmarshal([]byte(text), &f); err != nil {
		return Imported{}, fmt.Errorf("this is not a dynamic security file: line %d: %w", lineOf(text, err), err)
	}
	if f.Clients == nil && f.Roles == nil && f.DefaultACLAccess == nil {
		return Imported{}, fmt.Errorf("this is not a dynamic security file: it has none of %q", []string{"clients", "roles", "defaultACLAccess"})
	}
	directory, err := managed.Open(st)
	if err != nil {
		return Imported{}, err
	}
	if err := directory.Update(f.store); err != nil {
		return Imported{}, err
	}
	return Imported{len(f.Clients), len(f.Groups), len(f.Roles), f.notes(directory)}, nil
}

// lineOf returns the line on which json.Unmarshal has failed.
func lineOf(text string, err error) int {
	var offset int64
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = syntax.Offset
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset = mismatch.Offset
	}
	return 1 + strings.Count(text[:min(offset, int64(len(text)))], "\n")
}

// store skips a reference to an entry that the file lacks, as Mosquitto does.
func (f *file) store(tx *managed.Tx) error {
	hasRole := map[string]bool{}
	for _, r := range f.Roles {
		acls, err := checkACLs(r.ACLs)
		if err != nil {
			return fmt.Errorf("the role %q: %w", r.Rolename, err)
		}
		tx.PutRole(managed.Role{Name: r.Rolename, ACLs: acls, Description: managed.Description(r.description)})
		hasRole[r.Rolename] = true
	}
	roleRefs := func(references []reference) (refs []managed.Ref) {
		for _, l := range references {
			if hasRole[l.Rolename] {
				refs = append(refs, tx.RoleRef(l.Rolename, priorityOf(l.Priority)))
			}
		}
		return refs
	}
	groupsOf := map[string][]managed.Ref{}
	for _, g := range f.Groups {
		tx.PutGroup(managed.Group{Name: g.Groupname, Roles: roleRefs(g.Roles), Description: managed.Description(g.description)})
		for _, member := range g.Clients {
			groupsOf[member.Username] = append(groupsOf[member.Username], tx.GroupRef(g.Groupname, priorityOf(member.Priority)))
		}
	}
	for _, c := range f.Clients {
		hash, err := c.passwordHash()
		if err != nil {
			return fmt.Errorf("the password of the client %q: %w", c.Username, err)
		}
		tx.PutUser(managed.User{
			Name: c.Username, PasswordHash: hash, ClientID: c.ClientID, Disabled: c.Disabled,
			Roles: roleRefs(c.Roles), Groups: groupsOf[c.Username], Description: managed.Description(c.description),
		})
	}
	return f.storeDefaults(tx)
}

// storeDefaults takes what a file's defaultACLAccess leaves out as denied, as Mosquitto does.
func (f *file) storeDefaults(tx *managed.Tx) error {
	var defaults managed.Defaults
	for aclType, allow := range f.DefaultACLAccess {
		if err := setDefault(&defaults, aclType, allow); err != nil {
			return fmt.Errorf("%q in defaultACLAccess: %w", aclType, err)
		}
	}
	if f.AnonymousGroup != "" {
		defaults.AnonymousGroup = tx.GroupRef(f.AnonymousGroup, managed.DefaultPriority)
	}
	tx.PutDefaults(defaults)
	return nil
}

func (c *fileClient) passwordHash() (string, error) {
	if c.EncodedPassword == "" && c.Password == "" {
		return "", nil
	}
	hash := cmp.Or(c.EncodedPassword, fmt.Sprintf("$7$%d$%s$%s", c.Iterations, c.Salt, c.Password))
	return hash, auth.CheckHash(hash)
}

// notes says whose standing differs: on Mosquitto an ACL opens $CONTROL, and here the role admin does.
func (f *file) notes(directory *managed.Directory) (notes []string) {
	opensControl := map[string]bool{}
	for _, r := range directory.Roles("") {
		opensControl[r.Name] = slices.ContainsFunc(r.ACLs, func(acl managed.ACL) bool {
			return acl.Allow && acl.Type == managed.PublishSend && topic.Matches(acl.Topic, CommandTopic)
		})
	}
	for _, c := range f.Clients {
		roles := directory.RoleNames(c.Username)
		switch {
		case slices.Contains(roles, managed.AdminRole):
			notes = append(notes, fmt.Sprintf("%q has the role admin, and so is an admin of the whole node", c.Username))
		case slices.ContainsFunc(roles, func(name string) bool { return opensControl[name] }):
			notes = append(notes, fmt.Sprintf("%q could manage users on Mosquitto; here that needs the role admin, or a place in auth.admins", c.Username))
		case slices.Contains(roles, managed.AuditorRole):
			notes = append(notes, fmt.Sprintf("%q has the role auditor, and so may read the audit trail", c.Username))
		}
	}
	return notes
}
