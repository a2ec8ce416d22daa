package auth

// This file decides what a client may do under managed roles. The first of these that has a say decides:
//
//  1. a deny rule of any of its roles;
//  2. the dynamic security ACLs of its roles, in their order;
//  3. any other rule of its roles;
//  4. the ACL file;
//  5. the default access.

import (
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/auth/managed"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// ControlLevel is the first level of the topics through which managed users are changed.
const ControlLevel = "$CONTROL"

func isControlTopic(name string) bool {
	level, _, _ := topic.Next(name)
	return level == ControlLevel
}

// withControl gives the topics under ControlLevel to admins and to nobody else, whatever other rights say.
type withControl struct {
	other   Rights // nil allows every other topic
	isAdmin bool
}

func (r *withControl) allows(check func(Rights, string) bool, name string) bool {
	if isControlTopic(name) {
		return r.isAdmin
	}
	return r.other == nil || check(r.other, name)
}

func (r *withControl) CanRead(name string) bool        { return r.allows(Rights.CanRead, name) }
func (r *withControl) CanWrite(name string) bool       { return r.allows(Rights.CanWrite, name) }
func (r *withControl) CanSubscribe(filter string) bool { return r.allows(Rights.CanSubscribe, filter) }

func (r *withControl) CanUnsubscribe(filter string) bool {
	roles, ok := r.other.(*roleRights)
	return !ok || roles.aclVerdict(unsubscribeACLs, filter).or(roles.defaults.Unsubscribe)
}

type roleRights struct {
	roles    []*indexedRole
	defaults managed.Defaults
	file     *rights // Without an ACL file it has no rules, and allows only what needs none.
	client   placeholders
}

func (g *Guard) roleRights(policy *Policy, client *mqtt.Client, roleNames []string) *roleRights {
	acl := policy.acl
	if acl == nil {
		acl = &ACL{}
	}
	r := &roleRights{defaults: g.directory.Defaults(), file: acl.rights(client, g.member)}
	// A name with a wildcard or a separator would stretch a rule over the topics of other clients.
	if !strings.ContainsAny(client.ID, "+#/") {
		r.client.clientID = client.ID
	}
	if !strings.ContainsAny(client.User, "+#/") {
		r.client.user = client.User
	}
	for _, name := range roleNames {
		if role := g.indexedRole(name); role != nil {
			r.roles = append(r.roles, role)
		}
	}
	return r
}

func sendACLs(role *indexedRole) *aclList        { return &role.send }
func receiveACLs(role *indexedRole) *aclList     { return &role.receive }
func subscribeACLs(role *indexedRole) *aclList   { return &role.subscribe }
func unsubscribeACLs(role *indexedRole) *aclList { return &role.unsubscribe }

func (r *roleRights) aclVerdict(action func(*indexedRole) *aclList, name string) verdict {
	for _, role := range r.roles {
		if v := action(role).decide(name); v != undecided {
			return v
		}
	}
	return undecided
}

func (r *roleRights) ruleAccess(name string) (bits accessBits) {
	for _, role := range r.roles {
		bits |= role.rules.match(name, &r.client)
	}
	return bits
}

func (r *roleRights) CanWrite(name string) bool {
	bits := r.ruleAccess(name)
	return bits&denyBit == 0 && r.aclVerdict(sendACLs, name).or(
		bits&writeBit != 0 || r.file.decide(name, writeBit).or(r.defaults.Send || name == locationTopic))
}

// CanRead differs from Mosquitto's check of a delivery, which relies on the subscription having been checked and by
// default allows all. Here a rule may have admitted a wider filter than it lets the client read, and HTTP reads with no
// subscription at all. So an ACL or the default allows a delivery only if they also allow some subscription to it.
func (r *roleRights) CanRead(name string) bool {
	bits, acls := r.ruleAccess(name), r.aclVerdict(receiveACLs, name)
	switch {
	case bits&denyBit != 0 || acls == denied:
		return false
	case bits&readBit != 0 || acls == allowed && r.aclsAllowSubscriptionTo(name):
		return true
	default:
		return r.file.decide(name, readBit).or(name == r.file.inbox || r.defaults.Receive && r.aclsAllowSubscriptionTo(name))
	}
}

// aclsAllowSubscriptionTo tries the topic itself, "#", and each filter that an ACL names.
func (r *roleRights) aclsAllowSubscriptionTo(name string) bool {
	allows := func(filter string) bool {
		return topic.Matches(filter, name) && r.aclVerdict(subscribeACLs, filter).or(r.defaults.Subscribe)
	}
	if allows(name) || allows("#") {
		return true
	}
	return slices.ContainsFunc(r.roles, func(role *indexedRole) bool {
		return slices.ContainsFunc(role.subscribe.acls, func(acl managed.ACL) bool { return acl.Allow && allows(acl.Topic) })
	})
}

func (r *roleRights) CanSubscribe(filter string) bool {
	isDenied := func(part string) bool { return r.ruleAccess(part)&denyBit != 0 }
	if isDenied(filter) {
		return false
	}
	ruleAllows := func(pattern string) bool {
		overlap, ok := r.client.overlap(pattern, filter)
		return ok && !isDenied(overlap)
	}
	roleAllows := func(role *indexedRole) bool { return role.rules.anyReadRule(filter, true, ruleAllows) }
	return r.aclVerdict(subscribeACLs, filter).or(r.defaults.Subscribe || slices.ContainsFunc(r.roles, roleAllows) || r.file.CanSubscribe(filter))
}
