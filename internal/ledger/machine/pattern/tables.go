package pattern

// Sets of characters, and the tables of Unicode 15.0.

import (
	"cmp"
	_ "embed"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

// span is the characters from first to last.
type span struct{ first, last rune }

type runeSet []span

// normal sorts the set in place, and joins spans that touch.
func (set runeSet) normal() runeSet {
	slices.SortFunc(set, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	joined := set[:0]
	for _, s := range set {
		if n := len(joined); n > 0 && s.first <= joined[n-1].last+1 {
			joined[n-1].last = max(joined[n-1].last, s.last)
		} else {
			joined = append(joined, s)
		}
	}
	return joined
}

// complement takes a normal set.
func (set runeSet) complement() (others runeSet) {
	var next rune
	for _, s := range set {
		if s.first > next {
			others = append(others, span{next, s.first - 1})
		}
		next = s.last + 1
	}
	if next <= unicode.MaxRune {
		others = append(others, span{next, unicode.MaxRune})
	}
	return others
}

// upTo lists the set's characters, or returns nil if it has more than n.
func (set runeSet) upTo(n int) (runes []rune) {
	for _, s := range set {
		for r := s.first; r <= s.last; r++ {
			if runes = append(runes, r); len(runes) > n {
				return nil
			}
		}
	}
	return runes
}

// unicode15 holds data of the Unicode Character Database, version 15.0.0, as Go 1.26 has it. It is part of the rules,
// and never changes. Characters are hexadecimal, and a line is one of:
//
//	class NAME FIRST-LAST...    what \p{NAME} matches
//	folded NAME FIRST-LAST...   what it matches under (?i), if that differs
//	alias NAME CLASS
//	case RUNE-NEXT...           each character that has other cases, and the next of those in a cycle
//
//go:embed unicode15.txt
var unicode15 string

type unicodeTables struct {
	classes, folded map[string]runeSet
	aliases         map[string]string
	cases           []span // sorted; last is the next case of first
}

var tables = sync.OnceValue(func() *unicodeTables {
	t := &unicodeTables{classes: map[string]runeSet{}, folded: map[string]runeSet{}, aliases: map[string]string{}}
	for line := range strings.Lines(unicode15) {
		switch words := strings.Fields(line); words[0] {
		case "class":
			t.classes[words[1]] = readSpans(words[2:])
		case "folded":
			t.folded[words[1]] = readSpans(words[2:])
		case "alias":
			t.aliases[words[1]] = words[2]
		case "case":
			t.cases = readSpans(words[1:])
		}
	}
	return t
})

// readSpans has no errors to report, since a test holds the file's hash.
func readSpans(words []string) (set runeSet) {
	for _, word := range words {
		from, to, _ := strings.Cut(word, "-")
		first, _ := strconv.ParseInt(from, 16, 32)
		last, _ := strconv.ParseInt(to, 16, 32)
		set = append(set, span{rune(first), rune(last)})
	}
	return set
}

// looseName is a class's name without what does not count in it: the case of ASCII letters, spaces, hyphens and underscores.
func looseName(name string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == ' ' || r == '-' || r == '_':
			return -1
		case 'A' <= r && r <= 'Z':
			return r + 'a' - 'A'
		}
		return r
	}, name)
}

// class finds a class by its name. The caller must not change it.
func (t *unicodeTables) class(name string, fold bool) (runeSet, bool) {
	name = looseName(name)
	name = cmp.Or(t.aliases[name], name)
	if set, differs := t.folded[name]; differs && fold {
		return set, true
	}
	set, known := t.classes[name]
	return set, known
}

func (t *unicodeTables) findCase(r rune) (int, bool) {
	return slices.BinarySearchFunc(t.cases, r, func(s span, r rune) int { return cmp.Compare(s.first, r) })
}

// nextCase is unicode.SimpleFold as of Unicode 15.0.
func (t *unicodeTables) nextCase(r rune) rune {
	if i, found := t.findCase(r); found {
		return t.cases[i].last
	}
	return r
}

// withOtherCases is a span and the other cases of all its characters.
func (t *unicodeTables) withOtherCases(s span) runeSet {
	set := runeSet{s}
	for i, _ := t.findCase(s.first); i < len(t.cases) && t.cases[i].first <= s.last; i++ {
		for r := t.cases[i].last; r < s.first || r > s.last; r = t.nextCase(r) {
			set = append(set, span{r, r})
		}
	}
	return set
}
