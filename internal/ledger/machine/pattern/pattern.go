// Package pattern compiles the regular expressions of schemas, so that they mean the same in every build.
//
// The dialect is RE2 as Go 1.26 reads it, with Unicode 15.0. Go's own tables follow each new version of Unicode, so
// \p{L} or (?i)ɤ would match more on a node that was built later. An expression is therefore rewritten with explicit
// ranges, from the tables in this package, before package regexp sees it.
package pattern

import (
	"regexp"
	"regexp/syntax"
)

// Pattern is an expression that has been read, and knows what it costs.
type Pattern struct {
	Size int // about its instructions, each of which may run for each byte of a text

	source, rewritten string
	compiled          *regexp.Regexp
}

// Parse reads an expression. Check its Size before Compile, which takes time in proportion.
func Parse(source string) (*Pattern, error) {
	// The rewriter takes well-formed input, and an error should quote what the user wrote.
	if _, err := syntax.Parse(source, syntax.Perl); err != nil {
		return nil, err
	}
	w := rewriter{rest: source, folds: []bool{false}}
	if err := w.rewrite(); err != nil {
		return nil, err
	}
	parsed, err := syntax.Parse(string(w.forSize), syntax.Perl)
	if err != nil {
		return nil, err
	}
	return &Pattern{Size: sizeOf(parsed), source: source, rewritten: string(w.forMatching)}, nil
}

func sizeOf(re *syntax.Regexp) int {
	size := 1
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += sizeOf(sub)
	}
	return size * max(1, re.Min, re.Max)
}

// Compile makes the pattern ready for MatchString.
func (p *Pattern) Compile() (err error) {
	p.compiled, err = regexp.Compile(p.rewritten)
	return err
}

// MatchString reports whether the text holds a match.
func (p *Pattern) MatchString(text string) bool { return p.compiled.MatchString(text) }

// String is the expression as it was written.
func (p *Pattern) String() string { return p.source }
