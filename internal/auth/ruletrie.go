package auth

// This file indexes ACL rules by the levels of their filters, so that the cost of checking a topic depends on the
// topic's depth and not on the number of rules.

import (
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// childMapThreshold is the number of children above which a map finds one faster than a scan does.
const childMapThreshold = 8

// accessBits is the union of the access of several rules.
type accessBits uint8

const (
	readBit accessBits = 1 << iota
	writeBit
	denyBit
)

func (a Access) bits() accessBits {
	switch a {
	case Read:
		return readBit
	case Write:
		return writeBit
	case ReadWrite:
		return readBit | writeBit
	default:
		return denyBit
	}
}

// ruleNode is one level of the filters of a set of rules. A trie does not change after its file is parsed, so all
// clients share it. A nil node is an empty trie.
type ruleNode struct {
	level   string
	filter  string     // the filter of the rules that end here
	access  accessBits // of the rules that end here
	subtree accessBits // of the rules that end here or below

	literals    []*ruleNode
	byLevel     map[string]*ruleNode // It indexes literals once there are more than childMapThreshold.
	templates   []*ruleNode          // the levels of patterns that contain %c or %u
	singleLevel *ruleNode            // +
	multiLevel  *ruleNode            // #
}

func (n *ruleNode) insert(rule Rule) {
	bits := rule.Access.bits()
	n.subtree |= bits
	for level := range strings.SplitSeq(rule.Filter, "/") {
		n = n.ensureChild(level, rule.Pattern && hasPlaceholder(level))
		n.subtree |= bits
	}
	n.filter = rule.Filter
	n.access |= bits
}

func (n *ruleNode) ensureChild(level string, isTemplate bool) *ruleNode {
	switch {
	case level == "+":
		if n.singleLevel == nil {
			n.singleLevel = &ruleNode{level: level}
		}
		return n.singleLevel
	case level == "#":
		if n.multiLevel == nil {
			n.multiLevel = &ruleNode{level: level}
		}
		return n.multiLevel
	case isTemplate:
		child := findLevel(n.templates, level)
		if child == nil {
			child = &ruleNode{level: level}
			n.templates = append(n.templates, child)
		}
		return child
	}
	if child := n.literal(level); child != nil {
		return child
	}
	child := &ruleNode{level: level}
	n.literals = append(n.literals, child)
	if n.byLevel != nil {
		n.byLevel[level] = child
	} else if len(n.literals) > childMapThreshold {
		n.byLevel = map[string]*ruleNode{}
		for _, sibling := range n.literals {
			n.byLevel[sibling.level] = sibling
		}
	}
	return child
}

func (n *ruleNode) literal(level string) *ruleNode {
	if n.byLevel != nil {
		return n.byLevel[level]
	}
	return findLevel(n.literals, level)
}

func findLevel(nodes []*ruleNode, level string) *ruleNode {
	for _, node := range nodes {
		if node.level == level {
			return node
		}
	}
	return nil
}

// match returns the access of the rules that match a topic name. Given a filter, it returns the access of the rules
// that each match everything that the filter matches. n is the root. It does not allocate.
func (n *ruleNode) match(name string, client *placeholders) accessBits {
	if n == nil {
		return 0
	}
	if name == "#" {
		name = "+/#" // These match the same names, since every name has a first level.
	}
	if !topic.Reserved(name) {
		return n.matchLevels(name, true, client)
	}
	// A leading wildcard does not match a $ topic (MQTT-4.7.2-1). Nor may a client reach one by choosing its name.
	level, rest, more := topic.Next(name)
	bits := n.literal(level).matchLevels(rest, more, client)
	for _, child := range n.templates {
		if !client.expandsTo(child.level, level) {
			continue
		}
		if topic.Reserved(child.level) {
			bits |= child.matchLevels(rest, more, client)
		} else {
			bits |= child.matchLevels(rest, more, client) & denyBit
		}
	}
	return bits
}

// matchLevels matches the remaining levels of a name against the children of n. If more is false, none remain.
func (n *ruleNode) matchLevels(rest string, more bool, client *placeholders) accessBits {
	var bits accessBits
	for n != nil {
		if n.multiLevel != nil {
			bits |= n.multiLevel.access
		}
		if !more {
			return bits | n.access
		}
		var level string
		level, rest, more = topic.Next(rest)
		if level == "#" {
			break
		}
		if n.singleLevel != nil {
			bits |= n.singleLevel.matchLevels(rest, more, client)
		}
		for _, child := range n.templates {
			if client.expandsTo(child.level, level) {
				bits |= child.matchLevels(rest, more, client)
			}
		}
		n = n.literal(level)
	}
	return bits
}

// anyReadRule reports whether accept returns true for the filter of a read rule. It tries every read rule that overlaps
// the remaining levels of a filter, and may try some that do not. If more is false, no levels remain.
func (n *ruleNode) anyReadRule(rest string, more bool, accept func(ruleFilter string) bool) bool {
	if n == nil || n.subtree&readBit == 0 {
		return false
	}
	if n.multiLevel.anyReadRule("", false, accept) {
		return true
	}
	if (!more || rest == "#") && n.access&readBit != 0 && accept(n.filter) {
		return true
	}
	if !more {
		return false
	}
	level, rest, more := topic.Next(rest)
	if level == "#" {
		rest, more = "#", true
	}
	search := func(child *ruleNode) bool { return child.anyReadRule(rest, more, accept) }
	if search(n.singleLevel) || slices.ContainsFunc(n.templates, search) {
		return true
	}
	if level == "+" || level == "#" {
		return slices.ContainsFunc(n.literals, search)
	}
	return search(n.literal(level))
}
