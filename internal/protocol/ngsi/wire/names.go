package wire

// This file checks identifiers, texts, tenants and service paths.

import (
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/entity/query"
	"github.com/waybill-broker/waybill/internal/entity/value"
)

// DefaultTenant is the tenant of a request that names none.
const DefaultTenant = "default"

const (
	maxIdentifier = 256
	maxPathLevel  = 50 // and the length of a tenant's name
	maxPathLevels = 10
	maxScopes     = 10
	// maxNames bounds a list of attributes, of metadata or of values.
	maxNames = 1000

	forbiddenCharacters = `<>"'=;()`
)

func isForbidden(c byte) bool {
	switch c {
	case '<', '>', '"', '\'', '=', ';', '(', ')':
		return true
	default:
		return false
	}
}

// CheckIdentifier checks an id, a type or a name. what says which it is.
func CheckIdentifier(what, text string) error {
	if text == "" || len(text) > maxIdentifier {
		return Invalid("%s must have 1 to %d characters", what, maxIdentifier)
	}
	for i := range len(text) {
		if c := text[i]; c <= ' ' || c > '~' || c == '&' || c == '?' || c == '/' || c == '#' || isForbidden(c) {
			return Invalid("%s may have only printable ASCII characters, and no space or any of &?/#%s", what, forbiddenCharacters)
		}
	}
	return nil
}

// CheckAttrName checks the name of an attribute that is written.
func CheckAttrName(name string) error {
	switch name {
	case "id", "type", "*", query.Distance:
		return Invalid("an attribute cannot be named %s", name)
	default:
		return CheckIdentifier("the name of an attribute", name)
	}
}

func identifierOf(what string, v value.Value) (string, error) {
	if v.Kind != value.String {
		return "", Invalid("%s must be a string", what)
	}
	return v.Text, CheckIdentifier(what, v.Text)
}

// CheckText refuses a text with a character that could start a script in a careless client.
func CheckText(what, text string) error {
	if strings.ContainsAny(text, forbiddenCharacters) {
		return Invalid("%s may have none of the characters %s", what, forbiddenCharacters)
	}
	return nil
}

// hasForbidden reports whether any string in a value, at any depth, has a forbidden character.
func hasForbidden(v value.Value) bool {
	text := v.Text
	for i := 0; i < len(text); i++ {
		switch {
		case !v.IsCompound():
		case text[i] == '"': // In JSON text it only delimits a string, unless it is escaped.
			continue
		case text[i] == '\\':
			i++
		}
		if isForbidden(text[i]) {
			return true
		}
	}
	return false
}

// CheckNames checks a list of attributes or of metadata, and returns it without repeats.
func CheckNames(what string, names []string) ([]string, error) {
	if len(names) > maxNames {
		return nil, Invalid("%s may list at most %d names", what, maxNames)
	}
	unique := names[:0:0]
	for _, name := range names {
		if err := CheckIdentifier("each name in "+what, name); err != nil {
			return nil, err
		}
		if !slices.Contains(unique, name) {
			unique = append(unique, name)
		}
	}
	return unique, nil
}

func isPathLevel(text string) bool {
	for i := range len(text) {
		if c := text[i]; c != '_' && (c < '0' || c > '9') && (c|0x20 < 'a' || c|0x20 > 'z') {
			return false
		}
	}
	return text != "" && len(text) <= maxPathLevel
}

// ParseTenant reads the header Fiware-Service.
func ParseTenant(header string) (string, error) {
	if header == "" {
		return DefaultTenant, nil
	}
	if !isPathLevel(header) {
		return "", Invalid("the name of a tenant may have up to %d letters, digits and underscores", maxPathLevel)
	}
	return strings.ToLower(header), nil
}

// ParseScopes reads the header Fiware-ServicePath. It returns none if that is empty.
func ParseScopes(header string) (scopes []query.Scope, err error) {
	if header == "" {
		return nil, nil
	}
	for text := range strings.SplitSeq(header, ",") {
		scope, err := ParseScope(strings.TrimSpace(text))
		if err != nil {
			return nil, err
		}
		if scopes = append(scopes, scope); len(scopes) > maxScopes {
			return nil, Invalid("a request may name at most %d service paths", maxScopes)
		}
	}
	return scopes, nil
}

// ParseScope reads one service path, which may end in /#.
func ParseScope(text string) (query.Scope, error) {
	if !strings.HasPrefix(text, "/") {
		return "", Invalid("a service path must start with /")
	}
	if text = strings.TrimRight(text, "/"); text == "" {
		return "/", nil
	}
	root := strings.TrimSuffix(text, "/#")
	if root == "" {
		return query.Everywhere, nil
	}
	if strings.Count(root, "/") > maxPathLevels {
		return "", Invalid("a service path may have at most %d levels", maxPathLevels)
	}
	for level := range strings.SplitSeq(root[1:], "/") {
		if !isPathLevel(level) {
			return "", Invalid("each level of a service path must have 1 to %d letters, digits and underscores", maxPathLevel)
		}
	}
	return query.Scope(text), nil
}
