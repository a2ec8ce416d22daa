package auth

// This file defines who a caller is, in the same terms for every protocol, and the one rule that gives it its roles.

import (
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt"
)

// Method is how a caller's user name was established.
type Method string

// The methods of logging in.
const (
	MethodAnonymous   Method = "anonymous"   // no name was given
	MethodClaimed     Method = "claimed"     // a name was given, and there is no password file to check it against
	MethodPassword    Method = "password"    // the password matched the password file
	MethodCertificate Method = "certificate" // the name is the common name of a verified client certificate
)

// verified reports whether the caller proved its name.
func (m Method) verified() bool { return m == MethodPassword || m == MethodCertificate }

// Roles are what a caller may do apart from using topics. A role gives no topics: the ACL applies to admins too.
type Roles struct {
	Admin   bool
	Auditor bool
}

// Rights say which topics a caller may read and write.
type Rights = mqtt.Rights

// Principal is a caller who has logged in. It is not changed once it is in use.
type Principal struct {
	User    string // "" is anonymous
	Method  Method
	Roles   Roles
	Rights  Rights    // nil allows every topic, as on a node without an ACL file
	Expires time.Time // zero if the login does not expire
}

// IsAdmin reports whether the caller may administer the node and act for its member.
func (p *Principal) IsAdmin() bool { return p.Roles.Admin }

// IsAuditor reports whether the caller may read the audit trail, which every admin may.
func (p *Principal) IsAuditor() bool { return p.Roles.Auditor || p.IsAdmin() }

// CanRead reports whether the caller may receive messages on a topic.
func (p *Principal) CanRead(topic string) bool { return p.Rights == nil || p.Rights.CanRead(topic) }

// CanWrite reports whether the caller may publish to a topic.
func (p *Principal) CanWrite(topic string) bool { return p.Rights == nil || p.Rights.CanWrite(topic) }

// Principal describes, under the present policy, a client whose login over conn was accepted. It does not wait.
// local is true if the client is known to be on this machine.
func (g *Guard) Principal(client *mqtt.Client, conn mqtt.ConnInfo, local bool) *Principal {
	policy := g.policy.Load()
	method := policy.methodOf(client.User, conn)
	return &Principal{User: client.User, Method: method, Roles: policy.rolesOf(client.User, method, local), Rights: g.Rights(client)}
}

// methodOf tries the methods in the order in which Guard.Login does.
func (p *Policy) methodOf(user string, conn mqtt.ConnInfo) Method {
	switch {
	case user == "":
		return MethodAnonymous
	case certificateUser(conn) != "":
		return MethodCertificate
	case p.passwords != nil:
		return MethodPassword
	default:
		return MethodClaimed
	}
}

// rolesOf is the only place that decides who is an admin or an auditor. A user has a role if the config names it and
// it proved its name. While there is no password file, every local caller is an admin too.
func (p *Policy) rolesOf(user string, method Method, local bool) Roles {
	named := func(users []string) bool { return method.verified() && slices.Contains(users, user) }
	return Roles{Admin: named(p.settings.Admins) || local && p.passwords == nil, Auditor: named(p.settings.Auditors)}
}
