package wire

// This file parses the simple query language of q and mq.

import (
	"math"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/internal/entity/query"
	"github.com/waybill-broker/waybill/internal/entity/value"
)

// maxStatements bounds one q or mq.
const maxStatements = 100

// parseConditions reads a q or, if onMetadata is set, an mq.
func parseConditions(text string, onMetadata bool) (conditions []query.Condition, err error) {
	statements := splitUnquoted(text, ";", maxStatements)
	if statements == nil {
		return nil, Invalid("a query may have at most %d statements", maxStatements)
	}
	for _, statement := range statements {
		c, err := parseStatement(strings.TrimSpace(statement), onMetadata)
		if err != nil {
			return nil, Invalid("in the query statement %.80q: %v", statement, err)
		}
		conditions = append(conditions, c)
	}
	return conditions, nil
}

// indexUnquoted finds the first place outside single quotes at which match reports true, or returns -1.
func indexUnquoted(text string, match func(rest string) bool) int {
	quoted := false
	for i := range len(text) {
		if text[i] == '\'' {
			quoted = !quoted
		} else if !quoted && match(text[i:]) {
			return i
		}
	}
	return -1
}

// splitUnquoted splits at each separator outside single quotes. It returns nil if there are more parts than limit.
func splitUnquoted(text, separator string, limit int) (parts []string) {
	for len(parts) < limit {
		end := indexUnquoted(text, func(rest string) bool { return strings.HasPrefix(rest, separator) })
		if end < 0 {
			return append(parts, text)
		}
		parts, text = append(parts, text[:end]), text[end+len(separator):]
	}
	return nil
}

// cutOperator splits a statement. A colon is the operator only if there is no other, since dates and names have colons.
func cutOperator(statement string) (left, operator, right string) {
	start := indexUnquoted(statement, func(rest string) bool {
		for _, candidate := range [...]string{"==", "!=", "~=", ">=", "<=", ">", "<"} {
			if strings.HasPrefix(rest, candidate) {
				operator = candidate
				return true
			}
		}
		return false
	})
	if start < 0 {
		operator, start = ":", indexUnquoted(statement, func(rest string) bool { return rest[0] == ':' })
	}
	if start < 0 {
		return statement, "", ""
	}
	return strings.TrimSpace(statement[:start]), operator, strings.TrimSpace(statement[start+len(operator):])
}

func parseStatement(statement string, onMetadata bool) (c query.Condition, err error) {
	left, operator, right := cutOperator(statement)
	switch {
	case operator == "":
		c.Test = query.Exists
		left, c.Negated = strings.CutPrefix(left, "!")
	case right == "":
		err = Invalid("a value must follow %s", operator)
	case operator == "~=":
		c.Test = query.Like
		pattern, _ := unquoted(right)
		c.Pattern, err = query.Compile(pattern)
	case operator[0] == '<' || operator[0] == '>':
		err = parseBound(&c, operator, right)
	default:
		c.Negated = operator == "!="
		err = parseAlternatives(&c, right)
	}
	if err != nil {
		return c, err
	}
	return c, parsePath(&c, left, onMetadata)
}

func parsePath(c *query.Condition, text string, onMetadata bool) error {
	path := splitUnquoted(text, ".", value.MaxDepth)
	for i := range path {
		if path[i], _ = unquoted(path[i]); path[i] == "" || strings.ContainsAny(path[i], forbiddenCharacters) {
			return Invalid("a name is missing, or has one of the characters %s", forbiddenCharacters)
		}
	}
	switch {
	case path == nil:
		return Invalid("a path may have at most %d names", value.MaxDepth)
	case onMetadata && len(path) < 2:
		return Invalid("mq needs ATTRIBUTE.METADATA")
	case onMetadata:
		c.Attr, c.Metadata, c.Path = path[0], path[1], path[2:]
	default:
		c.Attr, c.Path = path[0], path[1:]
	}
	return CheckIdentifier("the name of an attribute", c.Attr)
}

func parseBound(c *query.Condition, operator, text string) error {
	if splitUnquoted(text, ",", 1) == nil || splitUnquoted(text, "..", 1) == nil {
		return Invalid("%s takes one value, not a list or a range", operator)
	}
	bound, err := parseOrdered(text)
	c.Test, c.Exclusive = query.InRange, len(operator) == 1
	if operator[0] == '>' {
		c.Low = bound
	} else {
		c.High = bound
	}
	return err
}

func parseAlternatives(c *query.Condition, text string) (err error) {
	list, ends := splitUnquoted(text, ",", maxNames), splitUnquoted(text, "..", 2)
	switch {
	case list == nil:
		return Invalid("a list may have at most %d values", maxNames)
	case ends == nil || len(ends) == 2 && len(list) > 1:
		return Invalid("a range has two ends, and cannot be part of a list")
	case len(ends) == 2:
		return parseRange(c, ends[0], ends[1])
	}
	c.Test, c.Values = query.OneOf, make(map[value.Value]bool, len(list))
	for _, item := range list {
		literal, err := parseLiteral(item)
		if err != nil {
			return err
		}
		c.Values[literal] = true
	}
	return nil
}

func parseRange(c *query.Condition, low, high string) (err error) {
	c.Test = query.InRange
	if c.Low, err = parseOrdered(low); err != nil {
		return err
	}
	if c.High, err = parseOrdered(high); err == nil && c.Low.Kind != c.High.Kind {
		return Invalid("both ends of a range must be numbers, dates or strings")
	}
	return err
}

func parseOrdered(text string) (value.Value, error) {
	literal, err := parseLiteral(text)
	if literal.Kind == value.Bool || literal.Kind == value.Null {
		return literal, Invalid("only numbers, dates and strings have an order")
	}
	return literal, err
}

// parseLiteral reads a string if the text is quoted, and otherwise the first of number, date, boolean, null and string.
func parseLiteral(text string) (value.Value, error) {
	text, isQuoted := unquoted(text)
	switch {
	case isQuoted:
		return value.OfString(text), nil
	case text == "" || strings.Contains(text, "'"):
		return value.Value{}, Invalid("a value is missing, or a quote is misplaced")
	case text == "true" || text == "false":
		return value.OfBool(text == "true"), nil
	case text == "null":
		return value.OfNull(), nil
	}
	if number, ok := ParseNumber(text); ok {
		return value.OfNumber(number), nil
	}
	if date, ok := value.ParseDate(text); ok {
		return date, nil
	}
	return value.OfString(text), nil
}

// ParseNumber reads a finite decimal number.
func ParseNumber(text string) (number float64, ok bool) {
	number, err := strconv.ParseFloat(text, 64)
	return number, err == nil && !math.IsInf(number, 0) && !math.IsNaN(number) && !strings.ContainsAny(text, "xX_")
}

func unquoted(text string) (inner string, isQuoted bool) {
	if len(text) >= 2 && text[0] == '\'' && text[len(text)-1] == '\'' {
		return text[1 : len(text)-1], true
	}
	return text, false
}
