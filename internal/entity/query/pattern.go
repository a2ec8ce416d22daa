package query

// This file compiles regular expressions, and bounds their cost.

import (
	"fmt"
	"regexp"
	"regexp/syntax"
)

const (
	// MaxPatternSize bounds the text of a pattern, and the instructions that it compiles to.
	MaxPatternSize = 5000
	// maxMatchSteps bounds instructions times bytes, which is the worst that the patterns of one expression can cost
	// for one entity.
	maxMatchSteps = 16 << 20
)

// Pattern is a regular expression, which matches anywhere in a text. A nil Pattern matches every text.
type Pattern struct {
	// Literal is a text that every match contains, or "".
	Literal string

	expression *regexp.Regexp
	size       int // about the number of its instructions
	maxText    int // how much text it looks at in one entity
}

// Compile reads a pattern. It returns nil for the usual ways to write one that matches everything.
func Compile(text string) (*Pattern, error) {
	if text == ".*" || text == "^.*" || text == "^.*$" {
		return nil, nil
	}
	tooCostly := fmt.Errorf("the pattern is too costly: it may have %d characters, with each repetition written out", MaxPatternSize)
	if len(text) > MaxPatternSize {
		return nil, tooCostly
	}
	tree, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, err
	}
	size := instructions(tree)
	if size > MaxPatternSize {
		return nil, tooCostly
	}
	expression, err := regexp.Compile(text)
	return &Pattern{Literal: requiredLiteral(tree), expression: expression, size: size, maxText: maxMatchSteps / size}, err
}

// instructions estimates the size of the compiled pattern, without compiling it.
func instructions(tree *syntax.Regexp) int {
	size := 1
	if tree.Op == syntax.OpLiteral {
		size = len(tree.Rune)
	}
	for _, sub := range tree.Sub {
		size += instructions(sub)
	}
	if tree.Op == syntax.OpRepeat {
		size *= max(1, tree.Min, tree.Max)
	}
	return size
}

func requiredLiteral(tree *syntax.Regexp) (longest string) {
	switch {
	case tree.Op == syntax.OpLiteral && tree.Flags&syntax.FoldCase == 0:
		return string(tree.Rune)
	case tree.Op == syntax.OpConcat || tree.Op == syntax.OpCapture || tree.Op == syntax.OpPlus:
		for _, sub := range tree.Sub {
			if literal := requiredLiteral(sub); len(literal) > len(longest) {
				longest = literal
			}
		}
	}
	return longest
}

// Matches reports whether the pattern matches. A large pattern looks only at the start of a long text.
func (p *Pattern) Matches(text string) bool {
	return p == nil || p.expression.MatchString(text[:min(len(text), p.maxText)])
}

// matchesMore is Matches for one of several texts, which share the pattern's bound.
func (p *Pattern) matchesMore(text string, searched *int) bool {
	if p == nil {
		return true
	}
	left := p.maxText - *searched
	*searched += len(text) + 1
	return left > 0 && p.Matches(text[:min(len(text), left)])
}

// Size is about the number of instructions of the pattern.
func (p *Pattern) Size() int {
	if p == nil {
		return 0
	}
	return p.size
}

// BoundPatterns makes the patterns of the expression together cost no more than one may. Call it before the first match.
func (x *Expression) BoundPatterns() error {
	total := 0
	for i := range x.Conditions {
		total += x.Conditions[i].Pattern.Size()
	}
	if total > MaxPatternSize {
		return fmt.Errorf("the patterns are too costly: together they may have %d characters, with each repetition written out", MaxPatternSize)
	}
	for i := range x.Conditions {
		if p := x.Conditions[i].Pattern; p != nil {
			p.maxText = maxMatchSteps / total
		}
	}
	return nil
}

// String is the text of the pattern.
func (p *Pattern) String() string {
	if p == nil {
		return ".*"
	}
	return p.expression.String()
}
