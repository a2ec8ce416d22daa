package auth

// This file parses an ACL file in Mosquitto's format.

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

// Access is what a rule allows or denies on its topics.
type Access string

// The kinds of access, as the file names them.
const (
	Read      Access = "read"
	Write     Access = "write"
	ReadWrite Access = "readwrite"
	Deny      Access = "deny"
)

// Rule is one topic or pattern line.
type Rule struct {
	Pattern bool   `json:"pattern"`
	User    string `json:"user"` // Empty means anonymous clients or, in a pattern, all clients.
	Access  Access `json:"access"`
	Filter  string `json:"filter"`
}

// ACL is a parsed ACL file.
type ACL struct {
	Rules    []Rule
	byUser   map[string]*ruleNode
	patterns *ruleNode // It is nil if there are no pattern rules.
}

func readACL(path string) (*ACL, error) { return readFile("auth.acl_file", path, parseACL) }

func parseACL(name, text string) (*ACL, error) {
	acl := &ACL{Rules: []Rule{}, byUser: map[string]*ruleNode{}}
	user := ""
	for number, line := range textfile.Lines(text) {
		keyword, rest := textfile.Word(line)
		keyword = strings.ToLower(keyword)
		switch {
		case keyword == "user" && !utf8.ValidString(rest): // No client has that name, so the user's denies would not hold.
			return nil, fmt.Errorf("%s:%d: the name is not UTF-8: save the file as UTF-8", name, number)
		case keyword == "user" && rest != "":
			user = rest
		case keyword == "topic" || keyword == "pattern":
			rule, err := parseRule(rest)
			if err != nil {
				return nil, fmt.Errorf("%s:%d: %w", name, number, err)
			}
			rule.Pattern = keyword == "pattern"
			if !rule.Pattern {
				rule.User = user
			}
			acl.add(rule)
		default:
			return nil, fmt.Errorf("%s:%d: a line is 'user NAME', 'topic [ACCESS] FILTER' or 'pattern [ACCESS] FILTER'; "+
				"start a comment with #", name, number)
		}
	}
	return acl, nil
}

// parseRule parses "[ACCESS] FILTER". As in Mosquitto, a single word is the filter, so a filter that contains spaces
// needs the access before it.
func parseRule(text string) (Rule, error) {
	word, rest := textfile.Word(text)
	rule := Rule{Access: Access(strings.ToLower(word)), Filter: rest}
	if rest == "" {
		rule = Rule{Access: ReadWrite, Filter: word}
	}
	if !slices.Contains([]Access{Read, Write, ReadWrite, Deny}, rule.Access) {
		return Rule{}, fmt.Errorf("the access %q is not one of read, write, readwrite and deny", word)
	}
	if err := topic.CheckFilter(rule.Filter); err != nil {
		return Rule{}, fmt.Errorf("%q is not a topic filter: %w; a comment needs a line of its own", rule.Filter, err)
	}
	return rule, nil
}

func (a *ACL) add(rule Rule) {
	a.Rules = append(a.Rules, rule)
	if rule.Pattern {
		if a.patterns == nil {
			a.patterns = &ruleNode{}
		}
		a.patterns.insert(rule)
		return
	}
	if a.byUser[rule.User] == nil {
		a.byUser[rule.User] = &ruleNode{}
	}
	a.byUser[rule.User].insert(rule)
}
