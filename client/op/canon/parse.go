package canon

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// ByteOrderMark is what some editors put before the text of a file. Parse skips it.
const ByteOrderMark = "\xef\xbb\xbf"

// fewFields is how many fields are cheaper to search than to put in a set.
const fewFields = 16

// Parse reads one JSON value in which arrays and objects are nested at most maxDepth deep.
func Parse(data []byte, maxDepth int) (Value, error) {
	if !utf8.Valid(data) {
		return Value{}, errors.New("the JSON is not UTF-8")
	}
	p := parser{text: strings.TrimPrefix(string(data), ByteOrderMark), maxDepth: maxDepth}
	v := p.value(0)
	if p.skipSpace(); p.at < len(p.text) {
		p.fail("there is more after the value")
	}
	if p.err != nil {
		return Value{}, p.err
	}
	return v, nil
}

// parser stops at its first error by moving to the end of the text.
type parser struct {
	text     string
	at       int
	maxDepth int
	err      error
}

func (p *parser) fail(problem string) {
	if p.err == nil {
		before := p.text[:p.at]
		p.err = fmt.Errorf("bad JSON at line %d, column %d: %s",
			strings.Count(before, "\n")+1, p.at-strings.LastIndexByte(before, '\n'), problem)
	}
	p.at = len(p.text)
}

// take moves past the next byte if it is one of these.
func (p *parser) take(set string) bool {
	if p.at < len(p.text) && strings.IndexByte(set, p.text[p.at]) >= 0 {
		p.at++
		return true
	}
	return false
}

func (p *parser) skipSpace() {
	for p.at < len(p.text) && p.text[p.at] <= ' ' {
		if !p.take(" \t\r\n") {
			return
		}
	}
}

func (p *parser) token(set string) bool {
	p.skipSpace()
	return p.take(set)
}

func (p *parser) word(word string) bool {
	found := strings.HasPrefix(p.text[p.at:], word)
	if found {
		p.at += len(word)
	}
	return found
}

func (p *parser) value(depth int) Value {
	switch {
	case p.token(`"`):
		return Value{Kind: String, Text: p.quoted()}
	case p.take("{"):
		return p.container(Object, "}", depth+1)
	case p.take("["):
		return p.container(Array, "]", depth+1)
	case p.word("null"):
		return Value{Kind: Null, Text: "null"}
	case p.word("true"):
		return Value{Kind: Bool, Text: "true"}
	case p.word("false"):
		return Value{Kind: Bool, Text: "false"}
	default:
		return Value{Kind: Number, Text: p.number()}
	}
}

func (p *parser) container(kind Kind, end string, depth int) Value {
	v := Value{Kind: kind}
	if depth > p.maxDepth {
		p.fail(fmt.Sprintf("it is nested more than %d deep", p.maxDepth))
	}
	if p.token(end) {
		return v
	}
	v.Items = make([]Value, 0, 4)
	var names map[string]bool
	for more := p.err == nil; more; more = p.token(",") {
		var name string
		if kind == Object {
			name, names = p.fieldName(v.Items, names)
		}
		item := p.value(depth)
		item.Name = name
		v.Items = append(v.Items, item)
	}
	if !p.take(end) {
		p.fail("expected a comma or " + end)
	}
	return v
}

// fieldName reads a name and its colon. names holds the names of all but the first few fields so far.
func (p *parser) fieldName(fields []Value, names map[string]bool) (string, map[string]bool) {
	if !p.token(`"`) {
		p.fail("expected a field name in double quotes")
	}
	name := p.quoted()
	first := fields[:min(len(fields), fewFields)]
	if names[name] || slices.ContainsFunc(first, func(field Value) bool { return field.Name == name }) {
		p.fail("the field " + Quote(name) + " is repeated")
	}
	if len(fields) == fewFields {
		names = map[string]bool{}
	}
	if names != nil {
		names[name] = true
	}
	if !p.token(":") {
		p.fail("expected a colon")
	}
	return name, names
}

func (p *parser) number() string {
	start := p.at
	p.take("-")
	ok := p.take("0") || p.digits()
	if ok && p.take(".") {
		ok = p.digits()
	}
	if ok && p.take("eE") {
		p.take("+-")
		ok = p.digits()
	}
	if !ok {
		p.fail("expected a value")
	}
	return p.text[start:p.at]
}

func (p *parser) digits() bool {
	start := p.at
	for p.at < len(p.text) && p.text[p.at]-'0' <= 9 {
		p.at++
	}
	return p.at > start
}

// quoted reads a string whose opening quote has been taken.
func (p *parser) quoted() string {
	var unescaped []byte
	for start := p.at; p.at < len(p.text) && p.text[p.at] >= ' '; {
		c := p.text[p.at]
		p.at++
		switch {
		case c == '"' && unescaped == nil:
			return p.text[start : p.at-1]
		case c == '"':
			return string(append(unescaped, p.text[start:p.at-1]...))
		case c == '\\':
			unescaped = append(unescaped, p.text[start:p.at-1]...)
			unescaped = utf8.AppendRune(unescaped, p.escape())
			start = p.at
		}
	}
	p.fail("a string is not closed, or holds a control character")
	return ""
}

func (p *parser) escape() rune {
	const written, meant = `"\/bfnrt`, "\"\\/\b\f\n\r\t"
	if p.take(written) {
		return rune(meant[strings.IndexByte(written, p.text[p.at-1])])
	}
	r := p.codeUnit("u")
	if utf16.IsSurrogate(r) {
		if r = utf16.DecodeRune(r, p.codeUnit(`\u`)); r == utf8.RuneError {
			p.fail("a string holds half of a surrogate pair")
		}
	}
	return r
}

func (p *parser) codeUnit(prefix string) rune {
	if p.word(prefix) && p.at+4 <= len(p.text) {
		if unit, err := strconv.ParseUint(p.text[p.at:p.at+4], 16, 16); err == nil {
			p.at += 4
			return rune(unit)
		}
	}
	p.fail("a string holds a bad escape")
	return 0
}

// Quote shows a user's text in a message: quoted, escaped and cut short. Unlike strconv.Quote it does not depend on
// the version of Unicode.
func Quote[T ~string](text T) string {
	const most = 80
	s := string(text)
	if len(s) > most {
		s = s[:most] + "..."
	}
	return string(AppendString(nil, strings.ToValidUTF8(s, "?")))
}

// Trim drops a byte order mark and the white space around a text.
func Trim(text []byte) []byte {
	return bytes.Trim(bytes.TrimPrefix(text, []byte(ByteOrderMark)), " \t\r\n")
}
