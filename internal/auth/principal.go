package auth

// This file defines who a caller is, in the same terms for every protocol, and the one rule that gives it its roles.

import (
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/auth/managed"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// Method is how a caller's user name was established.
type Method string

// The methods of logging in.
const (
	MethodAnonymous   Method = "anonymous"   // no name was given
	MethodClaimed     Method = "claimed"     // a name was given, and there is nothing to check it against
	MethodPassword    Method = "password"    // the password matched the password file or a managed user
	MethodCertificate Method = "certificate" // the name is the common name of a verified client certificate
	MethodKey         Method = "psk"         // the name is the identity of a pre-shared key
	MethodToken       Method = "token"       // the name is a claim of a verified token
)

// verified reports whether the caller proved its name.
func (m Method) verified() bool { return m != MethodAnonymous && m != MethodClaimed }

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
	Rights  Rights      // nil allows every topic, as on a node without an ACL file
	Token   *mqtt.Token // what the login's token said, or nil; it is stored with a session
	Expires time.Time   // zero if the login does not expire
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
func (g *Guard) Principal(clientID string, grant mqtt.Grant, conn mqtt.ConnInfo, local bool) *Principal {
	policy, client, token := g.policyOn(conn), &mqtt.Client{ID: clientID, User: grant.User}, grant.Token
	who := &Principal{User: client.User, Method: policy.methodOf(client.User, token, conn), Token: token, Expires: grant.Expires}
	var roleNames []string
	if policy.settings.ManagedUsers {
		roleNames = g.directory.RoleNames(client.User)
	}
	if who.Method == MethodToken {
		roleNames = append(roleNames, token.Roles...)
	}
	who.Roles = policy.rolesOf(who, roleNames, local)
	who.Rights = g.rightsOf(policy, client, who, roleNames)
	return who
}

// methodOf tries the methods in the order in which Guard.Login does.
func (p *Policy) methodOf(user string, token *mqtt.Token, conn mqtt.ConnInfo) Method {
	switch {
	case user == "":
		return MethodAnonymous
	case conn.PreSharedKey != nil:
		return MethodKey
	case p.certificateUser(conn) != "":
		return MethodCertificate
	case token != nil && p.settings.Tokens != nil:
		return MethodToken
	case p.VerifiesNames():
		return MethodPassword
	default:
		return MethodClaimed
	}
}

// rolesOf is the only place that decides who is an admin or an auditor. A user who proved its name is one if the config
// names it, or if it has the role of that name. While names are not verified, every local caller is an admin too.
func (p *Policy) rolesOf(who *Principal, roleNames []string, local bool) Roles {
	has := func(role string, users []string) bool {
		return who.Method.verified() && (slices.Contains(users, who.User) || slices.Contains(roleNames, role))
	}
	return Roles{
		Admin:   has(managed.AdminRole, p.settings.Admins) || local && p.isTrial(),
		Auditor: has(managed.AuditorRole, p.settings.Auditors),
	}
}

// rightsOf leaves the users of the password file to the ACL file alone, so that turning managed users on takes
// nothing from them.
func (g *Guard) rightsOf(policy *Policy, client *mqtt.Client, who *Principal, roleNames []string) (topics Rights) {
	onlyInFile := who.Method != MethodToken && policy.fileAccount(who.User) != nil && g.managedUser(policy, who.User) == nil
	switch {
	case policy.settings.ManagedUsers && !onlyInFile:
		topics = g.roleRights(policy, client, roleNames)
	case policy.acl != nil:
		topics = policy.acl.rights(client, g.member)
	}
	if policy.settings.ManagedUsers {
		return &withControl{topics, who.IsAdmin()}
	}
	return topics
}
