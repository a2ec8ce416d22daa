package managed

// This file defines what a directory holds. The JSON form of each type is its stored form.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// MaxNameSize is the length in bytes of the longest name of a user, a group or a role.
const MaxNameSize = 1024

// These roles exist without being made, and give what their names say. A Role of the same name adds topics to them.
const (
	AdminRole   = "admin"
	AuditorRole = "auditor"
)

// IsBuiltInRole reports whether a role is AdminRole or AuditorRole.
func IsBuiltInRole(name string) bool { return name == AdminRole || name == AuditorRole }

// DefaultPriority is that of a role or a group that was assigned without one.
const DefaultPriority = -1

// Description is text for people, which has no effect.
type Description struct {
	TextName        string `json:"text_name,omitempty"`
	TextDescription string `json:"text_description,omitempty"`
}

// Ref assigns a role or a group. It lapses when that is deleted, even if another of the same name is made later, so a
// deletion need not rewrite everything that refers to it. Make one with Tx.RoleRef or Tx.GroupRef.
type Ref struct {
	Name       string `json:"name"`
	Priority   int    `json:"priority"`
	Generation uint64 `json:"generation,omitempty"`
}

// User is a managed user.
type User struct {
	Name         string `json:"name"`
	PasswordHash string `json:"password_hash,omitempty"` // as in a password file; without one, the user has roles only
	ClientID     string `json:"client_id,omitempty"`     // if set, the only client id with which the user may log in
	Disabled     bool   `json:"disabled,omitempty"`
	Roles        []Ref  `json:"roles,omitempty"`
	Groups       []Ref  `json:"groups,omitempty"`
	Description
}

// Group gives its roles to the users that name it.
type Group struct {
	Name  string `json:"name"`
	Roles []Ref  `json:"roles,omitempty"`
	Description
}

// Role is a named set of rights on topics.
type Role struct {
	Name  string `json:"name"`
	Rules []Rule `json:"rules,omitempty"`
	ACLs  []ACL  `json:"acls,omitempty"`
	Description
}

// Rule is a right in the terms of an ACL file's patterns.
type Rule struct {
	Topic  string `json:"topic"`
	Access string `json:"access"` // read, write, readwrite or deny
}

// ACL is a right in the terms of Mosquitto's dynamic security.
type ACL struct {
	Type     ACLType `json:"acltype"`
	Topic    string  `json:"topic"`
	Priority int     `json:"priority"`
	Allow    bool    `json:"allow"`
}

// ACLType says which action an ACL is about, and how its topic is compared.
type ACLType string

// The types of ACL. A literal must equal the filter of a subscription, and a pattern must cover it.
const (
	PublishSend        ACLType = "publishClientSend"
	PublishReceive     ACLType = "publishClientReceive"
	SubscribeLiteral   ACLType = "subscribeLiteral"
	SubscribePattern   ACLType = "subscribePattern"
	UnsubscribeLiteral ACLType = "unsubscribeLiteral"
	UnsubscribePattern ACLType = "unsubscribePattern"
)

// ACLTypes lists the types in the order in which Mosquitto does.
func ACLTypes() []ACLType {
	return []ACLType{PublishSend, PublishReceive, SubscribeLiteral, SubscribePattern, UnsubscribeLiteral, UnsubscribePattern}
}

// Defaults say what holds where no role decides.
type Defaults struct {
	Send           bool `json:"send"`
	Receive        bool `json:"receive"`
	Subscribe      bool `json:"subscribe"`
	Unsubscribe    bool `json:"unsubscribe"`
	AnonymousGroup Ref  `json:"anonymous_group,omitzero"`
}

// InvalidError says why an entry cannot be stored.
type InvalidError struct{ Detail string }

func (e *InvalidError) Error() string { return e.Detail }

func invalid(format string, args ...any) error { return &InvalidError{fmt.Sprintf(format, args...)} }

// entry is what a record holds. Its key is unique among the entries of its kind.
type entry interface {
	key() string
	check() error
}

func (u *User) key() string   { return u.Name }
func (g *Group) key() string  { return g.Name }
func (r *Role) key() string   { return r.Name }
func (*Defaults) key() string { return "" }

func (u *User) check() error   { return checkName("user", u.Name) }
func (g *Group) check() error  { return checkName("group", g.Name) }
func (*Defaults) check() error { return nil }

func (r *Role) check() error {
	for _, rule := range r.Rules {
		if !slices.Contains([]string{"read", "write", "readwrite", "deny"}, rule.Access) {
			return invalid("the access %.50q is not one of read, write, readwrite and deny", rule.Access)
		}
		if err := checkFilter(rule.Topic); err != nil {
			return err
		}
	}
	for _, acl := range r.ACLs {
		if !slices.Contains(ACLTypes(), acl.Type) {
			return invalid("the acltype %.50q is not one of %v", acl.Type, ACLTypes())
		}
		if err := checkFilter(acl.Topic); err != nil {
			return err
		}
	}
	return checkName("role", r.Name)
}

func checkFilter(filter string) error {
	if err := topic.CheckFilter(filter); err != nil {
		return invalid("%.200q is not a topic filter: %v", filter, err)
	}
	return nil
}

func checkName(what, name string) error {
	if name == "" || len(name) > MaxNameSize || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return invalid("the name of a %s is 1 to %d bytes of UTF-8, without control characters", what, MaxNameSize)
	}
	return nil
}

// CompareRefs orders roles and groups as they are consulted: by falling priority, and then by name.
func CompareRefs(a, b Ref) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name, b.Name))
}
