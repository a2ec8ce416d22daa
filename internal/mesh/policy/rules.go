// Package policy decides which topics and feeds cross between this node and the nodes of a member. It is pure.
package policy

import (
	"errors"
	"fmt"
	"strings"

	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// Everyone, in a rule's members, is every member.
const Everyone = "*"

const (
	// MaxImports bounds the imported filters, since a peer keeps them in memory.
	MaxImports = 10_000
	// These keep the readers of a feed within its seal.
	maxMembers    = 500
	maxMemberName = 100
)

// Rules are the sharing rules as the operator wrote them.
type Rules struct {
	Export []Rule
	Import []Rule
	Local  []string // filters that never leave this node
}

// Rule lets the topics that match one of its filters cross to, or from, its members.
type Rule struct {
	Topics  []string
	Members []string
	Prefix  string // for an import: the levels put before the member's topics
}

// CheckFilter says why a filter cannot stand in a rule, or returns nil.
func CheckFilter(filter string) error {
	if err := topic.CheckFilter(filter); err != nil {
		return fmt.Errorf("%q: %w", filter, err)
	}
	if !topic.Reserved(filter) {
		return nil
	}
	if !IsFeed(filter) {
		return fmt.Errorf("%q: no $ topic crosses between nodes but feeds; remove it, or name feeds as in $feed/NODE/NAME", filter)
	}
	if _, ok := FeedFilter(filter); !ok {
		return fmt.Errorf("%q matches no feed; write $feed/NODE/NAME, with + or # for any", filter)
	}
	return nil
}

// CheckPrefix says why an import's prefix cannot stand before a topic, or returns nil.
func CheckPrefix(prefix string) error {
	if prefix == "" {
		return nil
	}
	if topic.Reserved(prefix) {
		return fmt.Errorf("the prefix %q starts with $, which would let a peer write $ topics; use one such as acme/", prefix)
	}
	if err := topic.CheckName(prefix); err != nil {
		return fmt.Errorf("the prefix %q: %w", prefix, err)
	}
	return nil
}

// Check says what is wrong with a rule, or returns nil.
func (r Rule) Check() error {
	switch {
	case len(r.Topics) == 0:
		return errors.New(`a rule needs topics, such as topics: ["dock/#"]`)
	case len(r.Members) == 0:
		return errors.New(`a rule needs members, such as members: [acme], or ["*"] for every member`)
	}
	for _, member := range r.Members {
		if member == "" || len(member) > maxMemberName || member != Everyone && strings.ContainsAny(member, "*/, ") {
			return fmt.Errorf(`%q is not a member's name; list each member by itself, as in [acme, zenith], or write "*"`, member)
		}
	}
	return errors.Join(checkFilters(r.Topics), CheckPrefix(r.Prefix))
}

// CheckSize refuses rules that hold more than a peer, or a feed's seal, has room for.
func (r Rules) CheckSize() error {
	filters, members := 0, map[string]bool{}
	for _, rule := range r.Import {
		filters += len(rule.Topics)
	}
	for _, rule := range r.Export {
		for _, member := range rule.Members {
			members[member] = true
		}
	}
	switch {
	case filters > MaxImports:
		return fmt.Errorf("the imports have %d filters, and %d is the most; join them with wildcards", filters, MaxImports)
	case len(members) > maxMembers:
		return fmt.Errorf(`the exports name %d members, and %d is the most; write "*" for every member`, len(members), maxMembers)
	}
	return nil
}

func checkFilters(filters []string) error {
	for _, filter := range filters {
		if err := CheckFilter(filter); err != nil {
			return err
		}
	}
	return nil
}

func (r Rule) appliesTo(member string) bool {
	for _, m := range r.Members {
		if m == Everyone || m == member {
			return true
		}
	}
	return false
}

// levels is the prefix as whole levels: empty, or ending in a slash.
func (r Rule) levels() string {
	if r.Prefix == "" || strings.HasSuffix(r.Prefix, "/") {
		return r.Prefix
	}
	return r.Prefix + "/"
}
