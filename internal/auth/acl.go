package auth

// This file reads an ACL file.

import (
	"fmt"
	"strings"

	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

// Access is what a rule says of its topics.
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
	User    string `json:"user"` // "" is anonymous clients or, for a pattern, everyone
	Access  Access `json:"access"`
	Filter  string `json:"filter"`
}

// ACL is a parsed ACL file.
type ACL struct {
	Rules    []Rule
	byUser   map[string]*ruleSet
	patterns []Rule
}

func readACL(path string) (*ACL, error) { return readFile("auth.acl_file", path, parseACL) }

func parseACL(name, text string) (*ACL, error) {
	acl := &ACL{Rules: []Rule{}, byUser: map[string]*ruleSet{}}
	user := ""
	for number, line := range textfile.Lines(text) {
		word, rest := textfile.Word(line)
		switch word = strings.ToLower(word); {
		case word == "user" && rest != "":
			user = rest
		case word == "topic" || word == "pattern":
			rule, err := parseRule(rest)
			if err != nil {
				return nil, fmt.Errorf("%s:%d: %w", name, number, err)
			}
			if rule.Pattern = word == "pattern"; !rule.Pattern {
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

// parseRule follows Mosquitto: a lone word is the filter, and a filter that has spaces needs the access before it.
func parseRule(text string) (Rule, error) {
	word, rest := textfile.Word(text)
	rule := Rule{Access: Access(strings.ToLower(word)), Filter: rest}
	if rest == "" {
		rule = Rule{Access: ReadWrite, Filter: word}
	}
	if a := rule.Access; a != Read && a != Write && a != ReadWrite && a != Deny {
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
		a.patterns = append(a.patterns, rule)
		return
	}
	if a.byUser[rule.User] == nil {
		a.byUser[rule.User] = &ruleSet{}
	}
	a.byUser[rule.User].add(rule.Access, rule.Filter)
}
