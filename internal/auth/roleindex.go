package auth

// This file indexes the rules and the ACLs of a managed role.

import (
	"cmp"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/auth/managed"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// verdict is what a set of rules says about an action.
type verdict uint8

const (
	undecided verdict = iota
	allowed
	denied
)

// or returns the verdict, or else the fallback.
func (v verdict) or(fallback bool) bool { return v == allowed || v == undecided && fallback }

// indexedRole does not change, so all the clients that have the role share it.
type indexedRole struct {
	source *managed.Role
	rules  *ruleNode // nil if it has none

	send, receive, subscribe, unsubscribe aclList
}

// aclList holds a role's ACLs for one action, in the order in which they are tried.
type aclList struct {
	acls      []managed.ACL
	byTopic   map[string]int // the first ACL with each topic
	wildcards []int          // the ACLs that also match other texts than their own
}

func (g *Guard) indexedRole(name string) *indexedRole {
	role := g.directory.Role(name)
	if role == nil {
		return nil
	}
	if cached := g.indexedRoles.get(name); cached != nil && cached.source == role {
		return cached
	}
	indexed := indexRole(role)
	g.indexedRoles.put(name, indexed)
	return indexed
}

func indexRole(role *managed.Role) *indexedRole {
	r := &indexedRole{source: role}
	for _, rule := range role.Rules {
		if r.rules == nil {
			r.rules = &ruleNode{}
		}
		r.rules.insert(Rule{Pattern: true, Access: Access(rule.Access), Filter: rule.Topic})
	}
	byPriority := slices.SortedStableFunc(slices.Values(role.ACLs), func(a, b managed.ACL) int { return cmp.Compare(b.Priority, a.Priority) })
	r.send.add(byPriority, managed.PublishSend, true)
	r.receive.add(byPriority, managed.PublishReceive, true)
	r.subscribe.add(byPriority, managed.SubscribeLiteral, false)
	r.subscribe.add(byPriority, managed.SubscribePattern, true)
	r.unsubscribe.add(byPriority, managed.UnsubscribeLiteral, false)
	r.unsubscribe.add(byPriority, managed.UnsubscribePattern, true)
	return r
}

// add appends the ACLs of one type.
func (l *aclList) add(acls []managed.ACL, aclType managed.ACLType, isPattern bool) {
	for _, acl := range acls {
		if acl.Type != aclType {
			continue
		}
		if l.byTopic == nil {
			l.byTopic = map[string]int{}
		}
		if _, ok := l.byTopic[acl.Topic]; !ok {
			l.byTopic[acl.Topic] = len(l.acls)
		}
		if isPattern && strings.ContainsAny(acl.Topic, "+#") {
			l.wildcards = append(l.wildcards, len(l.acls))
		}
		l.acls = append(l.acls, acl)
	}
}

// decide returns the verdict of the first ACL that matches a topic name, or covers a filter.
func (l *aclList) decide(name string) verdict {
	first, found := l.byTopic[name]
	for _, i := range l.wildcards {
		if found && i >= first {
			break
		}
		if topic.Covers(l.acls[i].Topic, name) {
			first, found = i, true
		}
	}
	switch {
	case !found:
		return undecided
	case l.acls[first].Allow:
		return allowed
	default:
		return denied
	}
}
