package policy

import (
	"crypto/sha256"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/mqtt/match"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/record"
)

// Terms are the rules as they apply to the nodes of one member. They never change, and are safe for concurrent use.
// A feed is named to them by its topic, $feed/NODE/NAME.
type Terms struct {
	own      bool
	local    match.Tree[int]
	exports  match.Tree[int]
	imported match.Tree[int] // the first place of each filter in imports
	imports  []imported
	digest   [sha256.Size]byte
}

type imported struct{ filter, prefix string }

// Terms compiles checked rules, which are those of a node of the member own, for the nodes of member.
func (r Rules) Terms(own, member string) *Terms {
	t := &Terms{own: own == member}
	var outward []byte
	for _, filter := range r.Local {
		t.local.Ensure(ruleFilter(filter))
		outward = record.AppendBytes(append(outward, 'l'), filter)
	}
	for _, rule := range rulesFor(r.Export, own, member) {
		for _, filter := range rule.Topics {
			t.exports.Ensure(ruleFilter(filter))
			outward = record.AppendBytes(append(outward, 'e'), filter)
		}
	}
	for _, rule := range rulesFor(r.Import, own, member) {
		for _, filter := range rule.Topics {
			t.addImport(ruleFilter(filter), rule.levels())
		}
	}
	t.digest = sha256.Sum256(outward)
	return t
}

// rulesFor picks the rules for a member. The nodes of one member have a standing rule for everything instead.
func rulesFor(rules []Rule, own, member string) []Rule {
	if own == member {
		return []Rule{{Topics: []string{"#", FeedRoot + "/#"}}}
	}
	return slices.DeleteFunc(slices.Clone(rules), func(r Rule) bool { return !r.appliesTo(member) })
}

func (t *Terms) addImport(filter, prefix string) {
	if t.imported.Get(filter) != nil {
		return
	}
	if IsFeed(filter) {
		prefix = "" // A feed has one name everywhere.
	}
	*t.imported.Ensure(filter) = len(t.imports)
	t.imports = append(t.imports, imported{filter, prefix})
}

// Sends reports whether a topic or feed may leave for the member's nodes.
func (t *Terms) Sends(name string) bool {
	var found [4]*int
	if t.local.Len() > 0 && len(t.local.Match(name, found[:0])) > 0 {
		return false
	}
	return t.own && !topic.Reserved(name) || len(t.exports.Match(name, found[:0])) > 0
}

// Accepts reports whether a topic or feed may enter from the member's nodes, and what to put before it. Where
// several imports match, the first decides.
func (t *Terms) Accepts(name string) (prefix string, ok bool) {
	if t.own && !topic.Reserved(name) {
		return "", true
	}
	var found [4]*int
	first := len(t.imports)
	for _, place := range t.imported.Match(name, found[:0]) {
		first = min(first, *place)
	}
	if first == len(t.imports) {
		return "", false
	}
	return t.imports[first].prefix, true
}

// Imported reports whether a topic of this node is one under which the member's messages can enter.
func (t *Terms) Imported(name string) bool {
	return slices.ContainsFunc(t.RemoteFilters(name), func(remote string) bool {
		prefix, ok := t.Accepts(remote)
		return ok && prefix+remote == name
	})
}

// RemoteFilters turns a filter of this node into the filters to ask the member for: in its names, and cut to what we import.
func (t *Terms) RemoteFilters(filter string) []string {
	var remote []string
	for _, im := range t.imports {
		theirs, ok := stripPrefix(im.prefix, filter)
		if !ok {
			continue
		}
		if both, ok := topic.Intersect(theirs, im.filter); ok && !slices.Contains(remote, both) {
			remote = append(remote, both)
		}
	}
	return remote
}

// stripPrefix returns the filter for those names that match filter once prefix is put before them.
func stripPrefix(prefix, filter string) (rest string, ok bool) {
	if prefix == "" {
		return filter, true
	}
	for level := range strings.SplitSeq(strings.TrimSuffix(prefix, "/"), "/") {
		first, after, more := topic.Next(filter)
		if first == "#" {
			return "#", true
		}
		if !more || first != "+" && first != level {
			return "", false
		}
		filter = after
	}
	return filter, filter != "" && !topic.Reserved(filter)
}

// Imports lists each imported filter but those on feeds, in the member's names, with its prefix.
func (t *Terms) Imports(yield func(filter, prefix string) bool) {
	for _, im := range t.imports {
		if !IsFeed(im.filter) && !yield(im.filter, im.prefix) {
			return
		}
	}
}

// Digest changes whenever the answers of Sends may have.
func (t *Terms) Digest() [sha256.Size]byte { return t.digest }

// SendsAll reports whether Sends is true of every topic that does not start with $.
func (t *Terms) SendsAll() bool { return t.local.Len() == 0 && t.exports.Get("#") != nil }
