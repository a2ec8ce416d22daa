package pattern

// Rewriting an expression. Classes become explicit ranges, and so do letters beyond ASCII under (?i). The case of
// ASCII letters is left to package regexp.

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The tokens of the dialect. What a later Go may add to them is refused.
var (
	groupStart   = regexp.MustCompile(`^\((?:\?P?<\w+>|\?([imsU]*)(?:-([imsU]+))?([:)]))?`)
	unicodeClass = regexp.MustCompile(`^\\([pP])(?:\{(\^?)([^}]*)\}|(.))`)
	asciiClass   = regexp.MustCompile(`^\\[dDsSwW]`)
	posixClass   = regexp.MustCompile(`^\[:\^?[a-z]+:\]`)
	assertion    = regexp.MustCompile(`^\\[AbBz]`)
	escapedRune  = regexp.MustCompile(`^\\(?:x\{[0-9a-fA-F]+\}|x[0-9a-fA-F]{2}|[0-7]{1,3}|[afnrtv]|[^0-9a-zA-Z])`)
)

// rewriter reads a well-formed expression, and writes two. The one for its size keeps letters as letters, because the
// size of a pattern is part of the rules.
type rewriter struct {
	rest                 string
	folds                []bool // whether (?i) holds, for each open group
	forMatching, forSize []byte
	err                  error
}

func (w *rewriter) folding() bool { return w.folds[len(w.folds)-1] }

func (w *rewriter) write(text string) {
	w.forMatching, w.forSize = append(w.forMatching, text...), append(w.forSize, text...)
}

func (w *rewriter) fail(code syntax.ErrorCode, text string) {
	w.err, w.rest = &syntax.Error{Code: code, Expr: text}, ""
}

// consume moves past a token, and returns it with its groups. It returns nil if something else comes next.
func (w *rewriter) consume(token *regexp.Regexp) []string {
	match := token.FindStringSubmatch(w.rest)
	if match != nil {
		w.rest = w.rest[len(match[0]):]
	}
	return match
}

func (w *rewriter) skip(prefix string) (found bool) {
	w.rest, found = strings.CutPrefix(w.rest, prefix)
	return found
}

func (w *rewriter) rewrite() error {
	for w.rest != "" {
		switch c := w.rest[0]; {
		case c == '(':
			w.openGroup()
		case c == '[':
			w.writeSet(w.bracketed())
		case c == '\\':
			w.escape()
		case c >= utf8.RuneSelf:
			w.writeLiteral(w.literal())
		default:
			if c == ')' && len(w.folds) > 1 {
				w.folds = w.folds[:len(w.folds)-1]
			}
			w.write(w.rest[:1])
			w.rest = w.rest[1:]
		}
	}
	return w.err
}

func (w *rewriter) openGroup() {
	match := w.consume(groupStart)
	set, cleared, end := match[1], match[2], match[3]
	if match[0] == "(" && strings.HasPrefix(w.rest, "?") {
		w.fail(syntax.ErrInvalidPerlOp, "(?")
	}
	fold := (w.folding() || strings.Contains(set, "i")) && !strings.Contains(cleared, "i")
	if end == ")" {
		w.folds[len(w.folds)-1] = fold
	} else {
		w.folds = append(w.folds, fold)
	}
	w.write(match[0])
}

func (w *rewriter) escape() {
	if w.skip(`\Q`) {
		var quoted string
		quoted, w.rest, _ = strings.Cut(w.rest, `\E`)
		w.write(`\Q\E`) // Even an empty quotation parts two repetitions.
		for _, r := range quoted {
			w.writeLiteral(r)
		}
	} else if match := w.consume(assertion); match != nil {
		w.write(match[0])
	} else if set, isClass := w.namedClass(); isClass {
		w.writeSet(set)
	} else {
		w.writeLiteral(w.literal())
	}
}

