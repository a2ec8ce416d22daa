// Package topic checks and compares topic names and filters (MQTT 5, section 4.7).
package topic

import (
	"errors"
	"strings"
	"unicode/utf8"
)

// MaxLength is the longest name or filter that MQTT can carry, in bytes.
const MaxLength = 65535

// CheckName says why a topic cannot be published to, or returns nil.
func CheckName(name string) error {
	if isPlainName(name) {
		return nil
	}
	if err := CheckNameSyntax(name); err != nil {
		return err
	}
	return CheckCharacters(name)
}

// isPlainName settles most names in one pass.
func isPlainName(name string) bool {
	for i := range len(name) {
		if c := name[i]; c-' ' > '~'-' ' || c == '+' || c == '#' {
			return false
		}
	}
	return name != "" && len(name) <= MaxLength
}

// CheckNameSyntax is CheckName without CheckCharacters, for a name that is stored already, here or on a peer.
func CheckNameSyntax(name string) error {
	if err := checkText(name); err != nil {
		return err
	}
	if strings.IndexByte(name, '+') >= 0 || strings.IndexByte(name, '#') >= 0 {
		return errors.New("a topic name cannot hold the wildcards + and #; they are for subscriptions")
	}
	return nil
}

// CheckFilter says why a filter is not well formed, or returns nil. It leaves out CheckCharacters, because stored
// subscriptions and those of peers must stay readable whatever characters they hold.
func CheckFilter(filter string) error {
	if err := checkText(filter); err != nil {
		return err
	}
	for more := true; more; {
		var level string
		level, filter, more = Next(filter)
		if len(level) > 1 && strings.ContainsAny(level, "+#") {
			return errors.New("a wildcard must fill a whole level, as in a/+/c or a/#")
		}
		if level == "#" && more {
			return errors.New("the wildcard # must be the last level")
		}
	}
	return nil
}

func checkText(s string) error {
	switch {
	case s == "":
		return errors.New("a topic cannot be empty")
	case len(s) > MaxLength:
		return errors.New("a topic cannot be longer than 65,535 bytes")
	case strings.IndexByte(s, 0) >= 0 || !utf8.ValidString(s):
		return errors.New("a topic must be UTF-8 text without a null character")
	}
	return nil
}

// Next splits off the first level. more is false if that was the last.
func Next(s string) (level, rest string, more bool) {
	if i := strings.IndexByte(s, '/'); i >= 0 {
		return s[:i], s[i+1:], true
	}
	return s, "", false
}

// Reserved reports whether a name or filter starts with $, and so is out of reach of a leading wildcard.
func Reserved(s string) bool { return s != "" && s[0] == '$' }

// Matches reports whether a valid filter matches a topic name.
func Matches(filter, name string) bool { return Covers(filter, name) }

// Covers reports whether outer matches every name that inner matches. Both are valid filters.
func Covers(outer, inner string) bool {
	if Reserved(inner) && !Reserved(outer) {
		return false
	}
	if inner == "#" && outer == "+/#" {
		return true // No name has fewer levels than one.
	}
	for {
		o, outerRest, outerMore := Next(outer)
		i, innerRest, innerMore := Next(inner)
		switch {
		case o == "#":
			return true
		case i == "#", o != "+" && o != i:
			return false
		case !innerMore:
			return !outerMore || outerRest == "#"
		case !outerMore:
			return false
		}
		outer, inner = outerRest, innerRest
	}
}

// Overlaps reports whether some name matches both of two valid filters.
func Overlaps(a, b string) bool {
	_, ok := Intersect(a, b)
	return ok
}

// Intersect returns the filter for exactly the names that match both of two valid filters, if there are any.
func Intersect(a, b string) (filter string, ok bool) {
	if Reserved(a) != Reserved(b) {
		return "", false
	}
	var both strings.Builder
	for {
		x, restA, moreA := Next(a)
		y, restB, moreB := Next(b)
		switch {
		case x == "#":
			return both.String() + b, true
		case y == "#":
			return both.String() + a, true
		case x == "+":
			both.WriteString(y)
		case y == "+" || x == y:
			both.WriteString(x)
		default:
			return "", false
		}
		if !moreA || !moreB {
			return both.String(), both.Len() > 0 && (!moreA || restA == "#") && (!moreB || restB == "#")
		}
		both.WriteByte('/')
		a, b = restA, restB
	}
}