// literal reads one character, which may be escaped.
func (w *rewriter) literal() rune {
	if !strings.HasPrefix(w.rest, `\`) {
		r, size := utf8.DecodeRuneInString(w.rest)
		w.rest = w.rest[size:]
		return r
	}
	if match := w.consume(escapedRune); match != nil {
		if parsed, err := syntax.Parse(match[0], syntax.Perl); err == nil && parsed.Op == syntax.OpLiteral {
			return parsed.Rune[0]
		}
	}
	w.fail(syntax.ErrInvalidEscape, w.rest[:min(len(w.rest), 2)])
	return 0
}

// namedClass reads a class such as \pL or \d, if one comes next.
func (w *rewriter) namedClass() (runeSet, bool) {
	if !strings.HasPrefix(w.rest, `\`) {
		return nil, false
	}
	if match := w.consume(asciiClass); match != nil {
		return w.asciiSet(match[0]), true
	}
	match := w.consume(unicodeClass)
	if match == nil {
		return nil, false
	}
	set, known := tables().class(match[3]+match[4], w.folding())
	if !known {
		w.fail(syntax.ErrInvalidCharRange, match[0])
	}
	if (match[1] == "P") != (match[2] == "^") {
		set = set.complement()
	}
	return set, true
}

// asciiSet has package syntax spell out one of its classes that need no table of Unicode.
func (w *rewriter) asciiSet(class string) (set runeSet) {
	flags := syntax.Perl
	if w.folding() {
		flags |= syntax.FoldCase
	}
	parsed, err := syntax.Parse("["+class+"]", flags)
	if err != nil {
		w.fail(syntax.ErrInvalidCharRange, class)
		return nil
	}
	for pair := range slices.Chunk(parsed.Rune, 2) {
		set = append(set, span{pair[0], pair[1]})
	}
	return set
}

// bracketed reads a class in square brackets.
func (w *rewriter) bracketed() (set runeSet) {
	w.skip("[")
	negated := w.skip("^")
	for first := true; w.rest != "" && (first || !w.skip("]")); first = false {
		if match := w.consume(posixClass); match != nil {
			set = append(set, w.asciiSet(match[0])...)
		} else if named, isClass := w.namedClass(); isClass {
			set = append(set, named...)
		} else {
			set = append(set, w.runeRange()...)
		}
	}
	if set = set.normal(); negated {
		return set.complement()
	}
	return set
}

func (w *rewriter) runeRange() runeSet {
	s := span{first: w.literal()}
	s.last = s.first
	if !strings.HasPrefix(w.rest, "-]") && w.skip("-") {
		s.last = w.literal()
	}
	if w.folding() {
		return tables().withOtherCases(s)
	}
	return runeSet{s}
}

func (w *rewriter) writeLiteral(r rune) {
	w.forSize = appendRune(w.forSize, standIn(r))
	if w.folding() && r >= utf8.RuneSelf {
		w.forMatching = appendSet(w.forMatching, tables().withOtherCases(span{r, r}).normal())
	} else {
		w.forMatching = appendRune(w.forMatching, r)
	}
}

func (w *rewriter) writeSet(set runeSet) {
	w.forMatching = appendSet(w.forMatching, set)
	if runes := set.upTo(2); runes != nil {
		// Package syntax turns such a class into a letter, if it takes the two for each other's case.
		set = nil
		for _, r := range runes {
			set = append(set, span{standIn(r), standIn(r)})
		}
	}
	w.forSize = appendSet(w.forSize, set)
}

// standIn is r itself, unless this build gives it another case than Unicode 15.0 does. Then it is a character for
// private use, which has no case.
func standIn(r rune) rune {
	const privateUse, places = 0xf0000, 0x20000
	if r < utf8.RuneSelf || unicode.SimpleFold(r) == tables().nextCase(r) {
		return r
	}
	return privateUse + r%places
}

func appendRune(b []byte, r rune) []byte {
	if r >= utf8.RuneSelf && utf8.ValidRune(r) {
		return utf8.AppendRune(b, r)
	}
	return fmt.Appendf(b, `\x{%x}`, r)
}

func appendSet(b []byte, set runeSet) []byte {
	b = append(b, "(?-i:["...)
	if len(set) == 0 {
		b, set = append(b, '^'), set.complement()
	}
	for _, s := range set {
		b = appendRune(append(appendRune(b, s.first), '-'), s.last)
	}
	return append(b, "])"...)
}
